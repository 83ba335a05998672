#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "programs/tuning.h"

namespace fragflow {

/// Which programs a knob makes faster or slower.
enum class Bearing { none, products, windows, light, all };

/// A field of `Tuning` that can be measured: any of its values is safe to try on any device.
struct TuningKnob {
  std::string_view name;
  Bearing bearing;
  std::vector<int> values;
  /// If not empty, the name of each value from 0 up.
  std::vector<std::string_view> labels;
  std::function<int(const Tuning&)> get;
  std::function<void(Tuning&, int)> set;

  std::string label_of(int value) const { return labels.empty() ? std::to_string(value) : std::string{labels[value]}; }
  std::string label_in(const Tuning& tuning) const { return label_of(get(tuning)); }
};

/// In the order in which to measure them: those that matter most come first.
const std::vector<TuningKnob>& tuning_knobs();

}  // namespace fragflow
