#include "runtime/ops/random.h"

#include <algorithm>
#include <cmath>

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/initializers.h"
#include "fragflow/reduce.h"
#include "programs/random.h"
#include "runtime/backend/seeds.h"
#include "runtime/core/apply.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/registry.h"

namespace fragflow {
namespace {

RandomStream open_stream(const Backend& backend, const Shape& shape, std::optional<std::uint64_t> seed) {
  return {shape, seed ? *seed : next_seed(backend)};
}

TensorType uniform_type(const UniformAttrs& attrs) {
  const UniformOptions& options = attrs.options;
  expect_lengths("shape", attrs.shape);
  if (!kNumeric.contains(options.dtype))
    throw invalid_argument("dtype is {}, expected float32 or int32", options.dtype);
  expect_fits("low", options.low, options.dtype);
  expect_fits("high", options.high, options.dtype);
  const auto low = static_cast<float>(options.low);
  const auto high = static_cast<float>(options.high);
  if (options.dtype == DType::int32 && std::ceil(options.high) - std::ceil(options.low) < 1) {
    throw invalid_argument("no integer lies from low {} up to high {}", options.low, options.high);
  }
  if (!std::isfinite(low) || !std::isfinite(high) || low > high) {
    throw invalid_argument("low is {} and high is {}, expected finite bounds in order", options.low, options.high);
  }
  // Half precision could round a value up to `high`.
  return {options.dtype, attrs.shape, Width::full};
}

GPGPUProgram uniform_program(const RandomStream& stream, const UniformOptions& options) {
  if (options.dtype == DType::int32) {
    const double low = std::ceil(options.low);
    return UniformIntProgram{stream, static_cast<int>(low), static_cast<std::uint32_t>(std::ceil(options.high) - low)};
  }
  const auto low = static_cast<float>(options.low);
  const auto high = static_cast<float>(options.high);
  return UniformFloatProgram{stream, low, high, std::nextafter(high, low)};
}

Tensor uniform_kernel(const Backend& backend, const UniformAttrs& attrs) {
  const auto& [shape, options] = attrs;
  return view_as(run(backend, uniform_program(open_stream(backend, shape, options.seed), options)), shape);
}

TensorType normal_type(const NormalAttrs& attrs) {
  expect_lengths("shape", attrs.shape);
  if (!(attrs.options.stddev >= 0)) throw invalid_argument("stddev is {}, expected 0 or more", attrs.options.stddev);
  return {DType::float32, attrs.shape};
}

template <bool kTruncated>
Tensor normal_kernel(const Backend& backend, const NormalAttrs& attrs) {
  const auto& [shape, options] = attrs;
  const NormalProgram program{open_stream(backend, shape, options.seed), options.mean, options.stddev, kTruncated};
  return view_as(run(backend, program), shape);
}

struct DropoutMaskAttrs {
  float rate;
  DropoutOptions options;
};

TensorType dropout_mask_type(const Tensor& x, const DropoutMaskAttrs& attrs) {
  return {DType::float32, attrs.options.noise_shape.value_or(x.shape())};
}

Tensor dropout_mask_kernel(const Backend& backend, const TensorType& result, const DropoutMaskAttrs& attrs) {
  // Integers keep their 32 bits in half precision, so the mask does not depend on it.
  constexpr double kLevels = 1 << 24;
  const Tensor noise =
      backend.random_uniform(result.shape, {.high = kLevels, .dtype = DType::int32, .seed = attrs.options.seed});
  return evaluate({.name = "DropoutMaskProgram",
                   .operands = {{"noise", noise}},
                   .uniforms = {{"dropped", static_cast<int>(attrs.rate * kLevels)}, {"scale", 1 / (1 - attrs.rate)}},
                   .code = "result = noise < $dropped ? 0.0 : $scale;",
                   .width = WidthRule::narrows});
}

// It takes only the shape and the width of x.
constexpr OpDef kDropoutMask{.name = "dropout",
                             .inputs = {"x"},
                             .infer = infer<dropout_mask_type>,
                             .run = kernel<dropout_mask_kernel>,
                             .is_random = true};

struct MultinomialAttrs {
  int samples = 0;
  MultinomialOptions options;
};

void fields(AttrReader& in, MultinomialAttrs& attrs) {
  in.required("numSamples", attrs.samples)
      .optional("seed", attrs.options.seed)
      .optional("normalized", attrs.options.normalized);
}

TensorType multinomial_type(const Tensor& logits, const MultinomialAttrs& attrs) {
  if (logits.rank() < 1 || logits.rank() > 2 || logits.shape()[-1] == 0) {
    throw invalid_argument("logits has shape {}, expected [classes] or [batch,classes] with a class", logits.shape());
  }
  expect_at_least("numSamples", attrs.samples, 0);
  return {DType::int32, with_length(logits.shape(), -1, attrs.samples)};
}

// Inverts the cumulative distribution. That is summed in integers, so that a class of weight 0 is never drawn,
// whatever the order of summation.
Tensor multinomial_kernel(const Backend& backend, const Tensor& x, const TensorType& result,
                          const MultinomialAttrs& attrs) {
  constexpr int kTotalWeight = 1 << 30;
  const Tensor weights = attrs.options.normalized ? relu(x) : exp(x - max(x, -1, true));
  const Tensor shares = cast(weights / sum(weights, -1, true) * kTotalWeight, DType::int32);
  const Tensor total = sum(shares, -1, true);
  const Tensor fractions = backend.random_uniform(result.shape, {.seed = attrs.options.seed});
  const Tensor targets = minimum(cast(fractions * cast(total, DType::float32), DType::int32), total - 1);
  return minimum(search_sorted(cumsum(shares, -1), targets, Side::right), x.shape()[-1] - 1);
}

constexpr OpDef kMultinomial{.name = "Multinomial",
                             .inputs = {"logits"},
                             .infer = infer<multinomial_type>,
                             .run = kernel<multinomial_kernel>,
                             .gradients = {{"logits", {}, zero_gradient}},
                             .width = WidthRule::widens,
                             .is_random = true,
                             .is_discrete = true};

}  // namespace

constexpr OpDef kRandomUniform{.name = "random_uniform",
                               .dtypes = kNumeric,
                               .infer = infer<uniform_type>,
                               .run = kernel<uniform_kernel>,
                               .width = WidthRule::narrows,
                               .is_random = true};

constexpr OpDef kRandomNormal{.name = "random_normal",
                              .infer = infer<normal_type>,
                              .run = kernel<normal_kernel<false>>,
                              .width = WidthRule::narrows,
                              .is_random = true};

constexpr OpDef kTruncatedNormal{.name = "truncated_normal",
                                 .infer = infer<normal_type>,
                                 .run = kernel<normal_kernel<true>>,
                                 .width = WidthRule::narrows,
                                 .is_random = true};

Tensor Backend::random_uniform(const Shape& shape, const UniformOptions& options) const {
  return apply_op(*this, kRandomUniform, UniformAttrs{shape, options});
}

Tensor Backend::random_normal(const Shape& shape, const NormalOptions& options) const {
  return apply_op(*this, kRandomNormal, NormalAttrs{shape, options});
}

Tensor Backend::truncated_normal(const Shape& shape, const NormalOptions& options) const {
  return apply_op(*this, kTruncatedNormal, NormalAttrs{shape, options});
}

Tensor multinomial(const Tensor& logits, int samples, const MultinomialOptions& options) {
  return apply_op(kMultinomial, {logits}, MultinomialAttrs{samples, options});
}

Tensor dropout(const Tensor& x, float rate, const DropoutOptions& options) {
  expect_dtype("dropout: x", x, kFloat);
  if (!(rate >= 0 && rate < 1)) throw invalid_argument("dropout: rate is {}, expected a number in [0, 1)", rate);
  const Shape noise_shape = options.noise_shape.value_or(x.shape());
  const auto fits = [](int noise, int length) { return noise == 1 || noise == length || length == kUnknownLength; };
  if (noise_shape.rank() > x.rank() ||
      !std::equal(noise_shape.begin(), noise_shape.end(), x.shape().end() - noise_shape.rank(), fits)) {
    throw invalid_argument("dropout: noise_shape is {}, expected one that broadcasts to {}", noise_shape, x.shape());
  }
  return rate == 0 ? x : x * apply_op(kDropoutMask, {stop_gradient(x)}, DropoutMaskAttrs{rate, options});
}

void register_random(Registry& registry) { registry.add({&kMultinomial}); }

}  // namespace fragflow
