#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/graph/model_graph.h"

namespace fragflow {

/// What a run starts from.
struct Feeds {
  struct Inner {
    std::string name;
    Tensor value;
  };

  /// One for each of the model's inputs. One that the outputs do not depend on may be undefined.
  Tensors inputs;
  /// Values that take the place of nodes' outputs.
  std::map<Edge, Inner> inner{};
};

/// Where the input with this name or signature key lies among the model's. Throws if there is none.
std::size_t input_position(const ModelGraph& model, std::string_view name);

/// Each tensor as the input or node of its name. With no names, they are the model's inputs in order.
Feeds feeds_named(const ModelGraph& model, const std::vector<std::string>& names, const Tensors& tensors);

/// The same for zeros of these shapes.
Feeds zero_feeds(const ModelGraph& model, const std::vector<std::string>& names, const std::vector<Shape>& shapes);

/// Throws unless the tensor fits, as far as the model says what it takes. An input may be cast.
Tensor checked_input(const ModelGraph& model, const TensorSpec& spec, const Tensor& input);
Tensor checked_inner(const ModelGraph& model, const Edge& edge, const Feeds::Inner& inner);

}  // namespace fragflow
