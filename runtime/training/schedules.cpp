#include <algorithm>
#include <cmath>
#include <numbers>

#include "fragflow/optimizers.h"
#include "runtime/core/expect.h"

namespace fragflow {
namespace {

/// How much of `steps` has passed, from 0 to 1.
double schedule_progress(std::int64_t step, std::int64_t steps) {
  return static_cast<double>(std::min(step, steps)) / static_cast<double>(steps);
}

}  // namespace

LearningRate exponential_decay(double initial, std::int64_t steps, double decay) {
  expect_at_least("exponential_decay: steps", steps, 1);
  return [=](std::int64_t step) {
    return initial * std::pow(decay, static_cast<double>(step) / static_cast<double>(steps));
  };
}

LearningRate cosine_decay(double initial, std::int64_t steps, double last) {
  expect_at_least("cosine_decay: steps", steps, 1);
  return [=](std::int64_t step) {
    return std::lerp(last, initial, (1 + std::cos(std::numbers::pi * schedule_progress(step, steps))) / 2);
  };
}

LearningRate polynomial_decay(double initial, std::int64_t steps, double last, double power) {
  expect_at_least("polynomial_decay: steps", steps, 1);
  return
      [=](std::int64_t step) { return std::lerp(last, initial, std::pow(1 - schedule_progress(step, steps), power)); };
}

LearningRate piecewise_constant(std::vector<std::int64_t> boundaries, std::vector<double> rates) {
  if (rates.size() != boundaries.size() + 1) {
    throw invalid_argument("piecewise_constant: there are {} rates, expected {} for {} boundaries", rates.size(),
                           boundaries.size() + 1, boundaries.size());
  }
  if (const auto fall = std::is_sorted_until(boundaries.begin(), boundaries.end()); fall != boundaries.end()) {
    throw invalid_argument("piecewise_constant: boundary {} follows {}, expected them to rise", *fall, *(fall - 1));
  }
  return [boundaries = std::move(boundaries), rates = std::move(rates)](std::int64_t step) {
    return rates[std::lower_bound(boundaries.begin(), boundaries.end(), step) - boundaries.begin()];
  };
}

LearningRate warmup(std::int64_t steps, LearningRate schedule) {
  expect_at_least("warmup: steps", steps, 0);
  return [steps, schedule = std::move(schedule)](std::int64_t step) {
    return step < steps ? schedule(0) * schedule_progress(step + 1, steps) : schedule(step - steps);
  };
}

}  // namespace fragflow
