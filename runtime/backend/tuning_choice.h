#pragma once

#include <string>

#include "gl/context.h"
#include "programs/tuning.h"

namespace fragflow {

struct ChosenTuning {
  Tuning tuning;
  /// Where it comes from, in words.
  std::string source;
};

/// The row that the options name, or else what `fragflow tune` has stored, or else the device's row. It is fitted.
ChosenTuning choose_tuning(const BackendOptions& options, const gl::Capabilities& capabilities);

/// A tuning without what the device cannot do, and with `stage` for every kind unless that is `automatic`.
Tuning fitted_tuning(Tuning tuning, const gl::Capabilities& capabilities, Stage stage);

}  // namespace fragflow
