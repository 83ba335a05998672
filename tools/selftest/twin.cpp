#include "tools/selftest/twin.h"

#include <algorithm>
#include <random>

#include "base/errors.h"
#include "fragflow/autodiff.h"

namespace fragflow::twin {
namespace {

constexpr double kFullTolerance = 1e-4;
constexpr double kHalfTolerance = 1e-2;

/// Multiples of 1/1024, which half precision holds exactly too.
std::vector<float> exact_randoms(std::mt19937& random, std::int64_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 2047) / 1024 - 1023.0F / 1024;
  return values;
}

CheckResult compare_gradients(const Tensors& gradients, const std::vector<Twin>& inputs,
                              const std::vector<double>& by_step) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::vector<double> expected;
    for (const Number& number : inputs[i].values) expected.push_back(by_step[number.step]);
    if (const CheckResult result = compare_values(gradients[i], inputs[i].shape, expected); !result) {
      return {fmt::format("the gradient for input {}: {}", i, result.failure)};
    }
  }
  return {};
}

}  // namespace

CheckResult compare_values(const Tensor& actual, const Shape& shape, std::span<const double> expected) {
  if (actual.shape() != shape) return {fmt::format("got shape {}, expected {}", actual.shape(), shape)};
  std::vector<double> values;
  const auto take = [&](const auto& read) { values.assign(read.begin(), read.end()); };
  double allowed = 0;
  if (actual.dtype() == DType::float32) {
    take(actual.to_vector());
    const double tolerance = actual.backend().device().precision == Precision::half ? kHalfTolerance : kFullTolerance;
    for (const double value : expected) {
      if (std::isfinite(value)) allowed = std::max(allowed, tolerance * (0.1 + std::abs(value)));
    }
  } else {
    take(actual.to_vector<std::int32_t>());
  }
  const auto agree = [&](double a, double b) {
    return a == b || std::abs(a - b) <= allowed || (std::isnan(a) && std::isnan(b));
  };
  const auto [got, wanted] = std::mismatch(values.begin(), values.end(), expected.begin(), agree);
  if (got == values.end()) return {};
  return {fmt::format("at {} of {} got {:.10g}, expected {:.10g}", got - values.begin(), shape, *got, *wanted)};
}

CheckResult compare(const Backend& backend, const Computation& computation, bool with_gradients, std::uint32_t seed) {
  std::mt19937 random{seed};
  std::vector<Step> tape(1);
  std::vector<Twin> inputs;
  Tensors tensors;
  const Twin result = computation([&](const Shape& shape) {
    const std::vector<float> values = exact_randoms(random, shape.elements());
    Twin& input = inputs.emplace_back(Twin{tensors.emplace_back(backend.tensor(shape, values)), shape, {}});
    for (const float value : values) input.values.emplace_back(value, tape, Step{});
    return input;
  });
  std::vector<double> expected;
  for (const Number& number : result.values) expected.push_back(number.value);
  if (CheckResult values = compare_values(result.tensor, result.shape, expected); !values || !with_gradients) {
    return values;
  }

  const std::vector<float> dy = exact_randoms(random, result.shape.elements());
  Number loss;
  for (std::size_t i = 0; i < dy.size(); ++i) loss += result.values[i] * dy[i];
  const std::vector<double> by_step = derivatives(tape, loss);
  const auto again = [&](const Tensors& watched) {
    std::size_t next = 0;
    const auto same_input = [&](const Shape& shape) {
      const std::size_t i = next++;
      return Twin{watched.at(i), shape, inputs[i].values};
    };
    return Tensors{computation(same_input).tensor};
  };
  return compare_gradients(vjp(again, tensors, {backend.tensor(result.shape, dy)}), inputs, by_step);
}

}  // namespace fragflow::twin
