#include "runtime/formats/tfjs/frames.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace fragflow {
namespace {

/// The nodes that must run before this one. What comes round a loop is not among them.
std::vector<int> earlier_nodes(const FunctionDef& function, const NodeDef& node) {
  std::vector<int> earlier = node.controls;
  for (const Edge& edge : node.inputs) {
    if (node.op != "Merge" || function.nodes[edge.node].op != "NextIteration") earlier.push_back(edge.node);
  }
  return earlier;
}

void refuse_cycles(const FunctionDef& function) {
  enum class State { unseen, open, done };
  std::vector<State> states(function.nodes.size());
  std::vector<int> stack;
  for (int start = 0; start < std::ssize(function.nodes); ++start) {
    stack.push_back(start);
    while (!stack.empty()) {
      const int index = stack.back();
      if (states[index] != State::unseen) {
        states[index] = State::done;
        stack.pop_back();
        continue;
      }
      states[index] = State::open;
      for (const int earlier : earlier_nodes(function, function.nodes[index])) {
        if (states[earlier] == State::open) {
          throw invalid_argument("node {} is on a cycle that is no loop", function.nodes[earlier].name);
        }
        if (states[earlier] == State::unseen) stack.push_back(earlier);
      }
    }
  }
}

/// Where an edge comes from, behind any Identity nodes. Each chain of those is walked once.
class EdgeOrigins {
 public:
  explicit EdgeOrigins(const FunctionDef& function) : nodes_{function.nodes} {}

  Edge operator()(Edge edge) {
    std::vector<int> passed;
    while (nodes_[edge.node].op == "Identity") {
      passed.push_back(edge.node);
      edge = known_.contains(edge.node) ? known_[edge.node] : nodes_[edge.node].inputs[0];
    }
    for (const int node : passed) known_[node] = edge;
    return edge;
  }

 private:
  const std::vector<NodeDef>& nodes_;
  std::unordered_map<int, Edge> known_;
};

}  // namespace

std::vector<int> Frame::enters() const {
  std::vector<int> all;
  for (const Carried& variable : variables) all.push_back(variable.enter);
  all.insert(all.end(), constants.begin(), constants.end());
  return all;
}

Frames::Frames(const FunctionDef& function) {
  refuse_cycles(function);
  const std::vector<NodeDef>& nodes = function.nodes;
  const auto each = [&](std::string_view op, const std::function<void(int, const NodeDef&)>& visit) {
    for (int index = 0; index < std::ssize(nodes); ++index) {
      if (nodes[index].op == op) visit(index, nodes[index]);
    }
  };
  std::map<std::string, int> by_name;
  const auto frame_of = [&](const NodeDef& enter) {
    const auto name = enter.attrs.get<std::string>("frame_name", "");
    if (by_name.try_emplace(name, static_cast<int>(frames.size())).second) frames.push_back({.name = name});
    return by_name[name];
  };
  EdgeOrigins origin{function};
  std::unordered_map<int, Place> merges;
  std::unordered_map<int, Place> switches;
  std::unordered_set<int> carried_enters;

  each("Merge", [&](int index, const NodeDef& merge) {
    const auto back = std::find_if(merge.inputs.begin(), merge.inputs.end(),
                                   [&](const Edge& edge) { return nodes[edge.node].op == "NextIteration"; });
    if (back == merge.inputs.end()) return;
    const int enter = origin(back == merge.inputs.begin() ? merge.inputs.back() : merge.inputs.front()).node;
    if (merge.inputs.size() != 2 || nodes[enter].op != "Enter") {
      throw invalid_argument("node {} is on a cycle that is no loop: it has no Enter", merge.name);
    }
    const int frame = frame_of(nodes[enter]);
    merges[index] = {frame, static_cast<int>(frames[frame].variables.size())};
    frames[frame].variables.push_back({enter, index, *back});
    carried_enters.insert(enter);
  });
  each("Enter", [&](int index, const NodeDef& enter) {
    const int frame = frame_of(enter);
    if (!carried_enters.contains(index)) frames[frame].constants.push_back(index);
  });
  each("Switch", [&](int index, const NodeDef& node) {
    const auto merge = merges.find(origin(node.inputs[0]).node);
    const Edge condition = origin(node.inputs[1]);
    if (merge == merges.end() || nodes[condition.node].op != "LoopCond") {
      has_branches = true;
      return;
    }
    const Place place = switches[index] = merge->second;
    frames[place.frame].condition = condition;
    frames[place.frame].variables[place.variable].switches.push_back(index);
  });
  each("Exit", [&](int index, const NodeDef& exit) {
    const Edge from = origin(exit.inputs[0]);
    if (from.output != 0 || !switches.contains(from.node)) {
      throw invalid_argument("node {} is an Exit, but does not follow the Switch of a loop", exit.name);
    }
    exits[index] = switches[from.node];
  });
}

}  // namespace fragflow
