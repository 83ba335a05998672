#include "runtime/executor/feeds.h"

#include <algorithm>

#include "base/shapes.h"
#include "fragflow/elementwise.h"

namespace fragflow {
namespace {

/// By its name, by that name with the suffix ":0", or by its signature key.
std::optional<std::size_t> find_input(const ModelGraph& model, std::string_view name) {
  const auto alias = model.input_aliases.find(name);
  const std::string_view bare = name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
  const std::string_view other = alias != model.input_aliases.end() ? std::string_view{alias->second} : bare;
  for (const std::string_view spelling : {name, other}) {
    const auto found = std::ranges::find(model.inputs, spelling, &TensorSpec::name);
    if (found != model.inputs.end()) return found - model.inputs.begin();
  }
  return {};
}

/// An input of the model, or else a node.
Edge edge_to_feed(const ModelGraph& model, std::string_view name) {
  const bool is_node = model.names.contains(name) || model.names.contains(split_edge_name(name).first);
  return is_node && !find_input(model, name) ? model.find(name)
                                             : Edge{model.graph.arguments[input_position(model, name)]};
}

std::optional<std::size_t> argument_position(const Graph& graph, const Edge& edge) {
  const auto found = std::ranges::find(graph.arguments, edge.node);
  if (found == graph.arguments.end()) return {};
  return found - graph.arguments.begin();
}

DType dtype_to_feed(const ModelGraph& model, const Edge& edge) {
  if (const auto position = argument_position(model.graph, edge)) return model.inputs[*position].dtype;
  return model.graph.type(edge) ? model.graph.type(edge)->dtype : DType::float32;
}

// Uploaded, so that they lie in their texture as an application's input will.
Tensor uploaded_zeros(const Backend& gpu, const Shape& shape, DType dtype) {
  check_shape("an input", shape);
  const auto count = static_cast<std::size_t>(shape.elements());
  return dtype == DType::float32 ? gpu.tensor(shape, std::vector<float>(count))
         : dtype == DType::int32 ? gpu.tensor(shape, std::vector<std::int32_t>(count))
                                 : gpu.zeros(shape, dtype);
}

}  // namespace

std::size_t input_position(const ModelGraph& model, std::string_view name) {
  if (const auto position = find_input(model, name)) return *position;
  std::string known;
  for (const TensorSpec& input : model.inputs) known += (known.empty() ? "" : ", ") + input.name;
  throw invalid_argument("the model has no input named {}; it has {}", name, known);
}

Feeds feeds_named(const ModelGraph& model, const std::vector<std::string>& names, const Tensors& tensors) {
  if (names.empty()) return {tensors};
  if (tensors.size() != names.size()) {
    throw invalid_argument("the model got {} inputs, expected one for each of {} names", tensors.size(), names.size());
  }
  Feeds feeds{Tensors(model.inputs.size())};
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (model.removed_inputs.contains(names[i]) && !model.names.contains(names[i])) continue;
    const Edge edge = edge_to_feed(model, names[i]);
    if (const auto position = argument_position(model.graph, edge)) {
      if (feeds.inputs[*position].defined())
        throw invalid_argument("input {} is given twice", model.inputs[*position].name);
      feeds.inputs[*position] = tensors[i];
    } else if (!feeds.inner.try_emplace(edge, Feeds::Inner{names[i], tensors[i]}).second) {
      throw invalid_argument("{} and {} are one value, which is given twice", feeds.inner.at(edge).name, names[i]);
    }
  }
  return feeds;
}

Feeds zero_feeds(const ModelGraph& model, const std::vector<std::string>& names, const std::vector<Shape>& shapes) {
  const std::size_t count = names.empty() ? model.inputs.size() : names.size();
  if (shapes.size() != count) throw invalid_argument("prepare got {} shapes, expected {}", shapes.size(), count);
  Tensors zeros;
  for (std::size_t i = 0; i < count; ++i) {
    const DType dtype = names.empty() ? model.inputs[i].dtype : dtype_to_feed(model, edge_to_feed(model, names[i]));
    zeros.push_back(uploaded_zeros(model.backend, shapes[i], dtype));
  }
  return feeds_named(model, names, zeros);
}

Tensor checked_input(const ModelGraph& model, const TensorSpec& spec, const Tensor& input) {
  if (!input.defined()) throw invalid_argument("input {} is missing", spec.name);
  if (input.backend() != model.backend) throw invalid_argument("input {} belongs to another backend", spec.name);
  if (spec.shape && !shapes_match(input.shape(), *spec.shape)) {
    throw invalid_argument("input {} has shape {}, expected {}", spec.name, input.shape(), *spec.shape);
  }
  if (input.dtype() == spec.dtype) return input;
  if (model.casts_inputs && input.dtype() != DType::complex64) return cast(input, spec.dtype);
  throw invalid_argument("input {} is {}, expected {}", spec.name, input.dtype(), spec.dtype);
}

Tensor checked_inner(const ModelGraph& model, const Edge& edge, const Feeds::Inner& inner) {
  TensorSpec spec{inner.name, inner.value.defined() ? inner.value.dtype() : DType::float32};
  if (const std::optional<TensorType>& type = model.graph.type(edge)) spec = {inner.name, type->dtype, type->shape};
  return checked_input(model, spec, inner.value);
}

}  // namespace fragflow
