#include "fragflow/initializers.h"

#include <algorithm>
#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/expect.h"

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
  const FullPrecision full{backend};
  const double stddev = std::sqrt(options.scale / std::max(count_connections(shape, options.fan), 1.0));
  if (options.distribution == ScalingDistribution::uniform) {
    const double limit = std::sqrt(3.0) * stddev;
    return backend.random_uniform(shape, {.low = -limit, .high = limit, .seed = options.seed});
  }
  if (options.distribution == ScalingDistribution::normal) {
    return backend.random_normal(shape, {.stddev = static_cast<float>(stddev), .seed = options.seed});
  }
  return backend.truncated_normal(shape,
                                  {.stddev = static_cast<float>(stddev / kTruncatedStddev), .seed = options.seed});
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
  if (shape.elements() == 0) return backend.zeros(shape);
  const FullPrecision full{backend};
  const Shape matrix{span_of(shape, 0, shape.rank() - 1), shape[-1]};
  return reshape(polar_factor(backend.random_normal(matrix, {.seed = options.seed})), shape);
}

Tensor dropout(const Tensor& x, float rate, const DropoutOptions& options) {
  expect_dtype("dropout: x", x, kFloat);
  if (!(rate >= 0 && rate < 1)) throw invalid_argument("dropout: rate is {}, expected a number in [0, 1)", rate);
  const Shape noise_shape = options.noise_shape.value_or(x.shape());
  const auto fits = [](int noise, int length) { return noise == 1 || noise == length; };
  if (noise_shape.rank() > x.rank() ||
      !std::equal(noise_shape.begin(), noise_shape.end(), x.shape().end() - noise_shape.rank(), fits)) {
    throw invalid_argument("dropout: noise_shape is {}, expected one that broadcasts to {}", noise_shape, x.shape());
  }
  if (rate == 0) return x;

  // Integers keep their 32 bits in half precision, so the mask does not depend on it.
  constexpr double kLevels = 1 << 24;
  const Tensor noise =
      x.backend().random_uniform(noise_shape, {.high = kLevels, .dtype = DType::int32, .seed = options.seed});
  return x * evaluate({.name = "DropoutMaskProgram",
                       .operands = {{"noise", noise}},
                       .uniforms = {{"dropped", static_cast<int>(rate * kLevels)}, {"scale", 1 / (1 - rate)}},
                       .code = "result = noise < $dropped ? 0.0 : $scale;"});
}

}  // namespace fragflow
