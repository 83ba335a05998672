#include "programs/random.h"

#include <cmath>

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/reduce.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

// Checks the shape, and puts the op's name in front of errors.
template <typename MakeProgram>
Tensor draw_random(std::string_view op, const Backend& backend, const Shape& shape, std::optional<std::uint64_t> seed,
                   const MakeProgram& make_program) {
  try {
    check_shape("shape", shape);
    return view_as(run(backend, make_program(RandomStream{shape, seed ? *seed : next_seed(backend)})), shape);
  } catch (const Error& error) {
    throw within(op, error);
  }
}

GPGPUProgram uniform_program(const RandomStream& stream, const UniformOptions& options) {
  if (options.dtype != DType::float32 && options.dtype != DType::int32) {
    throw invalid_argument("dtype is {}, expected float32 or int32", options.dtype);
  }
  expect_fits("low", options.low, options.dtype);
  expect_fits("high", options.high, options.dtype);
  if (options.dtype == DType::int32) {
    const double low = std::ceil(options.low);
    const double count = std::ceil(options.high) - low;
    if (count < 1) throw invalid_argument("no integer lies from low {} up to high {}", options.low, options.high);
    return UniformIntProgram{stream, static_cast<int>(low), static_cast<std::uint32_t>(count)};
  }
  const auto low = static_cast<float>(options.low);
  const auto high = static_cast<float>(options.high);
  if (!std::isfinite(low) || !std::isfinite(high) || low > high) {
    throw invalid_argument("low is {} and high is {}, expected finite bounds in order", options.low, options.high);
  }
  return UniformFloatProgram{stream, low, high, std::nextafter(high, low)};
}

Tensor draw_normal(std::string_view op, const Backend& backend, const Shape& shape, const NormalOptions& options,
                   bool truncated) {
  return draw_random(op, backend, shape, options.seed, [&](const RandomStream& stream) {
    if (!(options.stddev >= 0)) throw invalid_argument("stddev is {}, expected 0 or more", options.stddev);
    return NormalProgram{stream, options.mean, options.stddev, truncated};
  });
}

struct MultinomialAttrs {
  int samples = 0;
  MultinomialOptions options;
};

void fields(AttrReader& in, MultinomialAttrs& attrs) {
  in.required("numSamples", attrs.samples)
      .optional("seed", attrs.options.seed)
      .optional("normalized", attrs.options.normalized);
}

// Inverts the cumulative distribution. That is summed in integers, so that a class of weight 0 is never drawn,
// whatever the order of summation.
Tensor multinomial_kernel(const Backend& backend, const Tensor& logits, const MultinomialAttrs& attrs) {
  constexpr int kTotalWeight = 1 << 30;
  if (logits.rank() < 1 || logits.rank() > 2 || logits.shape()[-1] == 0) {
    throw invalid_argument("logits has shape {}, expected [classes] or [batch,classes] with a class", logits.shape());
  }
  expect_at_least("numSamples", attrs.samples, 0);
  check_shape("the output", with_length(logits.shape(), -1, attrs.samples));
  const FullPrecision full_precision{backend};
  const Tensor x = stop_gradient(logits);
  const Tensor weights = attrs.options.normalized ? relu(x) : exp(x - max(x, -1, true));
  const Tensor shares = cast(weights / sum(weights, -1, true) * kTotalWeight, DType::int32);
  const Tensor total = sum(shares, -1, true);
  const Tensor fractions =
      backend.random_uniform(with_length(x.shape(), -1, attrs.samples), {.seed = attrs.options.seed});
  const Tensor targets = minimum(cast(fractions * cast(total, DType::float32), DType::int32), total - 1);
  return minimum(search_sorted(cumsum(shares, -1), targets, Side::right), x.shape()[-1] - 1);
}

}  // namespace

Tensor Backend::random_uniform(const Shape& shape, const UniformOptions& options) const {
  return draw_random("random_uniform", *this, shape, options.seed,
                     [&](const RandomStream& stream) { return uniform_program(stream, options); });
}

Tensor Backend::random_normal(const Shape& shape, const NormalOptions& options) const {
  return draw_normal("random_normal", *this, shape, options, false);
}

Tensor Backend::truncated_normal(const Shape& shape, const NormalOptions& options) const {
  return draw_normal("truncated_normal", *this, shape, options, true);
}

Tensor multinomial(const Tensor& logits, int samples, const MultinomialOptions& options) {
  return run_kernel("Multinomial", {logits}, MultinomialAttrs{samples, options});
}

void register_random(Registry& registry) {
  registry.add(KernelConfig{.name = "Multinomial", .inputs = {"logits"}, .run = kernel(multinomial_kernel)});
  registry.add(GradConfig{"Multinomial", {{"logits", {}, zero_gradient}}});
}

}  // namespace fragflow
