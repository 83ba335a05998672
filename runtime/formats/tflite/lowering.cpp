#include "runtime/formats/tflite/lowering.h"

#include <algorithm>

#include "runtime/formats/common/axes.h"
#include "runtime/formats/tflite/ops/op_table.h"
#include "runtime/formats/tflite/quantization.h"

namespace fragflow::tflite {
namespace {

void expect_count(std::string_view what, std::size_t count, std::size_t expected) {
  if (count != expected) throw invalid_argument("{} are {}, expected {}", what, count, expected);
}

/// Whether the result of an op that only moves values can have none that its type could not stand for.
bool stays_in_range(const Operator& op, const Quantization& levels) {
  return std::ranges::all_of(op.inputs, [&](const TensorInfo* input) {
    if (input == nullptr || input->dtype() != DType::float32) return true;
    return input->quantization && (input->quantization->scales.size() > 1 || *input->quantization == levels);
  });
}

/// An op with its results checked against what the file declares, and brought into range.
Composite checked_function(const Backend& backend, const Operator& op, const OpRow& row, Op function) {
  struct Declared {
    DType dtype;
    std::shared_ptr<const Quantization> clamp;
  };
  std::vector<Declared> declared;
  for (const TensorInfo* output : op.outputs) {
    const bool clamps = output->quantization && !(row.keeps_range && stays_in_range(op, *output->quantization));
    declared.push_back({output->dtype(), clamps ? output->quantization : nullptr});
  }
  return {op.name,
          [backend, function = std::move(function), declared, first = row.states.size()](Tensors inputs) -> Tensors {
            OpInputs in{backend, std::move(inputs)};
            Tensors results = function(in);
            expect_count("its outputs", declared.size(), results.size() - first);
            for (std::size_t i = 0; i < declared.size(); ++i) {
              Tensor& y = results[first + i];
              if (y.dtype() != declared[i].dtype) {
                throw invalid_argument("output {} comes out as {}, expected {}", i, y.dtype(), declared[i].dtype);
              }
              if (declared[i].clamp) y = saturated(y, *declared[i].clamp);
            }
            return results;
          }};
}

WeightStore::Use use_of(const Operator& op, const OpRow& row, const Values& inputs, int index) {
  const TensorInfo* constant = inputs[index].constant;
  const auto weight = row.weights.find(index);
  if (weight == row.weights.end()) {
    // A converter writes the bias of some products as an ADD.
    return {.is_trained =
                op.name == "ADD" && constant != nullptr && constant->shape.rank() > 0 && inputs[1 - index].is_product};
  }
  // With another rank, it is the op's to take or refuse.
  const bool can_move = constant == nullptr || constant->shape.rank() == std::ssize(weight->second);
  return {true, can_move ? weight->second : std::vector<int>{},
          op.inputs[index]->type->name == "uint8" && op.outputs[0]->type->dtype == DType::float32};
}

bool follows_state(const Values& values) { return std::ranges::any_of(values, &Value::follows_state); }

}  // namespace

struct Lowering::Body {
  std::shared_ptr<const Graph> graph;
  /// Without their edges, they say which results are handles.
  Values results;
};

void check_type(const TensorInfo& tensor) {
  if (tensor.type->bits == 0)
    throw unimplemented("tensor {} has type {}, expected numbers", tensor.name, tensor.type->name);
  if (tensor.has_custom_quantization)
    throw unimplemented("tensor {} is quantised in a custom way, expected scales", tensor.name);
}

Lowering::Scope Lowering::lower(const Subgraph& subgraph, const Values& arguments) {
  Scope scope{subgraph};
  expect_count("the subgraph's inputs", subgraph.inputs.size(), arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) scope.values[subgraph.inputs[i]] = arguments[i];
  for (const Operator& op : subgraph.operators) {
    const std::string_view name = op.outputs.empty() ? std::string_view{} : op.outputs[0]->name;
    origin = std::make_shared<const Origin>(Origin{std::string{name.substr(0, kMaxQuotedName)}, op.label()});
    try {
      const Values results = lower_operator(scope, op);
      expect_count("its outputs", op.outputs.size(), results.size());
      for (std::size_t i = 0; i < results.size(); ++i) scope.values[op.outputs[i]] = results[i];
    } catch (const Error& error) {
      throw within(op.label(), error);
    }
  }
  return scope;
}

Value Lowering::value_of(const Scope& scope, const TensorInfo& tensor) const {
  if (const auto found = scope.values.find(&tensor); found != scope.values.end()) return found->second;
  if (tensor.is_variable) return {.edge = state[loading_.survey.slot_of.at(&tensor)], .follows_state = true};
  if (tensor.data.empty() && !tensor.sparsity && tensor.shape.elements() > 0) {
    throw invalid_argument("tensor {} is read before any op gives it, and has no values of its own", tensor.name);
  }
  return {.constant = &tensor, .home = &scope.graph};
}

Edge Lowering::edge_of(const Value& value, const WeightStore::Use& use) {
  if (value.slot >= 0) throw invalid_argument("a variable's handle is used as a tensor");
  Edge edge = value.edge;
  std::vector<int> has;
  if (value.constant != nullptr) {
    WeightStore::Read read = loading_.store.read(*value.home, *value.constant, use);
    edge = graph_.add(std::move(read.node));
    has = std::move(read.order);
  }
  if (!edge) throw invalid_argument("an input is absent, or is state that has no value yet");
  if (has == use.order) return edge;
  // The value is stored in the order `has`, so each wanted axis of the file's is looked up in that.
  const std::vector<int> places = inverted_order(has);
  std::vector<int> moves = use.order.empty() ? numbers_below(static_cast<int>(has.size())) : use.order;
  for (int& axis : moves) axis = has.empty() ? axis : places[axis];
  return add_step("TRANSPOSE", edge, [moves](const Tensor& x) { return transpose(x, moves); });
}

Edge Lowering::add_argument(std::optional<TensorType> type) {
  graph_.arguments.push_back(graph_.add({.op = &kArgument, .types = {std::move(type)}, .origin = origin}).node);
  return {graph_.arguments.back()};
}

Edge Lowering::add_step(std::string name, Edge input, std::function<Tensor(const Tensor&)> function) {
  const auto apply = [function = std::move(function)](const Tensors& inputs) { return Tensors{function(inputs[0])}; };
  return graph_.add(composite_node({std::move(name), apply}, {input}, 1, origin));
}

Values Lowering::lower_operator(const Scope& scope, const Operator& op) {
  const OpRow& row = *find_row(op);
  Values inputs;
  for (const TensorInfo* input : op.inputs) inputs.push_back(input == nullptr ? Value{} : value_of(scope, *input));
  if (row.make) return add_function(op, row, inputs);
  row.inputs.expect(op.inputs.size());
  if (op.name == "IF" || op.name == "WHILE") return add_control_flow(op, inputs);
  if (op.name == "STABLEHLO_COMPOSITE") return results_of(lower(*callees(loading_.file, op)[0], inputs));
  // What it calls has run at load.
  if (op.name == "CALL_ONCE") return {};
  return access_variable(op, inputs);
}

Values Lowering::add_function(const Operator& op, const OpRow& row, const Values& inputs) {
  if (op.outputs.empty()) throw invalid_argument("it has no outputs");
  for (const TensorInfo* output : op.outputs) check_type(*output);
  Op function = row.make(op);
  row.inputs.expect(op.inputs.size());
  // Constants are dense and real once they are decoded.
  if ((op.name == "DEQUANTIZE" || op.name == "DENSIFY") && inputs[0].constant != nullptr &&
      inputs[0].constant->dtype() == op.outputs[0]->dtype()) {
    return inputs;
  }
  Edges edges;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    edges.push_back(op.inputs[i] == nullptr ? Edge{} : edge_of(inputs[i], use_of(op, row, inputs, i)));
  }
  const auto count = static_cast<int>(row.states.size() + op.outputs.size());
  Edge edge = graph_.add(
      composite_node(checked_function(loading_.backend, op, row, std::move(function)), edges, count, origin));
  for (const int index : row.states) {
    const TensorInfo* tensor = op.inputs[index];
    if (tensor == nullptr || !tensor->is_variable)
      throw invalid_argument("input {} is no variable tensor, expected state", index);
    state[loading_.survey.slot_of.at(tensor)] = edge;
    ++edge.output;
  }
  // A bias may also follow a product's new shape.
  const bool is_product = row.is_product || (op.name == "RESHAPE" && inputs[0].is_product);
  Values results;
  for (; edge.output < count; ++edge.output) {
    results.push_back({.edge = edge, .is_product = is_product, .follows_state = follows_state(inputs)});
  }
  return results;
}

