#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/shapes.h"
#include "runtime/formats/tfjs/frames.h"
#include "runtime/formats/tfjs/graph_def.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/formats/tfjs/source_node.h"
#include "runtime/graph/passes/passes.h"

// Turns a GraphDef into the typed graph. A value on a branch that was not taken is dead: an undefined tensor.

namespace fragflow {
namespace {

/// The `Composite::source` of a node that can only throw.
struct NodeFault {
  Error error;
  std::string unknown_op{};
};

struct LoweredBody {
  std::shared_ptr<const Graph> graph;
  int nesting = 0;  ///< The most levels of control flow in it.
};

/// What all parts of one graph share.
struct LoweringState {
  const ModelGraph& model;
  std::map<std::string_view, const FunctionDef*> library{};
  std::map<const FunctionDef*, LoweredBody> functions{};
  std::map<const FunctionDef*, Error> broken{};
  /// The condition and the body of each loop in TensorFlow 1's form.
  std::map<std::pair<const FunctionDef*, int>, std::vector<LoweredBody>> frames{};
  /// The nodes lowered so far. Such a loop gets its own copy of whatever it reads from outside without an Enter, so
  /// there can be many more than the file has.
  std::size_t nodes = 0;
};

std::shared_ptr<const Origin> origin_of(const NodeDef& node, std::string_view suffix = "") {
  return std::make_shared<const Origin>(Origin{node.name + std::string{suffix}, node.label()});
}

/// Lowers the nodes that some edges depend on: those of a function, or of a part of a loop in it.
class FunctionLowering {
 public:
  FunctionLowering(LoweringState& state, const FunctionDef& function, const Frames& frames, int depth)
      : state_{state}, function_{function}, frames_{frames}, depth_{depth} {
    expect_nesting(0);
  }

  Graph graph;

  /// Adds an argument that stands for every output of these nodes.
  void add_argument(const std::vector<int>& nodes, std::optional<TensorType> type = {}) {
    const Edge argument =
        graph.add({.op = &kArgument, .types = {std::move(type)}, .origin = origin_of(function_.nodes[nodes.back()])});
    graph.arguments.push_back(argument.node);
    for (const int node : nodes) outputs_[node].assign(function_.nodes[node].op == "Switch" ? 2 : 1, argument);
  }

  /// Lowers a node after all that it depends on. The stack is explicit, as graphs can be very deep.
  const Edges& lower(int start) {
    std::vector<std::pair<int, bool>> stack{{start, false}};
    std::unordered_set<int> open;
    while (!stack.empty()) {
      const auto [index, inputs_are_ready] = stack.back();
      stack.pop_back();
      if (outputs_.contains(index)) continue;
      const Needs needs = needs_of(index);
      if (inputs_are_ready) {
        outputs_[index] = lower_or_fault(index, needs);
        continue;
      }
      if (!open.insert(index).second) {
        throw invalid_argument("node {} is on a cycle that is no loop", function_.nodes[index].name);
      }
      state_.nodes += 1 + needs.inputs.size() / 16;
      if (state_.nodes > 4 * kMaxGraphNodes) {
        throw resource_exhausted("the graph's loops take it past the limit of {} nodes", kMaxGraphNodes);
      }
      stack.emplace_back(index, true);
      for (const int control : needs.controls) stack.emplace_back(control, false);
      for (auto edge = needs.inputs.rbegin(); edge != needs.inputs.rend(); ++edge)
        stack.emplace_back(edge->node, false);
    }
    return outputs_.at(start);
  }

  /// Where an edge of the file, whose node is lowered, lies in the graph.
  Edge edge_of(const Edge& edge) {
    const Edges& outputs = outputs_.at(edge.node);
    if (edge.output < std::ssize(outputs)) return outputs[edge.output];
    if (faulty_.contains(edge.node)) return outputs[0];
    return add_fault({invalid_argument("{} has no output {}", function_.nodes[edge.node].label(), edge.output)});
  }

