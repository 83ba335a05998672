#pragma once

#include <functional>
#include <vector>

#include "runtime/formats/onnx/network.h"

// `If`, `Loop` and `Scan`.

namespace fragflow {

/// Gives the types of a body's outputs from those of its inputs.
using OnnxBodyTyper = std::function<std::vector<OnnxType>(const OnnxBody&, const std::vector<OnnxType>& inputs)>;

/// Checks a step's inputs, attributes and bodies against each other, and gives its outputs' types.
std::vector<OnnxType> check_onnx_control_flow(const OnnxStep& step, const OnnxBodyTyper& type_body);

/// What `lower_onnx_control_flow` builds on.
struct OnnxControlSite {
  const Backend& backend;
  const std::vector<OnnxValue>& values;
  const OnnxStep& step;
  std::shared_ptr<const Origin> origin;
  /// Adds a body's steps to a graph, given the edges of its inputs and of the step's captured values. Gives its
  /// outputs.
  std::function<Edges(const OnnxBody& body, Graph& graph, const Edges& inputs, const Edges& captured)> add_body;
};

/// Adds a checked step to a graph, and gives its outputs.
Edges lower_onnx_control_flow(const OnnxControlSite& site, Graph& graph, const Edges& inputs, const Edges& captured);

/// Adds arguments without types.
Edges add_onnx_arguments(Graph& graph, std::size_t count);

}  // namespace fragflow
