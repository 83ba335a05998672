#include "runtime/models/plan.h"

#include <algorithm>
#include <unordered_map>

#include "base/scoped_value.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

std::int64_t total_elements(const Values& values) {
  std::int64_t total = 0;
  for (const Value& value : values) total += value.shape().elements();
  return total;
}

/// Keeping a large tensor that was made from little, such as zeros the size of a batch, costs more than it saves.
bool is_worth_keeping(const Values& inputs, const Values& outputs) {
  constexpr std::int64_t kAlwaysKept = 1 << 16;
  return total_elements(outputs) <= std::max(kAlwaysKept, 2 * total_elements(inputs));
}

}  // namespace

Plan::Plan(StepList list, bool remembers) : remembers_{remembers} {
  // Going backwards, the first sight of a slot is its last use. Slots get dense numbers on the way.
  std::unordered_map<int, int> numbers;
  const auto use = [&](std::vector<int>& slots, std::vector<int>& first_seen) {
    for (int& slot : slots) {
      const auto [found, is_new] = numbers.try_emplace(slot, static_cast<int>(numbers.size()));
      slot = found->second;
      if (is_new) first_seen.push_back(slot);
    }
  };
  const auto fill = [&](std::vector<int>& slots) {
    for (int& slot : slots) slot = numbers.contains(slot) ? numbers[slot] : kUnused;
    return std::any_of(slots.begin(), slots.end(), [](int slot) { return slot != kUnused; });
  };
  std::vector<int> never_freed;
  use(list.results, never_freed);
  for (auto step = list.steps.rbegin(); step != list.steps.rend(); ++step) {
    if (!fill(step->outputs)) continue;
    Entry& entry = entries_.emplace_back(Entry{std::move(*step)});
    use(entry.step.inputs, entry.last_uses);
    use(entry.step.guards, entry.last_uses);
  }
  std::reverse(entries_.begin(), entries_.end());
  fill(list.arguments);
  arguments_ = std::move(list.arguments);
  results_ = std::move(list.results);
  slots_ = numbers.size();
}

Values Plan::run(Inputs& call) {
  if (call.values.size() != arguments_.size()) {
    throw invalid_argument("the function takes {} arguments, but got {}", arguments_.size(), call.values.size());
  }
  Values slots(slots_);
  const auto store = [&](const std::vector<int>& where, Values values) {
    for (std::size_t i = 0; i < where.size(); ++i) {
      if (where[i] != kUnused) slots[where[i]] = std::move(values[i]);
    }
  };
  const auto all_alive = [&](const std::vector<int>& some) {
    return std::all_of(some.begin(), some.end(), [&](int slot) { return slots[slot].alive(); });
  };
  store(arguments_, std::move(call.values));
  for (Entry& entry : entries_) {
    const Step& step = entry.step;
    const bool alive = step.op == "Merge" || (all_alive(step.inputs) && all_alive(step.guards));
    Inputs in{call.backend, call.context};
    in.values.reserve(step.inputs.size());
    for (const int slot : step.inputs) in.values.push_back(slots[slot]);
    for (const int slot : entry.last_uses) slots[slot] = {};
    if (!alive) continue;
    try {
      Values outputs = run_or_recall(entry, in);
      if (outputs.size() < step.outputs.size()) {
        throw invalid_argument("gave {} outputs, expected {}", outputs.size(), step.outputs.size());
      }
      store(step.outputs, std::move(outputs));
    } catch (const Error& error) {
      if (step.label.empty()) throw;
      throw within(step.label, error);
    }
  }
  Values results;
  for (const int slot : results_) results.push_back(slots[slot]);
  return results;
}

Values Plan::run_or_recall(Entry& entry, Inputs& in) const {
  if (!remembers_ || entry.step.source != GraphOp::Source::inputs) return entry.step.run(in);
  const auto has_serial = [](const Value& value, std::uint64_t serial) { return value.serial() == serial; };
  if (!entry.kept.empty() && std::equal(in.values.begin(), in.values.end(), entry.kept_for.begin(), has_serial)) {
    return entry.kept;
  }
  entry.kept.clear();
  if (std::any_of(in.values.begin(), in.values.end(), [](const Value& value) { return value.serial() == 0; })) {
    return entry.step.run(in);
  }
  const Values inputs = in.values;
  const ScopedValue exact{running_op().width, Width::full};
  Values outputs = entry.step.run(in);
  if (!is_worth_keeping(inputs, outputs)) return outputs;
  entry.kept_for.clear();
  for (const Value& input : inputs) entry.kept_for.push_back(input.serial());
  for (const Value& output : outputs) entry.kept.push_back(output.numbered());
  return outputs;
}

}  // namespace fragflow
