#include "runtime/formats/onnx/control_flow.h"

#include <algorithm>
#include <utility>

#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/sequences.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

template <typename T>
std::vector<T> onnx_part(const std::vector<T>& list, std::size_t first, std::size_t count = SIZE_MAX) {
  return {list.begin() + first, list.begin() + first + std::min(count, list.size() - first)};
}

Edges joined_edges(std::initializer_list<Edges> parts) {
  Edges all;
  for (const Edges& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

void expect_onnx_inputs(const OnnxNode& node, int first) {
  for (int input = first; input < node.inputs(); ++input) {
    if (!node.has_input(input)) throw invalid_argument("input {} is missing", input);
  }
}

void expect_body_outputs(const OnnxBody& body, int least) {
  if (std::ssize(body.outputs) >= least) return;
  throw invalid_argument("{} has {} outputs, expected at least {}", body.attribute, body.outputs.size(), least);
}

/// The attributes of a `Scan`. Each list has an entry for each sequence that goes in, or comes out.
struct OnnxScanForm {
  explicit OnnxScanForm(const OnnxStep& step)
      : is_batched{step.node.opset < 9}, sequences{step.node.get<int>("num_scan_inputs")} {
    const OnnxNode& node = step.node;
    const int given = node.inputs() - (is_batched ? 1 : 0);
    if (sequences < 1 || sequences > given) {
      throw invalid_argument("attribute num_scan_inputs is {}, expected 1 to {}", sequences, given);
    }
    if (is_batched && node.has_input(0)) throw unimplemented("the input sequence_lens is not supported");
    states = given - sequences;
    expect_onnx_inputs(node, is_batched ? 1 : 0);
    expect_body_outputs(step.body("body"), states);
    const int stacks = static_cast<int>(step.body("body").outputs.size()) - states;
    const auto list = [&](std::string_view name, int count) {
      std::vector<int> entries = node.get(name, std::vector<int>(count));
      if (std::ssize(entries) == count) return entries;
      throw invalid_argument("attribute {} has {} entries, expected {}", name, entries.size(), count);
    };
    input_directions = list(is_batched ? "directions" : "scan_input_directions", sequences);
    input_axes = list("scan_input_axes", sequences);
    output_directions = list("scan_output_directions", stacks);
    output_axes = list("scan_output_axes", stacks);
  }

  /// In opset 8, everything has a batch axis in front, and the first input gives lengths.
  bool is_batched;
  int sequences;
  int states = 0;
  std::vector<int> input_directions, input_axes, output_directions, output_axes;
};

class OnnxControlLowering {
 public:
  explicit OnnxControlLowering(const OnnxControlSite& site) : site_{site}, step_{site.step} {}

  Edges add_if(Graph& graph, const Edges& inputs, const Edges& captured) const {
    const Edge truth = add_op(graph, "Condition", inputs, [](const OpInputs& in) {
      if (in[0].elements() != 1)
        throw invalid_argument("the condition has shape {}, expected one element", in[0].shape());
      return reshape(in[0], {});
    });
    Node node{.op = &kIf, .inputs = joined_edges({{truth}, captured})};
    for (const std::string_view name : {"then_branch", "else_branch"}) {
      Graph branch;
      const Edges arguments = add_onnx_arguments(branch, captured.size());
      branch.results = site_.add_body(step_.body(name), branch, {}, arguments);
      node.types.resize(branch.results.size());
      node.bodies.push_back(std::make_shared<const Graph>(std::move(branch)));
    }
    return add_node(graph, std::move(node));
  }

  /// The `While` node carries, in order: the round, the condition, the node's own values, a list for each stacked
  /// output (from index `lists`), the trip count (at index `limit`), and the captured values.
  Edges add_loop(Graph& graph, const Edges& inputs, const Edges& captured) const {
    const OnnxBody& source = step_.body("body");
    const std::size_t lists = inputs.size();
    const std::size_t limit = source.outputs.size() + 1;
    Edges start = inputs;
    start[0] = add_constant(graph, HostTensor::scalar(0));
    if (!start[1]) start[1] = add_constant(graph, {.dtype = DType::boolean, .ints = {1}});
    while (start.size() < limit) {
      start.push_back(
          add_op(graph, "SequenceEmpty", {}, [](const OpInputs& in) { return make_onnx_sequence(in, {}); }));
    }
    start.push_back(inputs[0] ? inputs[0] : add_constant(graph, HostTensor::scalar(int{kMaxElements})));
    start = joined_edges({start, captured});

    Graph test;
    Edges now = add_onnx_arguments(test, start.size());
    test.results = {add_op(test, "Condition", {now[0], now[limit], now[1]}, [](const OpInputs& in) {
      if (std::ranges::any_of(in.tensors, is_object))
        throw invalid_argument("the trip count or condition is a sequence");
      const bool goes_on = in.integer(0) < in.integer(1) && in.number(2) != 0;
      return in.constant({.dtype = DType::boolean, .ints = {goes_on ? 1 : 0}});
    })};

    Graph body;
    body.results = now = add_onnx_arguments(body, start.size());
    const Edges next = site_.add_body(source, body, onnx_part(now, 0, lists), onnx_part(now, limit + 1));
    body.results[0] = add_op(body, "Add", {now[0]}, [](const OpInputs& in) { return in[0] + 1; });
    for (std::size_t i = 1; i < limit; ++i) {
      body.results[i] =
          i < lists ? next[i - 1] : add_op(body, "SequenceInsert", {now[i], next[i - 1]}, insert_in_onnx_sequence);
    }

    Node node{.op = &kWhile, .inputs = start};
    node.types.resize(start.size());
    node.bodies = {std::make_shared<const Graph>(std::move(test)), std::make_shared<const Graph>(std::move(body))};
    Edges last = add_node(graph, std::move(node));
    for (std::size_t i = lists; i < limit; ++i) last[i] = add_stack(graph, last[i], source, i - 1);
    return onnx_part(last, 2, limit - 2);
  }

  Edges add_scan(Graph& graph, const Edges& inputs, const Edges& captured) const {
    const OnnxScanForm form{step_};
    if (!form.is_batched) return add_plain_scan(graph, form, inputs, captured);
    Graph example;
    const std::size_t count = inputs.size() - 1;
    const Edges arguments = add_onnx_arguments(example, count + captured.size());
    example.results = add_plain_scan(example, form, onnx_part(arguments, 0, count), onnx_part(arguments, count));
    return add_scan_node(graph, {static_cast<int>(count), 0}, joined_edges({onnx_part(inputs, 1), captured}),
                         std::move(example));
  }

 private:
  Edges add_node(Graph& graph, Node node) const {
    node.origin = site_.origin;
    Edges outputs(node.types.size());
    const int index = graph.add(std::move(node)).node;
    for (int output = 0; output < std::ssize(outputs); ++output) outputs[output] = {index, output};
    return outputs;
  }

  Edge add_op(Graph& graph, std::string name, Edges inputs, std::function<Tensor(const OpInputs&)> op) const {
    const auto function = [backend = site_.backend, op = std::move(op)](Tensors tensors) {
      return Tensors{op({backend, std::move(tensors)})};
    };
    return graph.add(composite_node({std::move(name), function}, std::move(inputs), 1, site_.origin));
  }

  Edge add_constant(Graph& graph, HostTensor values) const {
    const Tensor tensor = host_tensor(std::move(values), site_.backend);
    return graph.add({.op = &kConstant, .attrs = tensor, .types = {type_of(tensor)}});
  }

  /// With no rounds, only the declaration tells an item's shape.
  Edge add_stack(Graph& graph, const Edge& list, const OnnxBody& body, std::size_t output) const {
    Shape none = join_shapes({{0}, body.declared_outputs[output].shape.value_or(Shape{})});
    for (int axis = 0; axis < none.rank(); ++axis) none[axis] = std::max(none[axis], 0);
    const DType dtype = dtype_of(site_.values[body.outputs[output]].type);
    return add_op(graph, "ConcatFromSequence", {list}, [none, dtype](const OpInputs& in) {
      const Tensors& items = onnx_sequence_input(in, 0);
      return items.empty() ? in.backend.zeros(none, dtype) : stack(items);
    });
  }

  Edges add_scan_node(Graph& graph, const ScanLayout& layout, Edges inputs, Graph body) const {
    Node node{.op = &kScan, .attrs = layout, .inputs = std::move(inputs)};
    node.types.resize(body.results.size());
    node.bodies = {std::make_shared<const Graph>(std::move(body))};
    return add_node(graph, std::move(node));
  }

  Edges add_plain_scan(Graph& graph, const OnnxScanForm& form, const Edges& inputs, const Edges& captured) const {
    Edges sequences = onnx_part(inputs, form.states);
    for (int i = 0; i < form.sequences; ++i) {
      const auto in_order = [axis = form.input_axes[i], back = form.input_directions[i] != 0](const OpInputs& in) {
        const Tensor x = with_axis_moved(in[0], axis, 0);
        return back ? reverse(x, {0}) : x;
      };
      sequences[i] = add_op(graph, "Transpose", {sequences[i]}, in_order);
    }
    Graph body;
    const Edges items = add_onnx_arguments(body, form.sequences);
    const Edges states = add_onnx_arguments(body, form.states);
    const Edges constants = add_onnx_arguments(body, captured.size());
    body.results = site_.add_body(step_.body("body"), body, joined_edges({states, items}), constants);
    Edges outputs =
        add_scan_node(graph, {form.sequences, form.states},
                      joined_edges({sequences, onnx_part(inputs, 0, form.states), captured}), std::move(body));
    for (std::size_t i = 0; i < form.output_axes.size(); ++i) {
      const auto in_place = [axis = form.output_axes[i], back = form.output_directions[i] != 0](const OpInputs& in) {
        return with_axis_moved(back ? reverse(in[0], {0}) : in[0], 0, axis);
      };
      outputs[form.states + i] = add_op(graph, "Transpose", {outputs[form.states + i]}, in_place);
    }
    return outputs;
  }

  const OnnxControlSite& site_;
  const OnnxStep& step_;
};

}  // namespace

std::vector<OnnxType> check_onnx_control_flow(const OnnxStep& step, const OnnxBodyTyper& type_body) {
  const OnnxNode& node = step.node;
  if (step.key == "Scan") {
    return type_body(step.body("body"), onnx_part(node.input_types, OnnxScanForm{step}.is_batched ? 1 : 0));
  }
  if (step.key == "Loop") {
    Arity{2, Arity::kMany}.expect(node.inputs());
    expect_onnx_inputs(node, 2);
    expect_body_outputs(step.body("body"), node.inputs() - 1);
    std::vector<OnnxType> carried = node.input_types;
    carried[0] = OnnxType::int64;
    carried[1] = OnnxType::boolean;
    return onnx_part(type_body(step.body("body"), carried), 1);
  }
  Arity{1}.expect(node.inputs());
  expect_onnx_inputs(node, 0);
  std::vector<OnnxType> types = type_body(step.body("then_branch"), {});
  const std::size_t others = type_body(step.body("else_branch"), {}).size();
  if (others != types.size()) throw invalid_argument("else_branch has {} outputs, expected {}", others, types.size());
  return types;
}

Edges lower_onnx_control_flow(const OnnxControlSite& site, Graph& graph, const Edges& inputs, const Edges& captured) {
  const OnnxControlLowering lowering{site};
  if (site.step.key == "If") return lowering.add_if(graph, inputs, captured);
  return site.step.key == "Loop" ? lowering.add_loop(graph, inputs, captured)
                                 : lowering.add_scan(graph, inputs, captured);
}

Edges add_onnx_arguments(Graph& graph, std::size_t count) {
  Edges edges;
  while (edges.size() < count) {
    edges.push_back(graph.add({.op = &kArgument, .types = {std::nullopt}}));
    graph.arguments.push_back(edges.back().node);
  }
  return edges;
}

}  // namespace fragflow