  LoweredBody finish(const Edges& results) {
    for (const Edge& edge : results) {
      lower(edge.node);
      graph.results.push_back(edge_of(edge));
    }
    prune(graph);
    return {std::make_shared<const Graph>(std::move(graph)), nesting_};
  }

 private:
  struct Needs {
    Edges inputs{};
    std::vector<int> controls{};
  };

  void expect_nesting(int inner) const {
    if (depth_ + inner > kMaxControlNesting) {
      throw resource_exhausted("control flow nests deeper than the limit of {}", kMaxControlNesting);
    }
  }

  /// Whether a node, which is no argument here, is where a loop begins.
  bool starts_loop(const NodeDef& node) const {
    const auto comes_round = [&](const Edge& edge) { return function_.nodes[edge.node].op == "NextIteration"; };
    return node.op == "Enter" || (node.op == "Merge" && std::ranges::any_of(node.inputs, comes_round));
  }

  /// The first Exit of a loop is the whole loop, with the inputs of every Enter.
  Needs needs_of(int index) const {
    const auto exit = frames_.exits.find(index);
    const bool is_exit = exit != frames_.exits.end();
    if (starts_loop(function_.nodes[index]) || (is_exit && loops_.contains(exit->second.frame))) return {};
    Needs needs;
    for (const int part : is_exit ? frames_.frames[exit->second.frame].enters() : std::vector{index}) {
      const NodeDef& from = function_.nodes[part];
      needs.inputs.insert(needs.inputs.end(), from.inputs.begin(), from.inputs.end());
      if (frames_.has_branches) needs.controls.insert(needs.controls.end(), from.controls.begin(), from.controls.end());
    }
    return needs;
  }

  /// Edges that are all alive just if a node ran.
  Edges signs_of_life(int index) {
    const NodeDef& node = function_.nodes[index];
    if (const auto found = stand_ins_.find(index); found != stand_ins_.end()) return {found->second};
    const Edges& outputs = outputs_.at(index);
    // One output of a Switch is always dead.
    if (node.op == "Switch" && outputs.size() == 2 && outputs[0] != outputs[1]) return graph.from(outputs[0]).inputs;
    return {outputs.begin(), outputs.begin() + (outputs.empty() ? 0 : 1)};
  }

  Edges lower_or_fault(int index, const Needs& needs) {
    const NodeDef& node = function_.nodes[index];
    const auto is_inside = [&](int other) { return inside_.contains(other); };
    if (starts_loop(node) || std::ranges::any_of(needs.inputs, is_inside, &Edge::node) ||
        std::ranges::any_of(needs.controls, is_inside)) {
      inside_.insert(index);
      faulty_.insert(index);
      return {add_fault({invalid_argument("cannot compute node {} by itself, as it is inside the loop", node.name)})};
    }
    Edges inputs;
    Edges controls;
    for (const Edge& edge : needs.inputs) inputs.push_back(edge_of(edge));
    for (const int control : needs.controls) std::ranges::copy(signs_of_life(control), std::back_inserter(controls));
    try {
      if (node.fault) throw Error{*node.fault};
      return lower_node(index, inputs, controls);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::resource_exhausted) throw within(node.label(), error);
      faulty_.insert(index);
      if (frames_.has_branches) {
        // A node with a control edge from this one, which may be a message to print, needs to know only that it ran.
        for (std::size_t i = 0; i < inputs.size(); ++i) {
          const auto found = stand_ins_.find(needs.inputs[i].node);
          controls.push_back(found == stand_ins_.end() ? inputs[i] : found->second);
        }
        stand_ins_[index] = add_op({node.name + "/ran", "NoOp"}, {}, controls)[0];
      }
      return {add_fault({within(node.label(), error), op_table().contains(node.op) ? "" : node.op}, node.op, inputs)};
    }
  }

