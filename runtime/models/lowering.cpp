#include "runtime/models/lowering.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "runtime/backend/storage.h"
#include "runtime/models/control_flow.h"
#include "runtime/models/frames.h"
#include "runtime/models/fusion.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/registry.h"

namespace fragflow {
namespace {

std::string node_label(const Node& node) { return fmt::format("node {} ({})", node.name, node.op); }

/// A variable keeps its serial number until it is assigned to, and has none while it is watched.
Op read_variable(const Variable& variable) {
  return [variable, last = Value{}](Inputs& in) mutable -> Values {
    const Value now = variable.value();
    if (now.watched()) {
      last = {};
      return now;
    }
    const auto id = [&](const Value& value) { return TensorData::of(value.tensor(in.backend)).id; };
    if (!last.alive() || id(last) != id(now)) last = now.numbered();
    return last;
  };
}

Op run_call(const Call& call) {
  return [call](Inputs& in) { return call(in.all(), in.context); };
}

/// What the plans of one graph and mode share.
struct Planning {
  struct Planned {
    std::shared_ptr<Plan> plan;
    int outputs = 0;
    int nesting = 0;  ///< The most levels of control flow in it.
  };

  const Graph& graph;
  bool training = false;
  std::map<std::string_view, const Function*> library{};
  std::map<const Function*, Planned> planned{};
};

/// Turns the nodes that some edges depend on into steps: those of a function, or of a part of a loop in it.
class Lowering final : public Expansion {
 public:
  Lowering(Planning& planning, const Function& function, const Frames& frames, int depth)
      : planning_{planning}, function_{function}, frames_{frames}, depth_{depth} {
    expect_nesting(0);
  }

  /// Makes the next argument stand for every output of these nodes.
  void bind_argument(const std::vector<int>& nodes) {
    list_.arguments.push_back(next_slot_++);
    for (const int node : nodes) slots_[node].assign(function_.nodes[node].op == "Switch" ? 2 : 1, next_slot_ - 1);
  }

  Planning::Planned finish(const std::vector<Edge>& results) {
    for (const Edge& edge : results) {
      visit(edge.node);
      list_.results.push_back(slot_of(edge));
    }
    return {std::make_shared<Plan>(fuse(std::move(list_)), true), static_cast<int>(results.size()), nesting_};
  }

  int emit(std::string_view op, const std::vector<int>& inputs, const Attrs& attrs) override {
    return emit_outputs(op, inputs, attrs, 1)[0];
  }

  int constant(HostTensor value) override {
    return add_step({.run = [value = Value{std::move(value)}.numbered()](Inputs&) { return value; },
                     .source = GraphOp::Source::itself},
                    1)[0];
  }

 private:
  void expect_nesting(int inner) const {
    if (depth_ + inner > kMaxControlNesting) {
      throw resource_exhausted("control flow nests deeper than the limit of {}", kMaxControlNesting);
    }
  }

  Edge chosen_side(const Node& node) const {
    const bool frozen = node.weight >= 0 && planning_.graph.weights[node.weight].frozen;
    return node.inputs[planning_.training && !frozen ? 1 : 0];
  }

  /// The node as it runs: an Exit is its whole loop, with the inputs of every Enter.
  std::pair<std::vector<Edge>, std::vector<int>> inputs_and_controls(int index) const {
    const Node& node = function_.nodes[index];
    if (node.op == "InTraining") return {{chosen_side(node)}, {}};
    const auto exit = frames_.exits.find(index);
    std::vector<Edge> inputs;
    std::vector<int> controls;
    if (exit != frames_.exits.end() && loops_.contains(exit->second.frame)) return {};
    for (const int part :
         exit == frames_.exits.end() ? std::vector{index} : frames_.frames[exit->second.frame].enters()) {
      const Node& from = function_.nodes[part];
      inputs.insert(inputs.end(), from.inputs.begin(), from.inputs.end());
      if (frames_.has_branches) controls.insert(controls.end(), from.controls.begin(), from.controls.end());
    }
    // A Switch is alive if its input is, though one of its outputs is always dead.
    for (int& control : controls) {
      const Node& from = function_.nodes[control];
      if (from.op == "Switch" && !slots_.contains(control)) control = from.inputs[1].node;
    }
    return {inputs, controls};
  }

