#include "runtime/formats/tflite/tflite.h"

#include <algorithm>
#include <set>

#include "base/shapes.h"
#include "runtime/formats/common/call_composites.h"
#include "runtime/formats/tflite/lowering.h"
#include "runtime/formats/tflite/ops/op_table.h"
#include "runtime/formats/tflite/quantization.h"

// Makes a model of each of a file's entry points: its inputs and outputs, its names, and its state.

namespace fragflow::tflite {
namespace {

/// The values that CALL_ONCE gives the slots, which are undefined for the others.
Tensors run_initializers(Loading& loading) {
  Graph graph;
  Lowering lowering{loading, graph};
  for (const Subgraph* subgraph : loading.survey.initializers) lowering.lower(*subgraph, {});
  graph.results = lowering.state;
  try {
    return call_composites(graph, {});
  } catch (const Error& error) {
    throw within("CALL_ONCE", error);
  }
}

/// One for each slot.
std::vector<Variable> make_state(Loading& loading) {
  const Tensors given = run_initializers(loading);
  std::vector<Variable> variables;
  for (const StateSlot& slot : loading.survey.slots) {
    Tensor initial = given[variables.size()];
    if (is_on_host(initial)) initial = host_values(initial).upload(loading.backend);
    if (!initial.defined())
      initial = slot.like != nullptr ? loading.store.initial_state(*slot.like) : loading.backend.zeros({});
    variables.push_back(loading.store.add_state(slot.name, initial));
  }
  return variables;
}

TensorSpec spec_of(const std::string& name, const TensorInfo& tensor) {
  check_type(tensor);
  return {name, tensor.type->dtype, tensor.signature};
}

class ModelBuilder {
 public:
  ModelBuilder(Loading& loading, const std::vector<Variable>& variables)
      : variables_{variables}, model_{loading.backend}, lowering_{loading, model_.graph} {}

  ModelGraph build(const Signature& signature) {
    const Subgraph& subgraph = *signature.subgraph;
    std::map<const TensorInfo*, Value> given;
    for (const auto& [name, tensor] : signature.inputs) given[tensor] = add_input(name, *tensor);
    Values arguments;
    for (const TensorInfo* input : subgraph.inputs) {
      if (!given.contains(input))
        throw invalid_argument("signature {} has no name for input {}", signature.key, input->name);
      arguments.push_back(given[input]);
    }
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      lowering_.state[i] =
          model_.graph.add({.op = &kWeight, .attrs = variables_[i], .types = {type_of(variables_[i])}});
    }
    const Edges before = lowering_.state;
    const Lowering::Scope scope = lowering_.lower(subgraph, arguments);
    add_assignments(before);

    // A signature's inputs and outputs may have the same names. The output then takes the name.
    UniqueNames output_names;
    for (const auto& [name, tensor] : signature.outputs)
      add_output(output_names.take(name), *tensor, lowering_.value_of(scope, *tensor));
    for (std::size_t i = 0; i < model_.inputs.size(); ++i)
      model_.names.try_emplace(model_.inputs[i].name, Edge{model_.graph.arguments[i]});
    for (const auto& [tensor, value] : scope.values) {
      if (!value.edge || tensor->name.empty() || model_.names.contains(tensor->name)) continue;
      model_.names.emplace(tensor->name, value.follows_state ? after_assignments(value.edge) : value.edge);
    }
    return std::move(model_);
  }

 private:
  void describe(std::string_view what, const std::string& name) {
    lowering_.origin = std::make_shared<const Origin>(Origin{name, fmt::format("{} {}", what, name)});
  }

  Value add_input(std::string_view name, const TensorInfo& tensor) {
    const TensorSpec& spec = model_.inputs.emplace_back(spec_of(input_names_.take(name), tensor));
    if (spec.shape) {
      std::vector<int> least = spec.shape->dims();
      std::ranges::replace(least, kUnknownLength, 1);
      check_shape(spec.name, least);
    }
    describe("input", spec.name);
    const Edge edge =
        lowering_.add_argument(spec.shape ? std::optional{TensorType{spec.dtype, *spec.shape}} : std::nullopt);
    if (!tensor.quantization) return {edge};
    return {lowering_.add_step("DEQUANTIZE", edge,
                               [levels = tensor.quantization](const Tensor& x) { return real_values(x, *levels); })};
  }