  Edges lower_node(int index, const Edges& inputs, Edges controls) {
    const NodeDef& node = function_.nodes[index];
    if (!op_table().contains(node.op)) throw unimplemented("fragflow lacks this op");
    const auto function = [&](std::string_view attr) { return lower_function(node.attrs.get<FunctionName>(attr)); };
    if (node.op == "Placeholder") throw invalid_argument("is not among the inputs");
    if (node.op == "Const") return {lower_constant(node, controls)};
    if (node.op == "Exit") return lower_exit(node, frames_.exits.at(index), inputs, controls);
    if (node.op.ends_with("PartitionedCall")) {
      if (!frames_.has_branches) return add_flow(node, kCall, {function("f")}, inputs, controls);
      // A call would run even on dead values, so it becomes a Case with one branch, which does not.
      Edges indexed{add_constant(host_tensor(HostTensor::scalar(0), state_.model.backend), origin_of(node, "/index"))};
      indexed.insert(indexed.end(), inputs.begin(), inputs.end());
      return add_flow(node, kCase, {function("f")}, indexed, controls);
    }
    if (node.op == "While" || node.op == "StatelessWhile") {
      return add_flow(node, kWhile, {function("cond"), function("body")}, inputs, controls);
    }
    if (node.op == "If" || node.op == "StatelessIf") {
      return add_flow(node, kIf, {function("then_branch"), function("else_branch")}, inputs, controls);
    }
    if (node.op == "Case" || node.op == "StatelessCase") {
      std::vector<LoweredBody> bodies;
      for (const FunctionName& name : node.attrs.get<std::vector<FunctionName>>("branches")) {
        bodies.push_back(lower_function(name));
      }
      return add_flow(node, kCase, bodies, inputs, controls);
    }
    if (const Edge before = uncast_source(node); before && outputs_.contains(before.node)) {
      controls.insert(controls.begin(), edge_of(before));
      return add_op(node, inputs, controls, double_cast_op(node.attrs, function_.nodes[cast_before(node)].attrs), 2);
    }
    return add_op(node, inputs, controls);
  }

  /// The node behind a node's first input, but for a few Identity nodes.
  int cast_before(const NodeDef& node) const {
    int index = node.inputs[0].node;
    for (int hop = 0; hop < 8 && function_.nodes[index].op == "Identity"; ++hop) {
      index = function_.nodes[index].inputs[0].node;
    }
    return index;
  }

  /// For the second of two casts that can do without the wide integer between them, the input of the first.
  Edge uncast_source(const NodeDef& node) const {
    if (node.op != "Cast") return {};
    const NodeDef& first = function_.nodes[cast_before(node)];
    return first.op == "Cast" && double_cast_op(node.attrs, first.attrs) ? first.inputs[0] : Edge{};
  }

  Edge add_constant(const Tensor& value, std::shared_ptr<const Origin> origin) {
    return graph.add({.op = &kConstant, .attrs = value, .types = {type_of(value)}, .origin = std::move(origin)});
  }

  Edge lower_constant(const NodeDef& node, const Edges& controls) {
    Edge value;
    if (node.weight < 0) {
      value = add_constant(node.constant, origin_of(node));
    } else {
      const Variable& variable = state_.model.weights[node.weight].variable;
      value = graph.add({&kWeight, variable, {}, {type_of(variable.value())}, {}, origin_of(node)});
    }
    return controls.empty() ? value : guarded(node, value, controls);
  }

  /// A value that is dead if one of the controls is.
  Edge guarded(const NodeDef& node, const Edge& value, const Edges& controls) {
    return add_op({node.name + "/guard", "Identity"}, {value}, controls)[0];
  }