  /// Lowers a node after all that it depends on. The stack is explicit, as graphs can be very deep.
  void visit(int start) {
    std::vector<std::pair<int, bool>> stack{{start, false}};
    std::set<int> open;
    while (!stack.empty()) {
      const auto [index, inputs_are_ready] = stack.back();
      stack.pop_back();
      if (slots_.contains(index)) continue;
      const Node& node = function_.nodes[index];
      auto [inputs, controls] = inputs_and_controls(index);
      if (inputs_are_ready) {
        slots_[index] = lower(index, inputs, controls);
        open.erase(index);
        continue;
      }
      if (node.op == "Enter") throw invalid_argument("cannot compute a node inside the loop of {}", node.name);
      if (!open.insert(index).second) throw invalid_argument("node {} is on a cycle that is no loop", node.name);
      stack.emplace_back(index, true);
      for (const int control : controls) stack.emplace_back(control, false);
      for (auto edge = inputs.rbegin(); edge != inputs.rend(); ++edge) stack.emplace_back(edge->node, false);
    }
  }

  int slot_of(const Edge& edge) const {
    const std::vector<int>& slots = slots_.at(edge.node);
    if (edge.output >= std::ssize(slots)) {
      throw invalid_argument("{} has no output {}", node_label(function_.nodes[edge.node]), edge.output);
    }
    return slots[edge.output];
  }

  std::vector<int> lower(int index, const std::vector<Edge>& edges, const std::vector<int>& controls) {
    const Node& node = function_.nodes[index];
    label_ = node_label(node);
    try {
      std::vector<int> inputs;
      for (const Edge& edge : edges) inputs.push_back(slot_of(edge));
      guards_.clear();
      for (const int control : controls) {
        if (!slots_.at(control).empty()) guards_.push_back(slot_of({control}));
      }
      if (node.op == "Exit") return {lower_loop(frames_.exits.at(index), inputs)};
      return lower_op(node, inputs);
    } catch (const Error& error) {
      throw within(label_, error);
    }
  }

  std::vector<int> lower_op(const Node& node, const std::vector<int>& inputs) {
    const auto function = [&](std::string_view attr) { return plan_function(node.attrs.get<FunctionName>(attr)); };
    if (node.op == "InTraining") return inputs;
    if (node.op == "Placeholder") throw invalid_argument("is not among the inputs");
    if (node.op == "Const") return {lower_weight(node)};
    if (node.op == "Call") return add_flow(run_call(node.call), inputs, node.attrs.get<int>("outputs"));
    if (node.op.ends_with("PartitionedCall")) {
      const Planning::Planned called = function("f");
      return add_flow([plan = called.plan](Inputs& in) { return plan->run(in); }, inputs, called.outputs);
    }
    if (node.op == "While" || node.op == "StatelessWhile") {
      return add_flow(while_op(function("cond").plan, function("body").plan), inputs, static_cast<int>(inputs.size()));
    }
    if (node.op == "If" || node.op == "StatelessIf") {
      return lower_branches(
          if_op, {node.attrs.get<FunctionName>("then_branch"), node.attrs.get<FunctionName>("else_branch")}, inputs);
    }
    if (node.op == "Case" || node.op == "StatelessCase") {
      return lower_branches(case_op, node.attrs.get<std::vector<FunctionName>>("branches"), inputs);
    }
    const GraphOp& def = op_table().at(node.op);
    const int outputs = def.count_outputs ? def.count_outputs(node) : static_cast<int>(def.output_names.size());
    return emit_outputs(node.op, inputs, node.attrs, def.count_outputs ? outputs : std::max(outputs, 1));
  }

  int lower_weight(const Node& node) {
    if (node.weight < 0) throw unimplemented("holds strings, which no op takes");
    const Weight& weight = planning_.graph.weights[node.weight];
    if (!weight.variable) return constant(weight.constant);
    return add_step({.run = read_variable(*weight.variable), .source = GraphOp::Source::itself}, 1)[0];
  }

  std::vector<int> lower_branches(Op (*make)(std::vector<std::shared_ptr<Plan>>),
                                  const std::vector<FunctionName>& names, const std::vector<int>& inputs) {
    std::vector<std::shared_ptr<Plan>> plans;
    std::set<int> counts;
    for (const FunctionName& name : names) {
      const Planning::Planned branch = plan_function(name);
      plans.push_back(branch.plan);
      counts.insert(branch.outputs);
    }
    if (counts.size() != 1) throw invalid_argument("its branches differ in their number of results");
    return add_flow(make(std::move(plans)), inputs, *counts.begin());
  }

  int lower_loop(const Frames::Place& place, const std::vector<int>& inputs) {
    if (!loops_.contains(place.frame)) {
      const Frame& frame = frames_.frames[place.frame];
      std::vector<Edge> next;
      for (const Frame::Carried& variable : frame.variables) next.push_back(variable.next);
      for (const int enter : frame.constants) next.push_back({enter});
      const Op loop = while_op(plan_in_frame(frame, {frame.condition}), plan_in_frame(frame, next));
      loops_[place.frame] = add_flow(loop, inputs, static_cast<int>(inputs.size()));
    }
    return loops_[place.frame][place.variable];
  }

