#include "runtime/executor/cursor.h"

#include <algorithm>

#include "base/scoped_value.h"
#include "runtime/backend/engine.h"

namespace fragflow {

Cursor::Cursor(std::shared_ptr<Plan> plan, Tensors arguments)
    : plan_{std::move(plan)}, slots_(plan_->first_slots_.back()), label_{Engine::of(plan_->backend_).draw_label} {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    slots_[plan_->slot_of({plan_->graph_.arguments[i]})] = std::move(arguments[i]);
  }
}

Tensors Cursor::values_at(const Edges& edges) const {
  Tensors values;
  values.reserve(edges.size());
  for (const Edge& edge : edges) values.push_back(edge ? slots_[plan_->slot_of(edge)] : Tensor{});
  return values;
}

void Cursor::release_dying() {
  for (const int slot : plan_->entries_[next_].last_uses) slots_[slot] = {};
}

std::optional<Tensors> Cursor::step_in_node(RunContext& context, bool can_repeat) {
  if (body_ && !body_->is_at_end()) {
    body_->step(context, can_repeat);
    return {};
  }
  const Plan::Entry& entry = plan_->entries_[next_];
  Tensors values = body_ ? body_->results() : values_at(entry.node->inputs);
  if (!can_repeat) release_dying();
  if (entry.step) return entry.step(std::move(values), context);
  if (!body_) flow_ = entry.flow;
  Turn turn = flow_(std::move(values), context);
  release_dying();
  if (turn.body) {
    body_ = std::make_unique<Cursor>(std::move(turn.body), std::move(turn.values));
    return {};
  }
  body_ = nullptr;
  flow_ = nullptr;
  return std::move(turn.values);
}

void Cursor::step(RunContext& context, bool can_repeat) {
  const Node& node = *plan_->entries_[next_].node;
  if (!node.is(kArgument)) {
    if (node.origin) label_ = node.origin->name;
    const ScopedValue labelled{Engine::of(plan_->backend_).draw_label, label_};
    std::optional<Tensors> outputs = within_node(node, [&] {
      std::optional<Tensors> given = step_in_node(context, can_repeat);
      if (given && given->size() < node.types.size()) {
        throw invalid_argument("gave {} outputs, expected {}", given->size(), node.types.size());
      }
      return given;
    });
    if (!outputs) return;
    std::move(outputs->begin(), outputs->begin() + std::ssize(node.types), slots_.begin() + plan_->first_slots_[next_]);
  }
  release_dying();
  ++next_;
}

Tensors Cursor::finish(RunContext& context) {
  while (!is_at_end()) step(context, false);
  return results();
}

}  // namespace fragflow
