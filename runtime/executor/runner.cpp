#include "runtime/executor/runner.h"

#include <algorithm>
#include <unordered_set>

#include "base/scoped_value.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/backend/rehearsal.h"
#include "runtime/executor/cursor.h"
#include "runtime/graph/tracer.h"

namespace fragflow {
namespace {

/// Each deferral plans the rest of the graph again, so a long chain of ops that need values ends unfused.
constexpr int kMaxDeferrals = 16;

}  // namespace

ArgumentKind kind_of(const Tensor& argument) {
  if (!argument.defined() || is_object(argument)) return {.is_absent = !argument.defined()};
  return {.type = type_of(argument), .is_on_host = is_small_host_value(argument), .is_watched = is_watched(argument)};
}

Graph simplify(const Graph& source, const PlanKey& key, const std::optional<Backend>& backend, bool defers) {
  std::unordered_set<VariableId> watched;
  for (const Variable& variable : key.watched) watched.insert(id_of(variable));

  Graph graph = specialize(source, key.arguments, backend);
  prune(graph);
  if (defers) defer_untyped(graph);
  graph = move_channels_last(graph, backend);
  prune(graph);
  fold_padding(graph);
  prune(graph);
  mark_values(graph, key.arguments, [&](const Variable& variable) { return watched.contains(id_of(variable)); });
  recognize_patterns(graph);
  merge_layer_norm(graph);
  prune(graph);
  assign_widths(graph);
  return graph;
}

Graph schedule(Graph graph, bool keeps_logits) {
  fuse(graph, keeps_logits);
  prune(graph);
  hoist_steady(graph);
  prune(graph);
  return graph;
}

Graph optimize(const Graph& source, const PlanKey& key, const std::optional<Backend>& backend, bool defers) {
  return schedule(simplify(source, key, backend, defers), key.keeps_logits);
}

std::shared_ptr<Plan> rehearsed_plan(Graph graph, const Backend& backend, int deferrals, const Tensors& arguments,
                                     RunContext context) {
  auto plan = std::make_shared<Plan>(std::move(graph), backend, deferrals);
  rehearse(Engine::of(backend), [&] { Cursor{plan, arguments}.finish(context); });
  return plan;
}

Runner::Runner(std::shared_ptr<const Graph> graph, Backend backend, int deferrals)
    : graph_{std::move(graph)}, backend_{std::move(backend)}, deferrals_{deferrals} {}

Graph Runner::optimized_for(const PlanKey& key) const {
  // A spread run cannot resume planning, so whatever a composite draws or reads meanwhile bypasses its queue.
  const ScopedValue unqueued{Engine::of(backend_).queue, nullptr};
  return optimize(*graph_, key, backend_, deferrals_ < kMaxDeferrals);
}

std::shared_ptr<Plan> Runner::plan_for(const Tensors& arguments, const RunContext& context) {
  PlanKey key{.keeps_logits = context.keeps_logits};
  for (const Tensor& argument : arguments) key.arguments.push_back(kind_of(argument));
  if (!Engine::of(backend_).tapes.empty()) {
    // Those of bodies count, as `specialize` may bring them into this plan.
    for (const Variable& variable : variables_read(*graph_)) {
      if (is_watched(variable)) key.watched.push_back(variable);
    }
  }
  const auto found = std::ranges::find(plans_, key, &Planned::key);
  if (found == plans_.end() || found != plans_.begin()) {
    // Only the latest plan keeps what it derived from weights, which may be as large as they are.
    if (!plans_.empty()) plans_.front().plan->forget();
    if (found == plans_.end()) {
      plans_.push_front({key, rehearsed_plan(optimized_for(key), backend_, deferrals_, arguments, context)});
    } else {
      plans_.splice(plans_.begin(), plans_, found);
    }
    if (plans_.size() > kMaxPlans) plans_.pop_back();
  }
  return plans_.front().plan;
}

Tensors Runner::run(Tensors arguments, RunContext& context) {
  std::shared_ptr<Plan> plan = plan_for(arguments, context);
  return Cursor{std::move(plan), std::move(arguments)}.finish(context);
}

Tensors run_fused(const std::function<Tensors(Tensors)>& function, const Tensors& inputs) {
  if (tracing().recorder != nullptr) return function(inputs);
  Graph graph;
  Edges edges;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    edges.push_back(graph.add({.op = &kArgument, .types = {std::nullopt}}));
    graph.arguments.push_back(edges.back().node);
  }
  graph.results = {graph.add(composite_node({"", function}, edges, 1))};
  RunContext context;
  return Runner{std::make_shared<const Graph>(std::move(graph)), inputs.at(0).backend()}.run(inputs, context);
}

}  // namespace fragflow
