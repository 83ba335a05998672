#include "runtime/tape/differences.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

bool holds_exact_values(const Tensor& tensor) {
  return tensor.dtype() == DType::int32 || tensor.dtype() == DType::boolean;
}

/// The values of two tensors with one shape and dtype.
struct Comparison {
  Comparison(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance)
      : got{read_as_doubles(actual)},
        wanted{read_as_doubles(expected)},
        allowed{holds_exact_values(actual) ? Tolerance{0, 0} : tolerance},
        parts{actual.dtype() == DType::complex64 ? 2U : 1U} {}

  std::vector<std::size_t> differing() const {
    std::vector<std::size_t> places;
    for (std::size_t at = 0; at < got.size(); ++at) {
      if (!within_tolerance(got[at], wanted[at], allowed)) places.push_back(at);
    }
    return places;
  }

  std::vector<double> got;
  std::vector<double> wanted;
  Tolerance allowed;
  /// The values in an element.
  std::size_t parts;
};

}  // namespace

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

CheckResult all_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) {
    return {fmt::format("got {}{}, expected {}{}", actual.dtype(), actual.shape(), expected.dtype(), expected.shape())};
  }
  const Comparison comparison{actual, expected, tolerance};
  const std::vector<std::size_t> places = comparison.differing();
  if (places.empty()) return {};
  const auto error_at = [&](std::size_t at) { return std::abs(comparison.got[at] - comparison.wanted[at]); };
  const auto is_smaller = [](double a, double b) { return !std::isnan(a) && !(a >= b); };  // NaN is the largest.
  const std::size_t worst = std::ranges::max(places, is_smaller, error_at);
  const auto place_of = [&](std::size_t at) {
    return coordinates_of(static_cast<std::int64_t>(at / comparison.parts), actual.shape());
  };
  return {fmt::format("{} of {} values differ; at {} got {:.10g}, expected {:.10g}; the largest error is {:.7g}, at {}",
                      places.size(), comparison.got.size(), place_of(places[0]), comparison.got[places[0]],
                      comparison.wanted[places[0]], error_at(worst), place_of(worst))};
}

std::vector<bool> differing_elements(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const Comparison comparison{actual, expected, tolerance};
  std::vector<bool> differs(actual.elements());
  for (const std::size_t at : comparison.differing()) differs[at / comparison.parts] = true;
  return differs;
}

}  // namespace fragflow
