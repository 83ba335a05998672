#include "runtime/formats/keras/lowering/lower_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/scoped_value.h"
#include "fragflow/elementwise.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/tracer.h"

namespace fragflow {
namespace {

void refuse_unknown_layers(const LayerDef& model) {
  std::map<std::string, std::string> unknown;
  for_each_layer(model, [&](const LayerDef& layer) {
    if (layer.kind == "Model" || layer.kind == "InputLayer" || layer_table().contains(layer.kind)) return;
    unknown.try_emplace(layer.kind, fmt::format("{:.80} (layer {:.80})", layer.kind, layer.name));
  });
  std::string list;
  for (const auto& [kind, text] : unknown) list += (list.empty() ? "" : ", ") + text;
  if (!list.empty()) throw unimplemented("the model has unknown layers: {}", list);
}

/// A stateful layer ties the model to the batch size that it declares. Any other takes every size.
TensorSpec declare_model_input(LayerDef& layer, bool is_stateful) try {
  const SettingsReader settings{layer.settings, layer.resolved};
  Shape shape = settings.integers("batch_input_shape", -1);
  if (shape.rank() == 0 || shape.rank() > kMaxRank) {
    throw invalid_argument("the shape is {}, expected 1 to {} axes", shape, kMaxRank);
  }
  if (!is_stateful) shape[0] = -1;
  return {layer.name, keras_dtype(settings.text("dtype", "float32")), shape};
} catch (const Error& error) {
  throw within("input " + layer.name, error);
}

/// Lowers a model's calls in turn, and gives the results of each.
std::vector<Flows> lower_calls(const LayerContext& context) {
  LayerDef& model = context.layer;
  if (context.inputs.size() != model.inputs.size()) {
    throw invalid_argument("there are {} inputs, expected {}", context.inputs.size(), model.inputs.size());
  }
  std::vector<Flows> results(model.calls.size());
  for (std::size_t i = 0; i < model.inputs.size(); ++i) results[model.inputs[i]] = context.inputs[i];
  const auto result = [&](const Link& link) -> const Flow& {
    const Flows& flows = results[link.call];
    if (link.output >= 0 && link.output < std::ssize(flows)) return flows[link.output];
    throw invalid_argument("layer {} has no output {}, only {}", model.parts[model.calls[link.call].layer].name,
                           link.output, flows.size());
  };
  for (std::size_t i = 0; i < model.calls.size(); ++i) {
    LayerCall& call = model.calls[i];
    if (results[i].empty()) {
      const LayerDef& layer = model.parts[call.layer];
      const ScopedValue origin{Tracer::current().origin,
                               std::make_shared<const Origin>(Origin{layer.name, describe_layer(layer)})};
      Flows operands;
      for (const Link& link : call.inputs) operands.push_back(result(link));
      if (call.mask && !operands.empty()) operands[0].mask = cast(result(*call.mask).values, DType::boolean);
      results[i] = context.part(call.layer, std::move(operands), call.training, call.arguments).run();
      if (takes_masks_away(layer)) {
        for (const Link& link : call.inputs) results[link.call][link.output].mask = {};
      }
    }
    call.shapes.clear();
    for (const Flow& flow : results[i]) call.shapes.push_back(flow.values.shape());
  }
  for (const Link& link : model.outputs) result(link);
  return results;
}

/// A layer's results are "layer", "layer:1" and so on through all its calls. As in TensorFlow.js, the first that is an
/// output of the model gets the bare name.
std::map<std::string, Link, std::less<>> name_layer_results(const LayerDef& model) {
  std::vector<std::vector<Link>> of_layer(model.parts.size());
  for (int call = 0; call < std::ssize(model.calls); ++call) {
    for (int output = 0; output < std::ssize(model.calls[call].shapes); ++output) {
      of_layer[model.calls[call].layer].push_back({call, output});
    }
  }
  std::map<std::string, Link, std::less<>> links;
  std::vector<bool> is_led(model.parts.size());
  for (const Link& output : model.outputs) {
    const int layer = model.calls[output.call].layer;
    if (is_led[layer]) continue;
    const auto found = std::find(of_layer[layer].begin(), of_layer[layer].end(), output);
    std::rotate(of_layer[layer].begin(), found, found + 1);
    is_led[layer] = true;
  }
  for (std::size_t layer = 0; layer < of_layer.size(); ++layer) {
    const std::string& name = model.parts[layer].name;
    for (std::size_t i = 0; i < of_layer[layer].size(); ++i) {
      links.emplace(i == 0 ? name : fmt::format("{}:{}", name, i), of_layer[layer][i]);
    }
  }
  return links;
}

}  // namespace

Flows lower_inner_model(const LayerContext& model) {
  const std::vector<Flows> results = lower_calls(model);
  LayerDef& layer = model.layer;
  for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
    const Shape shape = with_length(model.inputs[i].values.shape(), 0, kUnknownLength);
    layer.parts[layer.calls[layer.inputs[i]].layer].resolved = {{"batch_input_shape", shape.dims()}};
  }
  Flows outputs;
  for (const Link& link : layer.outputs) outputs.push_back(results[link.call][link.output]);
  return outputs;
}

LoweredLayers lower_layers(const Backend& backend, LayerDef& model, WeightFinder* file) {
  refuse_unknown_layers(model);
  if (model.outputs.empty()) throw invalid_argument("the model has no outputs");
  bool is_stateful = false;
  for_each_layer(model, [&](LayerDef& layer) {
    is_stateful = is_stateful || has_flag(layer, "stateful");
    layer.uses.clear();
  });

  const Backend::Scope scope{backend};
  Tracer tracer{{.backend = backend, .allows_unknown_lengths = true}};
  Lowering lowering{backend, {backend, tracer, file}};
  ModelGraph graph{.backend = backend, .casts_inputs = true};
  Flows inputs;
  for (const int call : model.inputs) {
    const TensorSpec spec = declare_model_input(model.parts[model.calls[call].layer], is_stateful);
    check_elements(fmt::format("the shape of input {:.200}", spec.name), *spec.shape);
    inputs.push_back({tracer.argument(TensorType{spec.dtype, *spec.shape})});
    graph.inputs.push_back(spec);
  }
  const std::vector<Flows> results = lower_calls({lowering, model, inputs});

  auto links = name_layer_results(model);
  std::map<std::pair<int, int>, std::string> names;
  for (const auto& [name, link] : links) {
    graph.names[name] = tracer.edge(results[link.call][link.output].values);
    names[{link.call, link.output}] = name;
  }
  Tensors outputs;
  for (const Link& link : model.outputs) {
    const Tensor& values = results[link.call][link.output].values;
    outputs.push_back(values);
    graph.outputs.push_back({names[{link.call, link.output}], values.dtype(), values.shape()});
    graph.output_masks.push_back(tracer.edge(results[link.call][link.output].mask));
  }
  graph.graph = tracer.finish(outputs);
  graph.weights = lowering.weights.list();
  return {std::move(graph), std::move(links)};
}

}  // namespace fragflow