  Edges lower_exit(const NodeDef& node, const Frames::Place& place, const Edges& inputs, const Edges& controls) {
    if (!loops_.contains(place.frame)) {
      const Frame& frame = frames_.frames[place.frame];
      const std::pair key{&function_, place.frame};
      if (!frame.condition) throw invalid_argument("its loop has no LoopCond");
      if (!state_.frames.contains(key)) {
        Edges next;
        for (const Frame::Carried& variable : frame.variables) next.push_back(variable.next);
        for (const int enter : frame.constants) next.push_back({enter});
        state_.frames.emplace(key, std::vector{lower_in_frame(frame, {frame.condition}), lower_in_frame(frame, next)});
      }
      loops_[place.frame] = add_flow({node.name + "/loop", "While"}, kWhile, state_.frames.at(key), inputs, controls);
    }
    return add_op({node.name, "Identity"}, {loops_[place.frame][place.variable]}, {});
  }

  LoweredBody lower_in_frame(const Frame& frame, const Edges& results) {
    FunctionLowering inner{state_, function_, frames_, depth_ + 1};
    for (const Frame::Carried& variable : frame.variables) {
      std::vector<int> nodes = variable.switches;
      nodes.push_back(variable.merge);
      inner.add_argument(nodes);
    }
    for (const int enter : frame.constants) inner.add_argument({enter});
    return inner.finish(results);
  }

  /// One that calls itself ends at the limit of nesting.
  LoweredBody lower_function(const FunctionName& name) {
    const auto found = state_.library.find(name.name);
    if (found == state_.library.end()) throw invalid_argument("the library has no function {}", name.name);
    const FunctionDef& function = *found->second;
    if (const auto done = state_.functions.find(&function); done != state_.functions.end()) return done->second;
    if (const auto bad = state_.broken.find(&function); bad != state_.broken.end()) throw Error{bad->second};
    try {
      const Frames frames{function};
      FunctionLowering inner{state_, function, frames, depth_ + 1};
      for (const int argument : function.arguments) inner.add_argument({argument});
      return state_.functions[&function] = inner.finish(function.results);
    } catch (const Error& error) {
      state_.broken.emplace(&function, error);
      throw;
    }
  }

  Edges add_flow(const NodeDef& node, const OpDef& op, const std::vector<LoweredBody>& bodies, Edges inputs,
                 Edges controls) {
    if (bodies.empty()) throw invalid_argument("has no branches");
    const std::size_t arguments = inputs.size() - (&op == &kIf || &op == &kCase ? 1 : 0);
    const std::size_t results = &op == &kWhile ? arguments : bodies[0].graph->results.size();
    Node flow{.op = &op, .types = std::vector<std::optional<TensorType>>(results), .origin = origin_of(node)};
    for (const auto& [body, nesting] : bodies) {
      expect_nesting(nesting_ = std::max(nesting_, nesting + 1));
      const std::size_t expected = &op == &kWhile && flow.bodies.empty() ? 1 : results;
      if (body->arguments.size() != arguments || body->results.size() != expected) {
        throw invalid_argument("a function has {} arguments and {} results, expected {} and {}", body->arguments.size(),
                               body->results.size(), arguments, expected);
      }
      flow.bodies.push_back(body);
    }
    if (frames_.has_branches && !inputs.empty()) {
      controls.insert(controls.end(), inputs.begin() + 1, inputs.end());
      if (!controls.empty()) inputs[0] = guarded(node, inputs[0], controls);
    }
    flow.inputs = std::move(inputs);
    return add_node(std::move(flow));
  }

  bool is_switched(const Edge& edge) const {
    return graph.from(edge).is(kComposite) && composite_of(graph.from(edge)).name == "Switch";
  }

