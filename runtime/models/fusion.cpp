#include "runtime/models/fusion.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/shapes.h"

namespace fragflow {
namespace {

/// Bounds the length of a shader, and the work of planning a region.
constexpr std::size_t kMaxRegionSteps = 64;

using StepGroup = std::vector<const Step*>;
/// Whether a step may join a group, whose first member gives its result, or start one if the group is empty.
using AdmitsStep = std::function<bool(const StepGroup& group, const Step& step)>;

/// The slots that a group reads and does not fill, in order of first use.
std::vector<int> outside_inputs(const StepGroup& group) {
  std::vector<int> inputs;
  for (const Step* step : group) {
    for (const int slot : step->inputs) {
      const auto fills = [&](const Step* member) { return member->outputs[0] == slot; };
      if (std::none_of(group.begin(), group.end(), fills) && std::count(inputs.begin(), inputs.end(), slot) == 0) {
        inputs.push_back(slot);
      }
    }
  }
  return inputs;
}

Step merged_step(const StepGroup& group, const std::function<Op(const StepList&)>& make) {
  Step merged{.inputs = outside_inputs(group), .outputs = group.back()->outputs};
  StepList inner{.arguments = merged.inputs, .results = merged.outputs};
  for (const Step* member : group) {
    merged.guards.insert(merged.guards.end(), member->guards.begin(), member->guards.end());
    inner.steps.emplace_back(*member).guards.clear();
  }
  merged.run = make(inner);
  return merged;
}

/// Grows a group backwards from each elementwise step. A step joins once all its readers are elementwise members, so a
/// group has one result, computes nothing twice, and can run where its last member did.
StepList merge_groups(StepList list, const AdmitsStep& admits, const std::function<Op(const StepList&)>& make) {
  std::unordered_map<int, int> producer;
  std::unordered_map<int, int> readers;
  for (int index = 0; index < std::ssize(list.steps); ++index) {
    const Step& step = list.steps[index];
    if (!step.kernel.empty() || step.product) producer[step.outputs[0]] = index;
    for (const int slot : step.inputs) ++readers[slot];
    for (const int slot : step.guards) ++readers[slot];
  }
  for (const int slot : list.results) ++readers[slot];

  std::vector<bool> taken(list.steps.size());
  std::vector<Step> backwards;
  for (int root = static_cast<int>(list.steps.size()) - 1; root >= 0; --root) {
    if (taken[root]) continue;
    StepGroup group;
    std::unordered_map<int, int> readers_inside;
    std::set<int, std::greater<>> ready;
    if (!list.steps[root].kernel.empty()) ready.insert(root);
    while (!ready.empty() && group.size() < kMaxRegionSteps) {
      const int index = ready.extract(ready.begin()).value();
      const Step& step = list.steps[index];
      if (!admits(group, step)) continue;
      group.push_back(&step);
      taken[index] = true;
      if (step.product) continue;
      for (const int slot : step.inputs) {
        if (++readers_inside[slot] == readers[slot] && producer.contains(slot)) ready.insert(producer[slot]);
      }
    }
    std::reverse(group.begin(), group.end());
    backwards.push_back(group.size() > 1 ? merged_step(group, make) : std::move(list.steps[root]));
  }
  list.steps.assign(std::make_move_iterator(backwards.rbegin()), std::make_move_iterator(backwards.rend()));
  return list;
}

class FusedRegion {
 public:
  explicit FusedRegion(const StepList& list) : list_{list}, step_by_step_{list, false} {}

  Values operator()(Inputs& in) {
    const bool watched = std::any_of(in.values.begin(), in.values.end(), std::mem_fn(&Value::watched));
    return watched || !prepare_draws(in) ? step_by_step_.run(in) : draws_->run(in);
  }

 private:
  struct Known {
    Shape shape;
    bool on_host = false;

    bool operator==(const Known&) const = default;
  };

