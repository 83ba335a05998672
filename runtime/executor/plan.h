#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/graph/graph_ops.h"

namespace fragflow {

class Plan;

/// A node that is ready to run. It owns its inputs, so that a value dies at its last use.
using Step = std::function<Tensors(Tensors inputs, RunContext& context)>;

/// What a `ControlFlow` asks for.
struct Turn {
  /// The plan to run on the values. If it is null, they are the node's outputs.
  std::shared_ptr<Plan> body;
  Tensors values;
};

/// A node that runs other graphs, which it leaves to its caller, so that a run can stop within them. A copy of it is
/// called with the node's inputs, and then with the results of each body that it asks for. A call that draws or reads
/// back changes nothing until that has succeeded.
using ControlFlow = std::function<Turn(Tensors values, RunContext& context)>;

/// The nodes of a graph that the passes have finished, each with its code and the values that die there.
class Plan {
 public:
  /// `deferrals` counts the `kCall`s of `defer_untyped` that it lies within.
  Plan(Graph graph, Backend backend, int deferrals);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Frees what it keeps from run to run.
  void forget();

 private:
  friend class Cursor;

  struct Entry {
    const Node* node;
    /// A node with bodies has a flow, an argument has neither, and any other node has a step.
    Step step{};
    ControlFlow flow{};
    /// The slots that no later step reads.
    std::vector<int> last_uses{};
  };

  int slot_of(const Edge& edge) const { return first_slots_[edge.node] + edge.output; }

  Graph graph_;
  Backend backend_;
  int deferrals_;
  /// Each output has a slot. The last entry is their number.
  std::vector<int> first_slots_{0};
  std::vector<Entry> entries_;
};

}  // namespace fragflow
