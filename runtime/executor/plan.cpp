#include "runtime/executor/plan.h"

#include <algorithm>

#include "base/scoped_value.h"
#include "runtime/backend/engine.h"
#include "runtime/executor/steps.h"

namespace fragflow {

Plan::Plan(Graph graph, const Backend& backend, int deferrals)
    : graph_{std::move(graph)}, backend_{backend}, deferrals_{deferrals} {
  for (const Node& node : graph_.nodes) {
    first_slots_.push_back(first_slots_.back() + static_cast<int>(node.types.size()));
    entries_.push_back({&node, make_step(node, backend_, deferrals_)});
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

Tensors Plan::run(Tensors arguments, RunContext& context) {
  Tensors slots(first_slots_.back());
  const auto values_at = [&](const Edges& edges) {
    Tensors values;
    values.reserve(edges.size());
    for (const Edge& edge : edges) values.push_back(edge ? slots[slot_of(edge)] : Tensor{});
    return values;
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) slots[first_slots_[graph_.arguments[i]]] = std::move(arguments[i]);
  std::string_view& label = Engine::of(backend_).draw_label;
  const ScopedValue outer_label{label, label};
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const auto& [node, step, last_uses] = entries_[index];
    const auto release = [&slots, &dying = last_uses] {
      for (const int slot : dying) slots[slot] = {};
    };
    if (step) {
      Tensors inputs = values_at(node->inputs);
      release();
      if (node->origin) label = node->origin->name;
      Tensors outputs = within_node(*node, [&, &step = step, wanted = node->types.size()] {
        Tensors given = step(std::move(inputs), context);
        if (given.size() < wanted) throw invalid_argument("gave {} outputs, expected {}", given.size(), wanted);
        return given;
      });
      std::move(outputs.begin(), outputs.begin() + std::ssize(node->types), slots.begin() + first_slots_[index]);
    }
    release();
  }
  return values_at(graph_.results);
}

void Plan::forget() {
  for (Entry& entry : entries_) {
    if (!entry.node->bodies.empty()) entry.step = make_step(*entry.node, backend_, deferrals_);
  }
}

}  // namespace fragflow
