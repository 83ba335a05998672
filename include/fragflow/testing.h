/// @file
/// Comparing tensors, and checking gradients against finite differences.

#pragma once

#include <functional>
#include <string>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Two floats are close if `|actual - expected| <= atol + rtol * |expected|`.
struct Tolerance {
  double rtol = 1e-4;  ///< Relative to the expected value.
  double atol = 1e-5;  ///< Absolute.
};

/// The outcome of a check: true if it passed.
struct CheckResult {
  std::string failure;  ///< Where the values differed, and by how much. Empty if the check passed.

  /// Whether the check passed.
  explicit operator bool() const noexcept { return failure.empty(); }
};

/// Compares shapes, dtypes and values. Integers must be equal, and NaN matches NaN.
CheckResult all_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

/// Options of `check_gradients`.
struct GradientCheckOptions {
  float step = 1e-2F;  ///< How far an input moves each way. Keep inputs further than this from any kink.
  /// How far the two may differ, beside the differences' own noise. `atol` shrinks with a gradient that stays below 1.
  Tolerance tolerance = {.rtol = 1e-2, .atol = 1e-3};
  int samples = 24;  ///< The most elements to try in each input.
};

/// Compares the gradient of `function`, for each float input, with central finite differences. Where one element
/// moves the result by less than float32 can show, it also moves all of them together.
CheckResult check_gradients(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                            const GradientCheckOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
