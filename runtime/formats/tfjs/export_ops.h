#pragma once

#include <any>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/backend/host_tensor.h"
#include "runtime/formats/tfjs/attrs.h"
#include "runtime/graph/graph.h"

// How each of fragflow's ops is written with the ops that TensorFlow.js runs.

namespace fragflow {

/// Adds a node of TensorFlow to the graph that is being traced. It can be saved, but not run.
Tensors tensorflow_node(const std::string& op, const Tensors& inputs, Attrs attrs = {},
                        std::vector<std::optional<TensorType>> types = {std::nullopt});

/// A node to be written anew, with its inputs as symbols of the `Tracer` at work.
struct ExportCall {
  const Backend& backend;
  const Graph& graph;
  const Node& node;
  const std::any& any_attrs;
  Tensors in;
  /// The shape or size of a `SizedCall`, until `lengths_or` takes it.
  Tensor lengths{};

  template <typename T>
  const T& attrs() const {
    return std::any_cast<const T&>(any_attrs);
  }
  const TensorType& result() const { return node.types[0].value(); }

  /// A node of TensorFlow with the results of this one.
  Tensors as(const std::string& op, const Tensors& inputs, Attrs attrs = {}) const {
    return tensorflow_node(op, inputs, std::move(attrs), node.types);
  }
  Tensor number(double value, DType dtype = DType::int32) const;
  Tensor list(std::vector<int> values) const { return host_tensor(HostTensor::list(std::move(values)), backend); }
  Tensor lengths_or(std::vector<int> known) {
    return lengths.defined() ? std::exchange(lengths, {}) : list(std::move(known));
  }
};

/// Gives the node's outputs, or none if it cannot be written with its attrs. It may use simpler ops of fragflow too,
/// which are then exported in turn.
using ExportRule = std::function<Tensors(ExportCall&)>;
using ExportRules = std::unordered_map<const OpDef*, ExportRule>;

const ExportRules& export_rules();

void add_elementwise_exports(ExportRules& rules);
void add_network_exports(ExportRules& rules);

}  // namespace fragflow
