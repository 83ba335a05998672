#include "runtime/training/clipping.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "fragflow/reduce.h"
#include "programs/sum_of_squares.h"
#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

void check_clip_limit(std::string_view name, std::optional<float> limit) {
  if (limit && !(*limit > 0 && std::isfinite(*limit))) {
    throw invalid_argument("clip_gradients: {} is {}, expected a positive number", name, *limit);
  }
}

/// What brings a norm down to `limit`, or 1.
Tensor clip_factor(const Tensor& squared_norm, float limit) { return limit / maximum(sqrt(squared_norm), limit); }

/// The rows that a tensor is stored in, so that it is read where it lies.
Shape stored_rows(const Tensor& x) {
  const glsl::Layout& layout = TensorData::of(x).stored()->placement().layout;
  return {layout.rows, layout.row_length};
}

TensorType sum_of_squares_type(const Tensors& tensors) {
  for (const Tensor& x : tensors) expect_dtype("a gradient", x, kFloat);
  return {DType::float32, {}};
}

Tensor sum_of_squares_kernel(const Backend& backend, const Tensors& all) {
  constexpr int kInputs = SumOfSquaresProgram::kInputs;
  constexpr int kTexelsInAPart = 256;
  Tensors tensors = all;
  std::erase_if(tensors, [](const Tensor& x) { return x.elements() == 0; });
  if (tensors.empty()) return backend.zeros({});
  std::int64_t texels = 0;
  for (const Tensor& x : tensors) texels += std::int64_t{stored_rows(x)[0]} * texels_for(stored_rows(x)[1]);
  const auto parts = static_cast<int>(ceil_div(texels, kTexelsInAPart));

  Tensor sums;
  for (int first = 0; first < std::ssize(tensors); first += kInputs) {
    const int counted = std::min(kInputs, static_cast<int>(tensors.size()) - first);
    Tensors inputs{first > 0 ? sums : tensors[0]};
    std::array<Shape, kInputs> views;
    for (int i = 0; i < kInputs; ++i)
      views[i] = stored_rows(inputs.emplace_back(tensors[first + std::min(i, counted - 1)]));
    sums = run(SumOfSquaresProgram{views, counted, parts, first > 0}, inputs);
  }
  return sum(sums);
}

Tensor sum_of_squares_gradient(const Backprop& g) { return g.saved("gradients", g.index) * (2 * g.dy); }

constexpr OpDef kSumOfSquares{.name = "clip_gradients",
                              .inputs = {"gradients..."},
                              .infer = infer<sum_of_squares_type>,
                              .run = kernel<sum_of_squares_kernel>,
                              .gradients = {{"gradients", {"gradients"}, sum_of_squares_gradient}},
                              .width = WidthRule::widens};

}  // namespace

PartlyClipped clip_each_gradient(const Gradients& gradients, const ClipOptions& options) {
  check_clip_limit("value", options.value);
  check_clip_limit("norm", options.norm);
  check_clip_limit("global_norm", options.global_norm);
  PartlyClipped clipped{gradients};
  Tensors values;
  for (Gradient& gradient : clipped.gradients) {
    Tensor& value = gradient.value = widen(gradient.value);
    if (options.value) value = clip(value, -*options.value, *options.value);
    if (options.norm) value = value * clip_factor(sum(square(value)), *options.norm);
    values.push_back(value);
  }
  if (options.global_norm && !values.empty()) clipped.squared_norm = apply_op(kSumOfSquares, values);
  return clipped;
}

Gradients clip_gradients(const Gradients& gradients, const ClipOptions& options) {
  auto [clipped, squared_norm] = clip_each_gradient(gradients, options);
  if (!squared_norm.defined()) return clipped;
  const Tensor factor = clip_factor(squared_norm, *options.global_norm);
  for (Gradient& gradient : clipped) gradient.value = gradient.value * factor;
  return clipped;
}

}  // namespace fragflow
