#include "tools/tune/search.h"

#include <algorithm>

namespace fragflow::tools {
namespace {

/// A smaller gain may be noise.
constexpr double kLeastSpeedUp = 1.04;

void turn_knob(Tuning& best, const TuningKnob& knob, const Judge& judge) {
  const std::vector<int>& values = knob.values;
  const std::ptrdiff_t start = std::ranges::find(values, knob.get(best)) - values.begin();
  const bool is_number = knob.labels.empty();
  for (const int step : {1, -1}) {
    for (std::ptrdiff_t at = start + step; at >= 0 && at < std::ssize(values); at += step) {
      Tuning candidate = best;
      knob.set(candidate, values[at]);
      const std::optional<Verdict> verdict = judge(best, candidate, knob);
      if (verdict && verdict->fault.empty() && verdict->speed_up >= kLeastSpeedUp) {
        best = candidate;
      } else if (verdict && is_number) {
        break;
      }
    }
    if (is_number && knob.get(best) != values[start]) return;
  }
}

}  // namespace

Tuning search_tuning(Tuning start, const Judge& judge, const std::function<void(double)>& on_knob) {
  const std::vector<TuningKnob>& knobs = tuning_knobs();
  for (std::size_t i = 0; i < knobs.size(); ++i) {
    if (knobs[i].bearing != Bearing::none) turn_knob(start, knobs[i], judge);
    on_knob(static_cast<double>(i + 1) / static_cast<double>(knobs.size()));
  }
  return start;
}

}  // namespace fragflow::tools
