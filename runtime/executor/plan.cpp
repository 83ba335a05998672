#include "runtime/executor/plan.h"

#include "runtime/executor/flows.h"
#include "runtime/executor/steps.h"

namespace fragflow {

Plan::Plan(Graph graph, Backend backend, int deferrals)
    : graph_{std::move(graph)}, backend_{std::move(backend)}, deferrals_{deferrals} {
  for (const Node& node : graph_.nodes) {
    first_slots_.push_back(first_slots_.back() + static_cast<int>(node.types.size()));
    entries_.push_back(node.bodies.empty() ? Entry{&node, make_step(node, backend_)}
                                           : Entry{&node, {}, make_flow(node, backend_, deferrals_)});
  }
  // Going backwards, the first sight of a slot is its last use.
  std::vector<bool> is_seen(first_slots_.back());
  for (const Edge& result : graph_.results) {
    if (result) is_seen[slot_of(result)] = true;
  }
  for (int index = static_cast<int>(entries_.size()) - 1; index >= 0; --index) {
    const auto see = [&](int slot) {
      if (!is_seen[slot]) entries_[index].last_uses.push_back(slot);
      is_seen[slot] = true;
    };
    for (int slot = first_slots_[index]; slot < first_slots_[index + 1]; ++slot) see(slot);
    for (const Edge& edge : entries_[index].node->inputs) {
      if (edge) see(slot_of(edge));
    }
  }
}

void Plan::forget() {
  for (Entry& entry : entries_) {
    if (entry.flow) entry.flow = make_flow(*entry.node, backend_, deferrals_);
  }
}

}  // namespace fragflow
