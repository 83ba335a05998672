#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "runtime/executor/plan.h"
#include "runtime/graph/passes/passes.h"

namespace fragflow {

/// The most plans that are kept for one graph.
inline constexpr std::size_t kMaxPlans = 8;

ArgumentKind kind_of(const Tensor& argument);

/// All that a plan is made for.
struct PlanKey {
  std::vector<ArgumentKind> arguments{};
  /// The variables that a tape watches.
  std::vector<Variable> watched{};
  bool keeps_logits = false;

  bool operator==(const PlanKey&) const = default;
};

/// Runs all passes after `choose_mode`. Without `defers`, what follows a node without a type runs op by op.
Graph optimize(const Graph& source, const PlanKey& key, const std::optional<Backend>& backend, bool defers = true);
/// The first half of `optimize`. The result has no fused ops, so it can be differentiated, and its values are marked.
Graph simplify(const Graph& source, const PlanKey& key, const std::optional<Backend>& backend, bool defers);
/// The second half: `fuse` and `hoist_steady`.
Graph schedule(Graph graph, bool keeps_logits);

/// A plan for a finished graph, whose shaders have begun to compile.
std::shared_ptr<Plan> rehearsed_plan(Graph graph, const Backend& backend, int deferrals, const Tensors& arguments,
                                     RunContext context);

/// Runs a graph, with a plan for each of the last few kinds of arguments that it met. It needs a scope.
class Runner {
 public:
  Runner(std::shared_ptr<const Graph> graph, Backend backend, int deferrals = 0);

  std::shared_ptr<Plan> plan_for(const Tensors& arguments, const RunContext& context);
  Tensors run(Tensors arguments, RunContext& context);
  const Graph& graph() const { return *graph_; }

 private:
  struct Planned {
    PlanKey key;
    std::shared_ptr<Plan> plan;
  };

  Graph optimized_for(const PlanKey& key) const;

  std::shared_ptr<const Graph> graph_;
  Backend backend_;
  int deferrals_;
  /// The latest first.
  std::list<Planned> plans_;
};

/// Runs a function of public ops as a graph, so that it fuses.
Tensors run_fused(const std::function<Tensors(Tensors)>& function, const Tensors& inputs);

}  // namespace fragflow