  std::shared_ptr<Plan> plan_in_frame(const Frame& frame, const std::vector<Edge>& results) {
    Lowering inner{planning_, function_, frames_, depth_ + 1};
    for (const Frame::Carried& variable : frame.variables) {
      std::vector<int> nodes = variable.switches;
      nodes.push_back(variable.merge);
      inner.bind_argument(nodes);
    }
    for (const int enter : frame.constants) inner.bind_argument({enter});
    return nested(inner.finish(results)).plan;
  }

  Planning::Planned plan_function(const FunctionName& name) {
    const auto found = planning_.library.find(name.name);
    if (found == planning_.library.end()) throw invalid_argument("the library has no function {}", name.name);
    const Function& function = *found->second;
    if (!planning_.planned.contains(&function)) {
      const Frames frames{function};
      Lowering inner{planning_, function, frames, depth_ + 1};
      for (const int argument : function.arguments) inner.bind_argument({argument});
      planning_.planned.emplace(&function, inner.finish(function.results));
    }
    return nested(planning_.planned.at(&function));
  }

  Planning::Planned nested(Planning::Planned inner) {
    nesting_ = std::max(nesting_, inner.nesting + 1);
    expect_nesting(nesting_);
    return inner;
  }

  std::vector<int> emit_outputs(std::string_view op, const std::vector<int>& inputs, const Attrs& attrs, int outputs) {
    const auto& [name, def] = *op_table().find(op);
    if (def.expand) return {def.expand(*this, inputs, attrs)};
    if (def.forwards && guards_.empty()) return inputs;
    Step step{.op = name, .inputs = inputs, .source = def.source};
    if (def.product) {
      step.product = def.product(attrs);
      step.run = [run = step.product->run](Inputs& in) { return run(in, nullptr); };
    } else {
      step.run = prefer_host(name, attrs, def.make(attrs));
    }
    if (!def.kernel.empty() && builtin_registry().contains(def.kernel) &&
        builtin_registry().op(def.kernel).fusion == Fusion::elementwise)
      step.kernel = def.kernel;
    if (name == "Cast")
      step.kernel_attrs = kernel_attrs(name, {{"dtype", std::string{to_string(attrs.get<DType>("DstT"))}}});
    return add_step(std::move(step), outputs);
  }

  std::vector<int> add_flow(Op op, const std::vector<int>& inputs, int outputs) {
    return add_step({.inputs = inputs, .run = std::move(op), .source = GraphOp::Source::other}, outputs);
  }

  std::vector<int> add_step(Step step, int outputs) {
    step.label = label_;
    step.guards = guards_;
    for (int output = 0; output < outputs; ++output) step.outputs.push_back(next_slot_++);
    return list_.steps.emplace_back(std::move(step)).outputs;
  }

  Planning& planning_;
  const Function& function_;
  const Frames& frames_;
  int depth_;
  int nesting_ = 0;
  StepList list_;
  int next_slot_ = 0;
  /// The outputs of each node and of each frame's loop.
  std::unordered_map<int, std::vector<int>> slots_;
  std::unordered_map<int, std::vector<int>> loops_;
  /// Of the node that is being lowered.
  std::string label_;
  std::vector<int> guards_;
};

void check_function_ops(const Function& function, std::set<std::string>& unknown) {
  for (const Node& node : function.nodes) {
    const auto def = op_table().find(node.op);
    if (def == op_table().end()) {
      unknown.insert(node.op);
    } else if (const GraphOp::Arity arity = def->second.inputs;
               std::ssize(node.inputs) < arity.least || std::ssize(node.inputs) > arity.most) {
      throw invalid_argument("{} has {} inputs, expected {}{}", node_label(node), node.inputs.size(),
                             arity.least == arity.most               ? ""
                             : std::ssize(node.inputs) < arity.least ? "at least "
                                                                     : "at most ",
                             std::ssize(node.inputs) < arity.least ? arity.least : arity.most);
    }
  }
}

}  // namespace

void check_ops(const Graph& graph) {
  std::set<std::string> unknown;
  check_function_ops(graph.main, unknown);
  for (const Function& function : graph.library) check_function_ops(function, unknown);
  std::string list;
  for (const std::string& op : unknown) list += (list.empty() ? "" : ", ") + op;
  if (!unknown.empty()) throw unimplemented("the model uses ops that fragflow lacks: {}", list);
}

std::shared_ptr<Plan> plan_graph(const Graph& graph, const std::vector<Edge>& outputs, bool training) {
  Planning planning{graph, training};
  for (const Function& function : graph.library) planning.library[function.name] = &function;
  const Frames frames{graph.main};
  Lowering lowering{planning, graph.main, frames, 0};
  for (const int argument : graph.main.arguments) lowering.bind_argument({argument});
  return lowering.finish(outputs).plan;
}

}  // namespace fragflow