  /// With `own_op`, that computes the node from its first `operands` edges, in place of the table's.
  Edges add_op(const NodeDef& node, Edges inputs, const Edges& controls, const Op& own_op = {},
               std::size_t operands = 0) {
    const GraphOp& def = op_table().at(node.op);
    // Only the nodes of the main graph can be asked for by name.
    if (def.forwards && controls.empty() && depth_ > 0 && !is_switched(inputs[0])) return inputs;
    const int outputs = def.outputs(node);
    if (!own_op) operands = inputs.size();
    const auto function = [op = own_op ? own_op : def.bind(node.attrs), backend = state_.model.backend, operands,
                           outputs, takes_dead = node.op == "Merge"](Tensors values) -> Tensors {
      if (!takes_dead && !std::ranges::all_of(values, &Tensor::defined)) return Tensors(outputs);
      values.resize(operands);
      OpInputs in{backend, std::move(values)};
      return op(in);
    };
    for (const Edge& control : controls) {
      // A control edge in a saved file cannot name one side of a Switch.
      inputs.push_back(is_switched(control) ? add_op({node.name + "/side", "Identity"}, {control}, {})[0] : control);
    }
    const SourceNode source{node.op, node.attrs, static_cast<int>(controls.size())};
    return add_node(composite_node({node.op, function, source}, std::move(inputs), outputs, origin_of(node)));
  }

  /// It keeps its inputs, so that the faults behind it are found too.
  Edge add_fault(const NodeFault& fault, const std::string& op = "", Edges inputs = {}) {
    const auto function = [error = fault.error](const Tensors&) -> Tensors { throw Error{error}; };
    return graph.add(composite_node({op, function, fault}, std::move(inputs), 1));
  }

  Edges add_node(Node node) {
    Edges outputs(node.types.size());
    const int index = graph.add(std::move(node)).node;
    for (int output = 0; output < std::ssize(outputs); ++output) outputs[output] = {index, output};
    return outputs;
  }

  LoweringState& state_;
  const FunctionDef& function_;
  const Frames& frames_;
  int depth_;
  int nesting_ = 0;
  /// By node, and by frame.
  std::unordered_map<int, Edges> outputs_;
  std::unordered_map<int, Edges> loops_;
  /// The nodes that cannot be computed, those of them that lie inside a loop, and what control edges read instead.
  std::unordered_set<int> faulty_;
  std::unordered_set<int> inside_;
  std::unordered_map<int, Edge> stand_ins_;
};

/// Throws one error for all the faults that the results depend on.
void refuse_needed_faults(Graph graph) {
  constexpr std::size_t kMostListed = 10;
  prune(graph);
  std::set<std::string> unknown;
  std::vector<Error> errors;
  for_each_node(graph, [&](const Node& node) {
    const auto* fault = source_of<NodeFault>(node);
    if (fault == nullptr) return;
    if (!fault->unknown_op.empty()) {
      unknown.insert(fault->unknown_op);
    } else if (errors.size() < kMostListed) {
      errors.push_back(fault->error);
    }
  });
  std::string text;
  for (const std::string& op : unknown) text += (text.empty() ? "the model uses ops that fragflow lacks: " : ", ") + op;
  for (const Error& error : errors) text += (text.empty() ? "" : "; ") + std::string{error.what()};
  if (!text.empty()) throw Error{unknown.empty() ? errors[0].code() : ErrorCode::unimplemented, text};
}

}  // namespace

void lower_graph_def(const GraphDef& def, ModelGraph& model) {
  LoweringState state{model};
  for (const FunctionDef& function : def.library) state.library[function.name] = &function;
  const Frames frames{def.main};
  FunctionLowering lowering{state, def.main, frames, 0};
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const TensorSpec& spec = model.inputs[i];
    const bool is_stated = spec.shape && is_known(*spec.shape);
    lowering.add_argument({def.main.arguments[i]},
                          is_stated ? std::optional{TensorType{spec.dtype, *spec.shape}} : std::nullopt);
  }
  for (int index = 0; index < std::ssize(def.main.nodes); ++index) {
    const Edges& outputs = lowering.lower(index);
    model.file_order.push_back(def.main.nodes[index].name);
    if (!outputs.empty()) model.names[def.main.nodes[index].name] = outputs[0];
  }
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const Edge result = lowering.edge_of(def.main.results[i]);
    lowering.graph.results.push_back(result);
    model.names.try_emplace(model.outputs[i].name, result);
  }
  model.graph = std::move(lowering.graph);
  refuse_needed_faults(model.graph);
}

}  // namespace fragflow
