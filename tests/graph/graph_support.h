#pragma once

#include <functional>
#include <string>

#include "fragflow/fragflow.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/executor/runner.h"
#include "runtime/graph/tracer.h"
#include "tests/support/support.h"

namespace fragflow::test {

using TracedFunction = std::function<Tensors(const Tensors&)>;

/// The graph of a function of float32 arguments. It needs no backend unless the function does.
inline Graph traced(const std::vector<Shape>& shapes, const TracedFunction& function,
                    std::optional<Backend> backend = {}) {
  Tracer tracer{{.backend = std::move(backend), .allows_unknown_lengths = true}};
  Tensors arguments;
  for (const Shape& shape : shapes) arguments.push_back(tracer.argument(TensorType{DType::float32, shape}));
  return tracer.finish(function(arguments));
}

inline PlanKey key_for(const std::vector<Shape>& shapes) {
  PlanKey key;
  for (const Shape& shape : shapes) key.arguments.push_back({.type = TensorType{DType::float32, shape}});
  return key;
}

/// The ops that the results depend on, in order, but for arguments, constants and weights.
inline std::string ops_of(Graph graph) {
  prune(graph);
  std::string names;
  for (const Node& node : graph.nodes) {
    if (node.is(kArgument) || node.is(kConstant) || node.is(kWeight)) continue;
    names += (names.empty() ? "" : " ") + std::string{node.op->name};
  }
  return names;
}

/// A constant that belongs to no backend.
inline Tensor constant_of(const Shape& shape, float value) {
  return host_tensor({.shape = shape, .floats = std::vector<float>(shape.elements(), value)}, Tensor{});
}

inline Tensor to_last(const Tensor& x) { return transpose(x, {0, 2, 3, 1}); }
inline Tensor to_first(const Tensor& x) { return transpose(x, {0, 3, 1, 2}); }

}  // namespace fragflow::test
