#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/graph/graph_ops.h"

namespace fragflow {

/// A node that is ready to run. It owns its inputs, so that a value dies at its last use.
using Step = std::function<Tensors(Tensors inputs, RunContext& context)>;

/// Runs the nodes of a graph that the passes have finished, and frees each value after its last use.
class Plan {
 public:
  /// `deferrals` counts the `kCall`s of `defer_untyped` that it lies within.
  Plan(Graph graph, const Backend& backend, int deferrals);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  Tensors run(Tensors arguments, RunContext& context);
  /// Frees what it keeps from run to run.
  void forget();

 private:
  struct Entry {
    const Node* node;
    Step step;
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
