#include "runtime/models/layers/layer_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/scoped_value.h"
#include "fragflow/elementwise.h"
#include "fragflow/initializers.h"
#include "runtime/backend/tensors.h"
#include "runtime/models/layers/weight_finder.h"
#include "runtime/models/layers/weight_rules.h"

namespace fragflow {

struct LayersInProgress {
  Graph& graph;
  WeightFinder* file;
  /// The variables that the graph has, by their own names, which need not differ.
  std::multimap<std::string, std::pair<Variable, Edge>> variables{};
  std::int64_t calls = 0;
  bool portable = true;
  bool has_masks = false;
  bool has_unmasked_recurrence = false;
};

namespace {

std::string ranks_text(int least, int most) {
  if (most == kMaxRank) return fmt::format("at least {}", least);
  return least == most ? fmt::format("{}", least) : fmt::format("{} to {}", least, most);
}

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
Flow declare_model_input(Graph& graph, LayerDef& layer, bool is_stateful) try {
  const SettingsReader settings{layer.settings, layer.resolved};
  Shape shape = settings.integers("batch_input_shape", -1);
  if (shape.rank() == 0 || shape.rank() > kMaxRank) {
    throw invalid_argument("the shape is {}, expected 1 to {} axes", shape, kMaxRank);
  }
  if (!is_stateful) shape[0] = -1;
  const std::string type = settings.text("dtype", "float32");
  if (type == "string" || type.starts_with("complex")) throw unimplemented("the dtype {:.80} is not supported", type);
  const DType dtype = type == "bool" ? DType::boolean : type.find("int") != type.npos ? DType::int32 : DType::float32;
  return {graph.input({layer.name, dtype, shape}), shape, dtype};
} catch (const Error& error) {
  throw within("input " + layer.name, error);
}

/// Lowers a model's calls in turn, and gives the results of each.
std::vector<Flows> lower_calls(LayersInProgress& state, LayerDef& model, const Flows& inputs,
                               std::optional<bool> training, bool frozen) {
  if (inputs.size() != model.inputs.size()) {
    throw invalid_argument("there are {} inputs, expected {}", inputs.size(), model.inputs.size());
  }
  std::vector<Flows> results(model.calls.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) results[model.inputs[i]] = inputs[i];
  const auto result = [&](const Link& link) -> const Flow& {
    const Flows& flows = results[link.call];
    if (link.output >= 0 && link.output < std::ssize(flows)) return flows[link.output];
    throw invalid_argument("layer {} has no output {}, only {}", model.parts[model.calls[link.call].layer].name,
                           link.output, flows.size());
  };
  for (std::size_t i = 0; i < model.calls.size(); ++i) {
    LayerCall& call = model.calls[i];
    LayerDef& layer = model.parts[call.layer];
    if (results[i].empty()) {
      state.graph.scope = layer.name;
      Flows operands;
      for (const Link& link : call.inputs) operands.push_back(result(link));
      if (call.mask && !operands.empty()) {
        const Flow& mask = result(*call.mask);
        operands[0].mask = OpWriter{state.graph}.cast(mask.edge, mask.dtype, DType::boolean);
        state.portable = false;
      }
      results[i] =
          LayerWriter{state, layer, std::move(operands), call.training ? call.training : training, frozen}.run();
    }
    call.shapes.clear();
    for (const Flow& flow : results[i]) call.shapes.push_back(flow.shape);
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

LayerWriter::LayerWriter(LayersInProgress& state, LayerDef& layer, Flows inputs, std::optional<bool> training,
                         bool frozen)
    : OpWriter{state.graph},
      layer{layer},
      settings{layer.settings, layer.resolved},
      inputs{std::move(inputs)},
      state_{state},
      training_{training},
      frozen_{frozen || !settings.flag("trainable", true)} {
  if (++state.calls > kMaxLayerCalls) {
    throw resource_exhausted("the model calls layers more often than the limit of {} times", kMaxLayerCalls);
  }
  const auto kind = layer_table().find(layer.kind);
  if (kind == layer_table().end() || kind->second.takes_any_dtype) return;
  for (Flow& flow : this->inputs)
    flow.edge = cast(flow.edge, std::exchange(flow.dtype, DType::float32), DType::float32);
}

const Flow& LayerWriter::input(int least_rank, int most_rank) const {
  if (inputs.size() != 1) throw invalid_argument("there are {} inputs, expected 1", inputs.size());
  if (inputs[0].rank() < least_rank || inputs[0].rank() > most_rank) {
    throw invalid_argument("the input has shape {}, expected {} axes", inputs[0].shape,
                           ranks_text(least_rank, most_rank));
  }
  return inputs[0];
}

int LayerWriter::known_length(const Shape& shape, int axis) {
  if (shape[axis] < 0)
    throw invalid_argument("the input has shape {}, expected a fixed length on axis {}", shape, axis);
  return shape[axis];
}

Edge LayerWriter::weight(const WeightRequest& request) const {
  check_shape(request.name, request.shape);
  const std::string name = layer.path + '/' + request.name;
  auto held = std::find_if(layer.weights.begin(), layer.weights.end(),
                           [&](const LayerWeight& weight) { return weight.name == request.name; });
  if (held == layer.weights.end()) {
    const ScopedValue exact{running_op().width, Width::full};
    const Variable made = state_.file != nullptr && !request.transient
                              ? state_.file->take(layer, request.name, request.shape)
                              : Variable{draw_initial_weight(graph().backend, settings, request), name};
    held = layer.weights.insert(held, {request.name, made, request.role, frozen_, request.transient});
  }
  if (held->variable.value().shape() != request.shape) {
    throw invalid_argument("weight {} has shape {}, but the input needs {}", name, held->variable.value().shape(),
                           request.shape);
  }

  auto penalty = read_regularizer(settings, request.name);
  auto constraint = read_constraint(settings, request.name);
  for (auto [known, end] = state_.variables.equal_range(held->variable.name()); known != end; ++known) {
    if (known->second.first == held->variable) return known->second.second;
  }
  const Edge edge = graph().variable(held->variable, held->role, held->frozen);
  Weight& added = graph().weights.back();
  graph().main.nodes[edge.node].name = added.name = name;
  added.transient = held->transient;
  added.penalty = std::move(penalty);
  added.constraint = std::move(constraint);
  state_.variables.emplace(held->variable.name(), std::pair{held->variable, edge});
  return edge;
}

const Variable& LayerWriter::variable(std::string_view name) const {
  const auto is_named = [&](const LayerWeight& weight) { return weight.name == name; };
  return std::find_if(layer.weights.begin(), layer.weights.end(), is_named)->variable;
}

Edge LayerWriter::add_bias(Edge x, int channels) const {
  return settings.flag("use_bias", true) ? op("BiasAdd", {x, weight({"bias", {channels}})}) : x;
}

std::string LayerWriter::activation(std::string_view key, const char* fallback) const {
  std::string name = settings.text(key, fallback);
  if (name == "silu" || name == "hard_silu") name.replace(name.size() - 4, 4, "swish");
  settings.note(key, name);
  portable_if(is_portable_activation(name));
  return name;
}

Edge LayerWriter::unless_training(Edge inference, Call code, std::vector<Edge> operands,
                                  std::optional<Edge> gate) const {
  if (training_ == false) return inference;
  const Edge training = graph().call(std::move(code), std::move(operands));
  return training_ == true && !(gate && frozen_) ? training : graph().in_training(inference, training, gate);
}

Edge LayerWriter::drop(Edge x, float rate, const std::vector<int>& noise_shape) const {
  if (rate == 0) return x;
  const auto code = [rate, noise_shape](const Tensors& in, CallContext&) -> Tensors {
    Shape shape = in[0].shape();
    for (int axis = -1; axis >= -std::ssize(noise_shape); --axis) {
      if (noise_shape.end()[axis] >= 0) shape[axis] = noise_shape.end()[axis];
    }
    return {dropout(in[0], rate, {.noise_shape = shape})};
  };
  return unless_training(x, code, {x});
}

LayerWriter LayerWriter::part(std::size_t index, Flows part_inputs) const {
  if (index >= layer.parts.size()) throw invalid_argument("it has no inner layer");
  return {state_, layer.parts[index], std::move(part_inputs), training_, frozen_};
}

Flows LayerWriter::run_model() const {
  const std::vector<Flows> results = lower_calls(state_, layer, inputs, training_, frozen_);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    layer.parts[layer.calls[layer.inputs[i]].layer].resolved = {{"batch_input_shape", inputs[i].shape.dims()}};
  }
  Flows outputs;
  for (const Link& link : layer.outputs) outputs.push_back(results[link.call][link.output]);
  return outputs;
}

Flows LayerWriter::run() const try {
  if (layer.kind == "Model") return run_model();
  const auto row = layer_table().find(layer.kind);
  if (row == layer_table().end()) throw invalid_argument("it is not among the model's inputs");
  const LayerKind& kind = row->second;
  Flows results = kind.lower(*this);
  portable_if(kind.portable);

  if (kind.masks != LayerKind::Masks::handled) {
    const std::optional<Edge> mask = inputs.empty() ? std::nullopt : inputs[0].mask;
    results[0].mask = kind.masks == LayerKind::Masks::dropped ? std::nullopt : mask;
    portable_if(!mask || kind.masks != LayerKind::Masks::passed);
  }
  for (const Flow& result : results) {
    if (result.rank() > kMaxRank) throw resource_exhausted("the result {} has over {} axes", result.shape, kMaxRank);
    state_.has_masks = state_.has_masks || result.mask;
  }

  if (auto penalty = read_regularizer(settings, "activity")) {
    const auto code = [penalty](const Tensors& in, CallContext& context) {
      context.penalties.push_back(penalty(in[0]) / std::max(in[0].shape()[0], 1));
      return in;
    };
    results[0].edge = graph().in_training(results[0].edge, graph().call(code, {results[0].edge}));
  }
  return results;
} catch (const Error& error) {
  throw within(fmt::format("layer {:.200} ({})", layer.name, layer.kind), error);
}

void LayerWriter::portable_if(bool condition) const { state_.portable = state_.portable && condition; }

void LayerWriter::note_unmasked_recurrence() const { state_.has_unmasked_recurrence = true; }

const LayerTable& layer_table() {
  static const LayerTable table = [] {
    LayerTable rows;
    for (const auto add : {add_core_layers, add_window_layers, add_shaping_layers, add_merging_layers,
                           add_normalization_layers, add_preprocessing_layers, add_recurrent_layers}) {
      add(rows);
    }
    return rows;
  }();
  return table;
}

LoweredLayers lower_layers(const Backend& backend, LayerDef& model, WeightFinder* file) {
  refuse_unknown_layers(model);
  if (model.outputs.empty()) throw invalid_argument("the model has no outputs");
  bool is_stateful = false;
  for_each_layer(std::as_const(model), [&](const LayerDef& layer) { is_stateful |= has_flag(layer, "stateful"); });

  const Backend::Scope scope{backend};
  Graph graph{backend};
  LayersInProgress state{graph, file};
  Flows inputs;
  for (const int call : model.inputs) {
    inputs.push_back(declare_model_input(graph, model.parts[model.calls[call].layer], is_stateful));
  }
  const std::vector<Flows> results = lower_calls(state, model, inputs, {}, false);

  auto links = name_layer_results(model);
  std::map<std::pair<int, int>, std::string> names;
  for (const auto& [name, link] : links) {
    graph.names.insert_or_assign(name, results[link.call][link.output].edge);
    names[{link.call, link.output}] = name;
  }
  for (const Link& link : model.outputs) {
    const Flow& flow = results[link.call][link.output];
    graph.output({names[{link.call, link.output}], flow.dtype, flow.shape}, flow.edge);
    graph.output_masks.push_back(flow.mask);
  }
  return {std::move(graph), std::move(links), state.portable && !(state.has_masks && state.has_unmasked_recurrence)};
}

Shape with_axis_moved(const Shape& shape, int from, int to) {
  std::vector<int> dims = shape.dims();
  dims.erase(dims.begin() + from);
  dims.insert(dims.begin() + to, shape[from]);
  return dims;
}

}  // namespace fragflow
