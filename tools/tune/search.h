#pragma once

#include <functional>
#include <optional>

#include "programs/tuning_knobs.h"
#include "tools/tune/trials.h"

namespace fragflow::tools {

/// Tries a candidate against the best so far. It gives nothing if the two would run alike, or time is up.
using Judge =
    std::function<std::optional<Verdict>(const Tuning& best, const Tuning& candidate, const TuningKnob& knob)>;

/// Turns each knob in turn, and keeps what is right and clearly faster. A number moves on for as long as that holds.
/// `on_knob` hears the share of the knobs that is done.
Tuning search_tuning(Tuning start, const Judge& judge, const std::function<void(double)>& on_knob);

}  // namespace fragflow::tools