Values Lowering::access_variable(const Operator& op, const Values& inputs) {
  if (op.name == "VAR_HANDLE")
    return op.outputs.empty() ? Values(1) : Values{{.slot = loading_.survey.slot_of.at(op.outputs[0])}};
  const int slot = inputs[0].slot;
  if (slot < 0) throw invalid_argument("input 0 is no variable's handle");
  if (op.name == "ASSIGN_VARIABLE") {
    state[slot] = edge_of(inputs[1]);
    return {};
  }
  if (!state[slot]) throw invalid_argument("variable {} has no value yet", loading_.survey.slots[slot].name);
  return {{.edge = state[slot], .follows_state = true}};
}

Values Lowering::results_of(const Scope& scope) const {
  Values results;
  for (const TensorInfo* output : scope.graph.outputs) results.push_back(value_of(scope, *output));
  return results;
}

Edge Lowering::as_scalar(Edge condition) {
  return add_step("RESHAPE", condition, [](const Tensor& x) { return x.rank() == 0 ? x : reshape(x, {}); });
}

// A body takes and gives tensors, and then the state. Handles are known now, so they take no part.
Lowering::Body Lowering::lower_body(const Subgraph& subgraph, const Values& outer, bool is_condition) {
  Graph graph;
  Lowering inner{loading_, graph};
  Values arguments;
  for (const Value& value : outer) arguments.push_back(value.slot >= 0 ? value : Value{inner.add_argument()});
  for (Edge& slot : inner.state) slot = inner.add_argument();
  const Edges before = inner.state;
  const Values results = inner.results_of(inner.lower(subgraph, arguments));
  for (const Value& result : results) {
    if (result.slot < 0) graph.results.push_back(inner.edge_of(result));
  }
  if (is_condition) {
    expect_count("the condition's outputs", graph.results.size(), 1);
    if (inner.state != before) throw unimplemented("the loop's condition changes the state");
    graph.results = {inner.as_scalar(graph.results[0])};
  } else {
    graph.results.insert(graph.results.end(), inner.state.begin(), inner.state.end());
  }
  return {std::make_shared<const Graph>(std::move(graph)), results};
}

