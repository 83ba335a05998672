#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "base/errors.h"
#include "base/scoped_value.h"
#include "base/shapes.h"
#include "fragflow/autodiff.h"
#include "fragflow/testing.h"
#include "runtime/backend/tensors.h"
#include "runtime/tape/differences.h"

namespace fragflow {
namespace {

/// A change of some elements of an input, each by its own sign.
using Nudge = std::vector<std::pair<std::size_t, float>>;

/// The slope of the weighted output along a direction.
struct Slope {
  double claimed = 0;   ///< By the gradient.
  double measured = 0;  ///< By finite differences.
  double noise = 0;     ///< How far `measured` may be from the truth.
};

/// Holds the gradient for one input against finite differences.
class GradientProbe {
 public:
  /// `outputs_at` computes the function, with the input's values replaced.
  GradientProbe(std::function<std::vector<double>(const std::vector<float>&)> outputs_at,
                const std::vector<float>& weights, const Tensor& input, const Tensor& gradient,
                const GradientCheckOptions& options)
      : outputs_at_{std::move(outputs_at)},
        weights_{weights},
        shape_{input.shape()},
        values_{input.to_vector()},
        gradient_{gradient.to_vector()},
        options_{options} {}

  CheckResult check(std::mt19937& random) const {
    std::vector<Nudge> elements;
    for (const std::size_t at : pick_places(random)) elements.push_back({{at, 1}});
    const std::vector<Slope> slopes = measure_all(elements);
    const double scale = largest(slopes, &Slope::measured);
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      const auto at = static_cast<std::int64_t>(elements[i][0].first);
      if (!agrees(slopes[i], scale)) return failure(fmt::format("at {}", coordinates_of(at, shape_)), slopes[i]);
    }
    if (largest(slopes, &Slope::noise) <= options_.tolerance.rtol * scale) return {};

    // One element's effect is lost in rounding, as in a long mean. Moving all of them uphill adds their effects up.
    std::vector<Nudge> uphill(2);
    for (std::size_t at = 0; at < values_.size(); ++at) {
      uphill[0].emplace_back(at, gradient_[at] < 0 ? -1 : 1);
      uphill[1].emplace_back(at, gradient_[at] < 0 || (gradient_[at] == 0 && random() % 2 == 0) ? -1 : 1);
    }
    for (Slope slope : measure_all(uphill)) {
      slope.noise += largest(slopes, &Slope::noise);
      if (!std::isnan(slope.measured) && !agrees(slope, 0)) return failure("over all elements", slope);
    }
    return {};
  }

 private:
  static double largest(const std::vector<Slope>& slopes, double Slope::*part) {
    double most = 0;
    for (const Slope& slope : slopes) most = std::max(most, std::abs(slope.*part));
    return most;
  }

  static CheckResult failure(std::string_view where, const Slope& slope) {
    return {fmt::format("{}: the gradient is {:.7g}, but finite differences give {:.7g}", where, slope.claimed,
                        slope.measured)};
  }

  /// Random elements, after those where a lone fault is likeliest: the gradient's extremes, and the two ends.
  std::vector<std::size_t> pick_places(std::mt19937& random) const {
    if (values_.empty()) return {};
    const auto by_size = [](float a, float b) { return std::abs(a) < std::abs(b); };
    const auto is_nan = [](float value) { return std::isnan(value); };
    const auto first = gradient_.begin();
    const auto last = gradient_.end() - 1;
    std::vector<std::size_t> places;
    const auto add = [&](std::size_t at) {
      if (std::ssize(places) < options_.samples && std::ranges::count(places, at) == 0) places.push_back(at);
    };
    for (const auto suspect :
         {std::find_if(first, last, is_nan), std::ranges::max_element(gradient_), std::ranges::min_element(gradient_),
          std::ranges::min_element(gradient_, by_size), first}) {
      add(suspect - first);
    }
    std::vector<std::size_t> others(values_.size());
    std::iota(others.begin(), others.end(), 0);
    std::shuffle(others.begin(), others.end(), random);
    for (const std::size_t at : others) add(at);
    return places;
  }