  void add_output(const std::string& name, const TensorInfo& tensor, const Value& value) {
    describe("output", name);
    const TensorSpec spec = spec_of(name, tensor);
    Edge edge = lowering_.edge_of(value);
    if (tensor.quantization) {
      edge = lowering_.add_step("QUANTIZE", edge,
                                [levels = tensor.quantization](const Tensor& y) { return stored_values(y, *levels); });
    }
    model_.add_output(spec, after_assignments(edge));
  }

  /// One effect hands all the state that has changed to the run.
  void add_assignments(const Edges& before) {
    std::vector<Variable> changed;
    Edges values;
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (lowering_.state[i] == before[i]) continue;
      changed.push_back(variables_[i]);
      values.push_back(lowering_.state[i]);
    }
    if (changed.empty()) return;
    values.insert(values.begin(), values[0]);
    assignments_ = add_effect(values, [changed](const Tensors& operands, RunContext& context) {
      for (std::size_t i = 0; i < changed.size(); ++i) {
        const Tensor old = changed[i].value();
        const Tensor& value = operands[i];
        if (value.shape() != old.shape() || value.dtype() != old.dtype()) {
          throw unimplemented("variable {} is given {} {}, expected it to stay {} {}", changed[i].name(), value.dtype(),
                              value.shape(), old.dtype(), old.shape());
        }
        context.latest(changed[i]) = is_on_host(value) ? host_values(value).upload(old.backend()) : value;
      }
    });
  }

  /// The same value, which no run can compute without moving the state on.
  Edge after_assignments(Edge edge) {
    return assignments_ ? add_effect({edge, assignments_}, [](const Tensors&, RunContext&) {}) : edge;
  }

  Edge add_effect(Edges inputs, Effect effect) {
    return model_.graph.add(
        {.op = &kEffect, .attrs = std::move(effect), .inputs = std::move(inputs), .types = {std::nullopt}});
  }

  const std::vector<Variable>& variables_;
  ModelGraph model_;
  Lowering lowering_;
  UniqueNames input_names_;
  Edge assignments_;
};

/// Subgraph 0 under its tensors' names.
Signature plain_signature(const Subgraph& subgraph) {
  Signature signature{"", &subgraph};
  for (const TensorInfo* input : subgraph.inputs) signature.inputs.emplace_back(input->name, input);
  for (const TensorInfo* output : subgraph.outputs) signature.outputs.emplace_back(output->name, output);
  return signature;
}

/// A model lists the weights that it reads, which include all the state.
void list_weights(const WeightStore& store, std::vector<std::pair<std::string, ModelGraph>>& models) {
  std::map<std::string_view, std::size_t> positions;
  for (const Weight& weight : store.weights()) positions.emplace(weight.name, positions.size());
  for (auto& [key, model] : models) {
    std::set<std::size_t> read;
    for (const Variable& variable : variables_read(model.graph)) read.insert(positions.at(variable.name()));
    for (const std::size_t position : read) model.weights.push_back(store.weights()[position]);
  }
}

}  // namespace
}  // namespace fragflow::tflite

namespace fragflow {

bool is_tflite(std::string_view bytes) { return bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3"; }

std::vector<std::pair<std::string, ModelGraph>> load_tflite(const Backend& backend, std::string_view bytes) {
  const tflite::File file{bytes};
  tflite::Loading loading{backend, file};
  const Backend::Scope scope{backend};
  const std::vector<Variable> state = tflite::make_state(loading);
  std::vector<std::pair<std::string, ModelGraph>> models;
  models.emplace_back("", tflite::ModelBuilder{loading, state}.build(tflite::plain_signature(file.subgraphs[0])));
  for (const tflite::Signature& signature : file.signatures) {
    models.emplace_back(signature.key, tflite::ModelBuilder{loading, state}.build(signature));
  }
  tflite::list_weights(loading.store, models);
  return models;
}

std::vector<std::string> tflite_ops() {
  std::vector<std::string> names;
  for (const auto& [name, row] : tflite::row_table()) names.emplace_back(name);
  return names;
}

}  // namespace fragflow