Values Lowering::add_control_flow(const Operator& op, const Values& inputs) {
  const bool is_loop = op.name == "WHILE";
  const Values operands{inputs.begin() + (is_loop ? 0 : 1), inputs.end()};
  const std::vector<const Subgraph*> subgraphs = callees(loading_.file, op);
  const Body first = lower_body(*subgraphs[0], operands, is_loop);
  const Body second = lower_body(*subgraphs[1], operands, false);
  if (!std::ranges::equal(second.results, is_loop ? operands : first.results, {}, &Value::slot, &Value::slot)) {
    throw invalid_argument("subgraph outputs do not match {} in number, or in the variables that they name",
                           is_loop ? "the loop's inputs" : "those of the other branch");
  }
  Node node{.op = is_loop ? &kWhile : &kIf, .bodies = {first.graph, second.graph}, .origin = origin};
  if (!is_loop) node.inputs.push_back(as_scalar(edge_of(inputs[0])));
  for (const Value& operand : operands) {
    if (operand.slot < 0) node.inputs.push_back(edge_of(operand));
  }
  node.inputs.insert(node.inputs.end(), state.begin(), state.end());
  node.types.resize(second.graph->results.size());
  const int added = graph_.add(std::move(node)).node;
  int output = 0;
  Values results;
  for (const Value& result : second.results) {
    results.push_back(result.slot >= 0 ? Value{.slot = result.slot}
                                       : Value{.edge = {added, output++}, .follows_state = !state.empty()});
  }
  for (Edge& slot : state) slot = {added, output++};
  return results;
}

}  // namespace fragflow::tflite
