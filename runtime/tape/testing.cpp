#include "fragflow/testing.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/errors.h"
#include "fragflow/autodiff.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

bool holds_exact_values(const Tensor& tensor) {
  return tensor.dtype() == DType::int32 || tensor.dtype() == DType::boolean;
}

std::vector<double> read_as_doubles(const Tensor& tensor) {
  if (holds_exact_values(tensor)) {
    const std::vector<std::int32_t> values = tensor.to_vector<std::int32_t>();
    return {values.begin(), values.end()};
  }
  const std::vector<float> values = reinterpret(tensor, DType::float32).to_vector();
  return {values.begin(), values.end()};
}

bool within_tolerance(double actual, double expected, const Tolerance& tolerance) {
  if (!std::isfinite(expected)) return actual == expected || (std::isnan(actual) && std::isnan(expected));
  return std::abs(actual - expected) <= tolerance.atol + tolerance.rtol * std::abs(expected);
}

}  // namespace

CheckResult all_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) {
    return {fmt::format("got {}{}, expected {}{}", actual.dtype(), actual.shape(), expected.dtype(), expected.shape())};
  }
  const Tolerance allowed = holds_exact_values(actual) ? Tolerance{0, 0} : tolerance;
  const std::vector<double> got = read_as_doubles(actual);
  const std::vector<double> wanted = read_as_doubles(expected);
  std::size_t differing = 0;
  std::size_t first = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!within_tolerance(got[i], wanted[i], allowed) && differing++ == 0) first = i;
  }
  if (differing == 0) return {};
  return {fmt::format("{} of {} values differ; at {} got {:.10g}, expected {:.10g}", differing, got.size(), first,
                      got[first], wanted[first])};
}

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
  const FullPrecision precise{backend};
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
    const std::vector<float> values = inputs[input].to_vector();
    const std::vector<float> gradient = gradients[input].to_vector();
    const auto weighted_output = [&](std::size_t at, float moved_value) {
      std::vector<float> moved_values = values;
      moved_values[at] = moved_value;
      Tensors moved = inputs;
      moved[input] = backend.tensor(inputs[input].shape(), moved_values);
      const std::vector<double> outputs = read_as_doubles(function(moved));
      if (outputs.size() != weights.size())
        throw invalid_argument("check_gradients: the output's shape changes with the input");
      return std::inner_product(outputs.begin(), outputs.end(), weights.begin(), 0.0);
    };
    std::vector<std::size_t> places(values.size());
    std::iota(places.begin(), places.end(), 0);
    std::shuffle(places.begin(), places.end(), random);
    places.resize(std::min<std::size_t>(places.size(), options.samples));
    for (const std::size_t at : places) {
      const float above = values[at] + options.step;
      const float below = values[at] - options.step;
      const double slope = (weighted_output(at, above) - weighted_output(at, below)) / (above - below);
      if (std::isnan(slope) || !within_tolerance(gradient[at], slope, options.tolerance)) {
        return {fmt::format("input {} at {}: the gradient is {}, but finite differences give {:.7g}", input, at,
                            gradient[at], slope)};
      }
    }
  }
  return {};
}

}  // namespace fragflow
