#include <algorithm>
#include <unordered_map>
#include <utility>

#include "fragflow/shaping.h"
#include "runtime/formats/onnx/control_flow.h"
#include "runtime/formats/onnx/network.h"
#include "runtime/formats/onnx/ops/sequences.h"

namespace fragflow {
namespace {

class OnnxLowering {
 public:
  OnnxLowering(const Backend& backend, const OnnxNetwork& network, OnnxTensorReader& reader)
      : network_{network}, values_{network.values}, reader_{reader}, model_{backend} {}

  ModelGraph lower() && {
    const OnnxBody& main = network_.main;
    if (main.outputs.empty()) throw invalid_argument("the model has no outputs");
    for (std::size_t i = 0; i < main.inputs.size(); ++i) {
      model_.inputs.push_back(spec_of(main.declared_inputs[i], values_[main.inputs[i]].type));
    }
    for (std::size_t i = 0; i < main.outputs.size(); ++i) {
      model_.outputs.push_back(spec_of(main.declared_outputs[i], network_.output_types[i]));
    }
    Scope scope{model_.graph};
    model_.graph.results = add_body(main, scope, add_onnx_arguments(model_.graph, main.inputs.size()));
    for (std::size_t i = 0; i < main.outputs.size(); ++i)
      model_.names[model_.outputs[i].name] = model_.graph.results[i];
    for (const OnnxId id : main.inputs) add_name(id, scope);
    for (const OnnxId id : main.dropped) add_name(id, scope);
    for (const OnnxStep& step : main.steps) {
      for (const OnnxId id : step.outputs) add_name(id, scope);
    }
    return std::move(model_);
  }

 private:
  /// A graph that is being written.
  struct Scope {
    Graph& graph;
    std::unordered_map<OnnxId, Edge> edges{};

    void set(const OnnxIds& ids, const Edges& given) {
      for (std::size_t i = 0; i < ids.size(); ++i) edges[ids[i]] = given[i];
    }
  };

  static TensorSpec spec_of(const OnnxValueInfo& info, OnnxType type) {
    if (!info.is_tensor)
      throw unimplemented("output {} is a sequence, a map or an optional, expected a tensor", info.name);
    return {std::string{info.name}, dtype_of(type), info.shape};
  }

  /// Constants get no names, as they may be transposed or clamped.
  void add_name(OnnxId id, const Scope& scope) {
    if (id == kNoOnnxValue || values_[values_[id].root].constant) return;
    model_.names.try_emplace(values_[id].name, scope.edges.at(values_[id].root));
  }

  /// Each graph reads a constant by itself, so that it is planned with the value at hand.
  Edges edges_of(const OnnxIds& ids, Scope& scope) {
    Edges edges;
    for (const OnnxId id : ids) {
      if (id != kNoOnnxValue && !scope.edges.contains(id)) scope.edges[id] = scope.graph.add(constant_node(id));
      edges.push_back(id == kNoOnnxValue ? Edge{} : scope.edges[id]);
    }
    return edges;
  }

  const Node& constant_node(OnnxId id) {
    if (const auto found = constants_.find(id); found != constants_.end()) return found->second;
    const OnnxValue& value = values_[id];
    const OnnxConstant& constant = *value.constant;
    const bool is_weight = !constant.weight_name.empty();
    const Tensor tensor = within_onnx(value, [&] {
      if (!is_weight && constant.tensor.shape.elements() <= kMaxHostElements) {
        return host_tensor(reader_.read(constant.tensor, constant.decoding), model_.backend);
      }
      return reader_.upload(model_.backend, constant.tensor, constant.decoding);
    });
    if (!is_weight) return constants_[id] = {.op = &kConstant, .attrs = tensor, .types = {type_of(tensor)}};
    const Variable variable{tensor, constant.weight_name};
    model_.weights.push_back({.name = constant.weight_name,
                              .variable = variable,
                              .role = value.is_parameter ? Weight::Role::parameter : Weight::Role::state,
                              .frozen = true});
    return constants_[id] = {.op = &kWeight, .attrs = variable, .types = {type_of(tensor)}};
  }

  Edges add_body(const OnnxBody& body, Scope& scope, const Edges& inputs) {
    scope.set(body.inputs, inputs);
    for (const OnnxStep& step : body.steps) {
      scope.set(step.outputs, within_onnx(step, [&] { return add_step(step, scope); }));
    }
    return edges_of(body.outputs, scope);
  }

  Edges add_step(const OnnxStep& step, Scope& scope) {
    const auto origin = std::make_shared<const Origin>(Origin{step.name, step.description()});
    const auto add_inner = [&](const OnnxBody& body, Graph& graph, const Edges& inputs, const Edges& captured) {
      Scope inner{graph};
      inner.set(step.captured, captured);
      return add_body(body, inner, inputs);
    };
    Edges inputs = edges_of(step.inputs, scope);
    if (step.row == nullptr) {
      return lower_onnx_control_flow({model_.backend, values_, step, origin, add_inner}, scope.graph, inputs,
                                     edges_of(step.captured, scope));
    }
    for (const OnnxBody& body : step.bodies) {
      body.callee->results = add_inner(body, *body.callee, add_onnx_arguments(*body.callee, body.inputs.size()), {});
    }
    Edges outputs(step.outputs.size());
    const Edge first =
        scope.graph.add(composite_node({step.key, function_of(step)}, std::move(inputs), step.node.outputs(), origin));
    for (int output = 0; output < std::ssize(outputs); ++output) outputs[output] = {first.node, output};
    return outputs;
  }

  std::function<Tensors(Tensors)> function_of(const OnnxStep& step) const {
    OnnxRow::Filter filter = step.filter;
    if (filter.input >= 0 && step.node.has_input(filter.input)) {
      const OnnxConstant* constant = values_[step.inputs[filter.input]].constant.get();
      if (constant != nullptr && !constant->decoding.axes.empty()) filter = {};
    } else {
      filter = {};
    }
    const bool takes_sequence = std::ranges::count(kOnnxSequenceReaders, step.key) > 0;
    return [backend = model_.backend, op = step.op, filter, wanted = step.node.wanted, takes_sequence](Tensors inputs) {
      for (std::size_t i = takes_sequence ? 1 : 0; i < inputs.size(); ++i) {
        if (is_object(inputs[i])) throw invalid_argument("input {} is a sequence, expected a tensor", i);
      }
      if (filter.axes) {
        Tensor& x = inputs[filter.input];
        if (const std::vector<int> axes = filter.axes(x.rank()); !axes.empty()) x = transpose(x, axes);
      }
      Tensors outputs = op({backend, std::move(inputs)});
      outputs.resize(wanted.size());
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i] && !outputs[i].defined()) throw invalid_argument("the op has no output {}", i);
      }
      return outputs;
    };
  }

  const OnnxNetwork& network_;
  const std::vector<OnnxValue>& values_;
  OnnxTensorReader& reader_;
  ModelGraph model_;
  std::unordered_map<OnnxId, Node> constants_;
};

}  // namespace

ModelGraph lower_onnx(const Backend& backend, const OnnxNetwork& network, OnnxTensorReader& reader) {
  return OnnxLowering{backend, network, reader}.lower();
}

}  // namespace fragflow