  /// False for inputs that do not fit together. The steps then say what is wrong with them.
  bool prepare_draws(const Inputs& in) {
    try {
      std::vector<Known> given = describe_inputs(in);
      if (!draws_ || given != planned_for_) {
        draws_.emplace(split_into_draws(given), false);
        planned_for_ = std::move(given);
      }
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      return false;
    }
  }

  /// The arguments, then the result of each product.
  std::vector<Known> describe_inputs(const Inputs& in) const {
    std::vector<Known> known;
    for (const Value& value : in.values) known.push_back({value.shape(), value.on_host()});
    for (const Step& step : list_.steps) {
      if (step.product) known.push_back({step.product->shape(inputs_of(step, list_.arguments, in))});
    }
    return known;
  }

  StepList split_into_draws(const std::vector<Known>& given) const {
    std::unordered_map<int, Known> known;
    auto next = given.begin();
    for (const int slot : list_.arguments) known[slot] = *next++;
    for (const Step& step : list_.steps) {
      Known result = step.product ? *next++ : Known{.on_host = true};
      for (const int slot : step.product ? std::vector<int>{} : step.inputs) {
        result = {broadcast_shapes(result.shape, known[slot].shape), result.on_host && known[slot].on_host};
      }
      known[step.outputs[0]] = result;
    }
    const auto admits = [&](const StepGroup& group, const Step& step) {
      const Known& own = known[step.outputs[0]];
      if (own.on_host) return false;
      if (group.empty()) return true;
      // A smaller value would be computed again for each element that it broadcasts to.
      if (own.shape != known[group[0]->outputs[0]].shape) return false;
      const auto is_product = [](const Step* member) { return member->product.has_value(); };
      if (step.product && std::any_of(group.begin(), group.end(), is_product)) return false;
      StepGroup grown = group;
      grown.push_back(&step);
      return outside_inputs(grown).size() <= Formula::kMaxOperands;
    };
    return merge_groups(list_, admits, fused_draw);
  }

  StepList list_;
  Plan step_by_step_;
  std::optional<Plan> draws_;
  std::vector<Known> planned_for_;
};

void fold_pads(StepList& list) {
  std::unordered_map<int, const Step*> pads;
  for (Step& step : list.steps) {
    if (step.op == "Pad" && step.guards.empty()) pads[step.outputs[0]] = &step;
    const bool convolves = step.op == "Conv2D" || step.op == "DepthwiseConv2dNative" || step.op == "Conv3D";
    if (!convolves || !pads.contains(step.inputs[0])) continue;
    const Step& pad = *pads[step.inputs[0]];
    step.inputs = {pad.inputs[0], step.inputs[1], pad.inputs[1]};
  }
}

/// The slots that follow from weights and shapes alone.
std::unordered_set<int> steady_slots(const StepList& list) {
  std::unordered_set<int> steady;
  for (const Step& step : list.steps) {
    const bool from_steady =
        std::all_of(step.inputs.begin(), step.inputs.end(), [&](int slot) { return steady.contains(slot); });
    if (step.source == GraphOp::Source::itself || (step.source == GraphOp::Source::inputs && from_steady)) {
      steady.insert(step.outputs.begin(), step.outputs.end());
    }
  }
  return steady;
}

}  // namespace

Inputs inputs_of(const Step& step, const std::vector<int>& arguments, const Inputs& call) {
  Inputs in{call.backend, call.context};
  for (const int slot : step.inputs) {
    in.values.push_back(call.values[std::find(arguments.begin(), arguments.end(), slot) - arguments.begin()]);
  }
  return in;
}

StepList fuse(StepList list) {
  fold_pads(list);
  // What is computed once stays out of what is computed at every run.
  const std::unordered_set<int> steady = steady_slots(list);
  const auto admits = [&](const StepGroup& group, const Step& step) {
    return group.empty() || steady.contains(step.outputs[0]) == steady.contains(group[0]->outputs[0]);
  };
  return merge_groups(std::move(list), admits, [](const StepList& region) -> Op { return FusedRegion{region}; });
}

}  // namespace fragflow
