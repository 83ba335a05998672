#include "runtime/graph/model_graph.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "runtime/graph/passes/passes.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

ModelGraph without_outputs(ModelGraph model) {
  model.architecture = nullptr;
  model.recipe = nullptr;
  model.signatures.clear();
  model.labels.clear();
  model.graph.results.clear();
  model.outputs.clear();
  model.output_aliases.clear();
  model.output_masks.clear();
  return model;
}

}  // namespace

std::optional<InputNormalization> InputValues::from_pixels() const {
  if (means.empty()) {
    if (scale == 0 || most - least != 255) return {};
    return InputNormalization{{static_cast<float>(-least)}, {1}};
  }
  InputNormalization normalization;
  for (std::size_t i = 0; i < std::max(means.size(), deviations.size()); ++i) {
    const float step = deviations[i % deviations.size()] * (scale == 0 ? 1 : scale);
    normalization.mean.push_back(means[i % means.size()] - static_cast<float>(zero_point) * step);
    normalization.deviation.push_back(step);
  }
  return normalization;
}

void ModelGraph::add_output(const TensorSpec& spec, Edge edge) {
  graph.results.push_back(edge);
  outputs.push_back(spec);
  names.try_emplace(spec.name, edge);
}

Edge ModelGraph::find(std::string_view name) const {
  if (const auto alias = output_aliases.find(name); alias != output_aliases.end() && !names.contains(name)) {
    name = alias->second;
  }
  if (const auto found = names.find(name); found != names.end()) return found->second;
  const auto [node, output] = split_edge_name(name);
  const auto found = names.find(node);
  // A layer's outputs all have names of their own.
  if (found == names.end() || (architecture && output != 0)) {
    throw invalid_argument("the model has no {} named {}", architecture ? "layer" : "node", name);
  }
  const Edge edge{found->second.node, found->second.output + output};
  if (edge.output >= std::ssize(graph.from(edge).types))
    throw invalid_argument("node {} has no output {}", node, output);
  return edge;
}

std::pair<std::string_view, int> split_edge_name(std::string_view name) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, 0};
  std::uint16_t output = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, output);
  if (error != std::errc{} || stop != end) return {name, 0};
  return {name.substr(0, colon), output};
}

std::vector<const Weight*> weights_with_signatures(const ModelGraph& model) {
  std::vector<const Weight*> weights;
  std::set<VariableId> seen;
  const auto add = [&](const ModelGraph& part) {
    for (const Weight& weight : part.weights) {
      if (seen.insert(id_of(weight.variable)).second) weights.push_back(&weight);
    }
  };
  add(model);
  for (const auto& [key, signature] : model.signatures) add(*signature);
  return weights;
}

ModelGraph prune_model(ModelGraph model) {
  Graph& graph = model.graph;
  const std::vector<int> arguments = std::exchange(graph.arguments, {});
  const std::vector<int> numbers = prune(graph);
  std::vector<TensorSpec> inputs;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (numbers[arguments[i]] < 0) continue;
    graph.arguments.push_back(numbers[arguments[i]]);
    inputs.push_back(model.inputs[i]);
  }
  model.inputs = std::move(inputs);
  for (auto& [name, edge] : model.names) edge.node = numbers[edge.node];
  for (Edge& mask : model.output_masks) mask.node = mask ? numbers[mask.node] : -1;
  std::erase_if(model.names, [](const auto& entry) { return !entry.second; });
  std::erase_if(model.input_aliases, [&](const auto& entry) { return !model.names.contains(entry.second); });

  std::set<VariableId> read;
  for (const Variable& variable : variables_read(graph)) read.insert(id_of(variable));
  std::erase_if(model.weights, [&](const Weight& weight) { return !read.contains(id_of(weight.variable)); });
  return model;
}

ModelGraph cut_model(const ModelGraph& model, const std::vector<std::string>& outputs) {
  ModelGraph cut = without_outputs(model);
  for (const std::string& name : outputs) {
    const Edge edge = model.find(name);
    const auto declared = std::ranges::find(model.graph.results, edge);
    const bool has_suffix = name.ends_with(":0") && !model.names.contains(name);
    TensorSpec spec{.name = has_suffix ? name.substr(0, name.size() - 2) : name};
    if (const auto& type = model.graph.type(edge)) spec = {spec.name, type->dtype, type->shape};
    if (declared != model.graph.results.end()) spec = model.outputs[declared - model.graph.results.begin()];
    if (const auto labels = model.labels.find(spec.name); labels != model.labels.end()) cut.labels.insert(*labels);
    cut.add_output(spec, edge);
  }
  return prune_model(std::move(cut));
}

ModelGraph join_models(const ModelGraph& base, const ModelGraph& head) {
  ModelGraph joined = without_outputs(base);
  std::set<std::string_view> weight_names;
  for (const Weight& weight : base.weights) weight_names.insert(weight.name);
  const auto renamed = [&](std::string name) {
    while (base.names.contains(name) || weight_names.contains(name)) name.insert(0, "head/");
    return name;
  };
  const auto moved = [&](Edge edge) {
    if (edge) edge.node += static_cast<int>(base.graph.nodes.size());
    return edge;
  };
  for (Node node : head.graph.nodes) {
    std::ranges::transform(node.inputs, node.inputs.begin(), moved);
    joined.graph.add(std::move(node));
  }
  for (std::size_t i = 0; i < head.inputs.size(); ++i) {
    Node& argument = joined.graph.nodes[moved({head.graph.arguments[i]}).node];
    const bool casts = head.casts_inputs && head.inputs[i].dtype != base.outputs[i].dtype;
    argument.op = casts ? &kCast : &kIdentity;
    if (casts) argument.attrs = CastAttrs{head.inputs[i].dtype};
    argument.inputs = {base.graph.results[i]};
  }
  for (const Weight& weight : head.weights) joined.weights.emplace_back(weight).name = renamed(weight.name);
  for (const auto& [name, edge] : head.names) joined.names[renamed(name)] = moved(edge);
  for (std::size_t i = 0; i < head.outputs.size(); ++i) {
    TensorSpec spec = head.outputs[i];
    spec.name = renamed(spec.name);
    if (const auto labels = head.labels.find(head.outputs[i].name); labels != head.labels.end()) {
      joined.labels[spec.name] = labels->second;
    }
    joined.add_output(spec, moved(head.graph.results[i]));
  }
  for (const Edge& mask : head.output_masks) joined.output_masks.push_back(moved(mask));
  return joined;
}

}  // namespace fragflow
