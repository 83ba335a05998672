#include "fragflow/initializers.h"

#include <algorithm>
#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/shaping.h"
#include "runtime/backend/dispatch.h"
#include "runtime/core/apply.h"
#include "runtime/ops/random.h"

namespace fragflow {
namespace {

using ScalingFan = VarianceScalingOptions::Fan;
using ScalingDistribution = VarianceScalingOptions::Distribution;

/// The standard deviation of a unit normal distribution that is cut off at -2 and 2.
constexpr double kTruncatedStddev = 0.8796256610342398;

double count_connections(const Shape& shape, ScalingFan fan) {
  if (shape.rank() < 2) return static_cast<double>(shape.elements());
  const double window = span_of(shape, 0, shape.rank() - 2);
  const double in = window * shape[-2];
  const double out = window * shape[-1];
  return fan == ScalingFan::in ? in : fan == ScalingFan::out ? out : (in + out) / 2;
}

/// The orthogonal factor of a matrix of unit normal values, which is uniformly distributed like the Q of its QR form,
/// but needs only matrix products. Each Newton-Schulz step maps a singular value s to `1.5 a s - 0.5 (a s)^3`, with `a`
/// chosen to lift the interval `[least, 1]` that holds them all as far as it can.
Tensor polar_factor(const Tensor& gaussian) {
  const bool is_tall = gaussian.shape()[0] >= gaussian.shape()[1];
  const double root_long = std::sqrt(gaussian.shape()[is_tall ? 0 : 1]);
  const double root_short = std::sqrt(gaussian.shape()[is_tall ? 1 : 0]);
  // The singular values lie within these bounds for all but one matrix in ten million.
  const double greatest = root_long + root_short + 6;
  double least = std::max(root_long - root_short - 6, 1e-7 / root_short) / greatest;

  Tensor x = gaussian / greatest;
  while (least < 1 - 1e-12) {
    const double a = std::sqrt(3 / (1 + least + least * least));
    const Tensor cube =
        is_tall ? matmul(x, matmul(x, x, {.transpose_a = true})) : matmul(matmul(x, x, {.transpose_b = true}), x);
    x = x * (1.5 * a) - cube * (0.5 * a * a * a);
    least = 1.5 * a * least - 0.5 * std::pow(a * least, 3);
  }
  return x;
}

}  // namespace

Tensor variance_scaling(const Backend& backend, const Shape& shape, const VarianceScalingOptions& options) {
  if (!(options.scale > 0 && std::isfinite(options.scale))) {
    throw invalid_argument("variance_scaling: scale is {}, expected a positive number", options.scale);
  }
  check_shape("variance_scaling: shape", shape);
  const double stddev = std::sqrt(options.scale / std::max(count_connections(shape, options.fan), 1.0));
  if (options.distribution == ScalingDistribution::uniform) {
    const double limit = std::sqrt(3.0) * stddev;
    const UniformAttrs attrs{shape, {.low = -limit, .high = limit, .seed = options.seed}};
    return apply_op(backend, kRandomUniform, attrs, Width::full);
  }
  const bool is_truncated = options.distribution != ScalingDistribution::normal;
  const auto before_truncation = static_cast<float>(is_truncated ? stddev / kTruncatedStddev : stddev);
  const NormalAttrs attrs{shape, {.stddev = before_truncation, .seed = options.seed}};
  return apply_op(backend, is_truncated ? kTruncatedNormal : kRandomNormal, attrs, Width::full);
}

Tensor glorot_uniform(const Backend& backend, const Shape& shape, const InitializerOptions& options) {
  return variance_scaling(backend, shape, {1, ScalingFan::average, ScalingDistribution::uniform, options.seed});
}

Tensor glorot_normal(const Backend& backend, const Shape& shape, const InitializerOptions& options) {
  return variance_scaling(backend, shape, {.fan = ScalingFan::average, .seed = options.seed});
}

Tensor he_uniform(const Backend& backend, const Shape& shape, const InitializerOptions& options) {
  return variance_scaling(backend, shape, {2, ScalingFan::in, ScalingDistribution::uniform, options.seed});
}

Tensor he_normal(const Backend& backend, const Shape& shape, const InitializerOptions& options) {
  return variance_scaling(backend, shape, {.scale = 2, .seed = options.seed});
}

Tensor lecun_uniform(const Backend& backend, const Shape& shape, const InitializerOptions& options) {
  return variance_scaling(backend, shape, {.distribution = ScalingDistribution::uniform, .seed = options.seed});
}

Tensor lecun_normal(const Backend& backend, const Shape& shape, const InitializerOptions& options) {
  return variance_scaling(backend, shape, {.seed = options.seed});
}

Tensor orthogonal(const Backend& backend, const Shape& shape, const InitializerOptions& options) {
  check_shape("orthogonal: shape", shape);
  expect_min_rank("orthogonal: shape", shape, 2);
  if (shape.elements() == 0) return with_full_precision(backend.zeros(shape));
  const Shape matrix{span_of(shape, 0, shape.rank() - 1), shape[-1]};
  const Tensor gaussian = apply_op(backend, kRandomNormal, NormalAttrs{matrix, {.seed = options.seed}}, Width::pinned);
  return with_full_precision(reshape(polar_factor(gaussian), shape));
}

}  // namespace fragflow
