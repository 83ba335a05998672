#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/models/graph.h"

namespace fragflow {

/// Adds TensorFlow ops to a graph, with the attributes that TensorFlow.js needs if the graph is saved.
class OpWriter {
 public:
  /// An edge, or a float32 scalar.
  using Input = std::variant<Edge, float>;

  explicit OpWriter(Graph& graph) : graph_{graph} {}

  Graph& graph() const { return graph_; }

  Edge op(std::string name, const std::vector<Input>& inputs, Attrs attrs = {}) const;
  Edge integer(int value) const { return graph_.constant(HostTensor::scalar(value)); }
  Edge list(std::vector<int> values) const { return graph_.constant(HostTensor::list(std::move(values))); }

  Edge add(Input a, Input b) const { return op("AddV2", {a, b}); }
  Edge subtract(Input a, Input b) const { return op("Sub", {a, b}); }
  Edge multiply(Input a, Input b) const { return op("Mul", {a, b}); }
  Edge select(Edge condition, Input a, Input b) const { return op("SelectV2", {condition, a, b}); }
  Edge cast(Edge x, DType from, DType to) const;
  /// `name` is "Sum", "Mean", "Max" and so on.
  Edge reduce(std::string name, Edge x, std::vector<int> axes, bool keep_dims) const;
  /// The product of `x`, which has this rank, and a matrix.
  Edge project(Edge x, int rank, Edge matrix) const;

  Edge expand_dims(Edge x, int axis) const { return op("ExpandDims", {x, integer(axis)}); }
  Edge squeeze(Edge x, int axis) const { return op("Squeeze", {x}, {{"squeeze_dims", std::vector{axis}}}); }
  Edge reshape(Edge x, Edge shape) const { return op("Reshape", {x, shape}); }
  Edge transpose(Edge x, std::vector<int> perm) const { return op("Transpose", {x, list(std::move(perm))}); }
  /// Moves one axis of a tensor of this rank to another place.
  Edge move_axis(Edge x, int rank, int from, int to) const;
  Edge reverse(Edge x, int axis) const { return op("ReverseV2", {x, list({axis})}); }
  Edge concat(const std::vector<Edge>& parts, int axis = 0) const;
  std::vector<Edge> split(Edge x, int count, int axis) const;
  /// The lengths of the axes of `x` from `first` up to, but without, `last`, as they are in each run.
  Edge lengths(Edge x, int first, int last) const;

  /// Applies one of Keras's activation functions.
  Edge activate(Edge x, std::string_view name) const;

 private:
  Graph& graph_;
};

/// Whether TensorFlow.js's layers have an activation of this name. Throws if fragflow has none.
bool is_portable_activation(std::string_view name);

/// The first outputs of the node whose first output this is.
std::vector<Edge> outputs_of_node(Edge first, int count);

}  // namespace fragflow