  Slope measure(const Nudge& direction, float share_of_step) const {
    constexpr float kLeastRelativeStep = 0x1p-14F;  // A large value would swallow the step.
    constexpr double kRounding = 2 * std::numeric_limits<float>::epsilon();
    std::vector<float> ahead = values_;
    std::vector<float> behind = values_;
    Slope change;
    double distance = 0;
    for (const auto& [at, sign] : direction) {
      const float step = sign * share_of_step * std::max(options_.step, kLeastRelativeStep * std::abs(values_[at]));
      ahead[at] += step;
      behind[at] -= step;
      change.claimed += gradient_[at] * (double{ahead[at]} - behind[at]);
      distance += std::abs(double{ahead[at]} - behind[at]) / static_cast<double>(direction.size());
    }
    const std::vector<double> after = outputs_at_(ahead);
    const std::vector<double> before = outputs_at_(behind);
    double greatest = 0;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const double size = weights_[i] * std::max(std::abs(after[i]), std::abs(before[i]));
      if (std::isfinite(size)) greatest = std::max(greatest, size);
      if (after[i] == before[i]) continue;
      change.measured += weights_[i] * (after[i] - before[i]);
      change.noise += kRounding * size;
    }
    if (change.noise == 0) change.noise = kRounding * greatest;  // Any output may have rounded its change away.
    return {change.claimed / distance, change.measured / distance, change.noise / distance};
  }

  /// Where the outputs' rounding does not explain a difference, half the step shows the rest of the error: each slope's
  /// own, from curvature, and that of all, from rounding inside the function.
  std::vector<Slope> measure_all(const std::vector<Nudge>& directions) const {
    std::vector<Slope> slopes;
    for (const Nudge& direction : directions) slopes.push_back(measure(direction, 1));
    const double scale = largest(slopes, &Slope::measured);
    if (std::ranges::all_of(slopes, [&](const Slope& slope) { return agrees(slope, scale); })) return slopes;
    std::vector<double> drifts;
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      const double drift = std::abs(slopes[i].measured - measure(directions[i], 0.5F).measured);
      slopes[i].noise += 2 * drifts.emplace_back(std::isfinite(drift) ? drift : 0);
    }
    std::ranges::sort(drifts);
    for (Slope& slope : slopes) slope.noise += 2 * drifts[(drifts.size() - 1) / 2];
    return slopes;
  }

  /// `scale` is the size of the input's slopes.
  bool agrees(const Slope& slope, double scale) const {
    const auto [rtol, atol] = options_.tolerance;
    return std::isfinite(slope.measured) &&
           within_tolerance(slope.claimed, slope.measured, {rtol, atol * std::min(scale, 1.0) + slope.noise});
  }

  std::function<std::vector<double>(const std::vector<float>&)> outputs_at_;
  const std::vector<float>& weights_;
  Shape shape_;
  std::vector<float> values_;
  std::vector<float> gradient_;
  GradientCheckOptions options_;
};

}  // namespace

CheckResult check_gradients(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                            const GradientCheckOptions& options) {
  if (!(options.step > 0) || options.samples < 1) {
    throw invalid_argument("check_gradients: step is {} and samples {}, expected both above 0", options.step,
                           options.samples);
  }
  const auto is_float = [](const Tensor& input) { return input.dtype() == DType::float32; };
  if (std::none_of(inputs.begin(), inputs.end(), is_float)) {
    throw invalid_argument("check_gradients: no input is float32, expected at least one");
  }
  const Backend backend = inputs[0].backend();
  // Finite differences need every bit, in products too.
  const ScopedValue exact{running_op().width, Width::full};
  const Tensor y = function(inputs);
  if (!is_float(y)) throw invalid_argument("check_gradients: the function gives {}, expected float32", y.dtype());

  // Unequal weights make one number of the outputs, in which no two faults cancel.
  std::mt19937 random{1};
  std::vector<float> weights(y.elements());
  for (float& weight : weights) weight = 0.5F + static_cast<float>(random() % 1024) / 1024;
  const Tensors gradients =
      vjp([&](const Tensors& xs) { return Tensors{function(xs)}; }, inputs, {backend.tensor(y.shape(), weights)});

  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (!is_float(inputs[input])) continue;
    const auto outputs_at = [&](const std::vector<float>& values) {
      Tensors moved = inputs;
      moved[input] = backend.tensor(inputs[input].shape(), values);
      std::vector<double> outputs = read_as_doubles(function(moved));
      if (outputs.size() != weights.size())
        throw invalid_argument("check_gradients: the output's shape changes with the input");
      return outputs;
    };
    const GradientProbe probe{outputs_at, weights, inputs[input], gradients[input], options};
    if (const CheckResult result = probe.check(random); !result)
      return {fmt::format("input {} {}", input, result.failure)};
  }
  return {};
}

}  // namespace fragflow
