#include <cmath>

#include "fragflow/indexing.h"
#include "fragflow/initializers.h"
#include "fragflow/matmul.h"
#include "runtime/graph/lengths.h"
#include "runtime/nn/convolution.h"
#include "runtime/nn/module.h"
#include "runtime/ops/moving.h"

namespace fragflow::nn {
namespace {

std::optional<Variable> bias_if(bool is_wanted, const Module& place, int outputs) {
  return is_wanted ? std::optional{place.variable("bias", place.backend().zeros({outputs}))} : std::nullopt;
}

Tensor plus_bias(const Tensor& x, const std::optional<Variable>& bias) { return bias ? x + *bias : x; }

/// `[size..., grouped / groups, other]`.
template <int N>
Variable conv_kernel(const Module& place, const Extent<N>& size, int grouped, int other, int groups) {
  if (grouped % groups != 0 || other % groups != 0) {
    throw invalid_argument("{}: groups is {}, expected a divisor of both {} and {} channels",
                           describe_module(place, "Conv"), groups, grouped, other);
  }
  const Shape shape = join_shapes({std::vector<int>{size.begin(), size.end()}, {grouped / groups, other}});
  return place.variable("kernel", he_uniform(place.backend(), shape));
}

template <int N>
ConvOptions<N> op_options(const ConvModuleOptions<N>& options) {
  return {options.strides, options.pad, options.dilations, DataFormat::channels_last, options.groups};
}

}  // namespace

Dense::Dense(const Module& place, int inputs, int outputs, const DenseOptions& options)
    : place{with_sizes(place, "Dense", {{"inputs", inputs}, {"outputs", outputs}})},
      kernel{place.variable("kernel", glorot_uniform(place.backend(), {inputs, outputs}))},
      bias{bias_if(options.bias, place, outputs)} {}

Tensor Dense::operator()(const Tensor& x) const {
  return run_module(place, "Dense", x, kernel.value().shape()[0], [&] {
    return plus_bias(x.rank() == 1 ? squeeze(matmul(expand_dims(x), kernel), {0}) : matmul(x, kernel), bias);
  });
}

template <int N>
Conv<N>::Conv(const Module& place, int inputs, int outputs, const Extent<N>& size, const ConvModuleOptions<N>& options)
    : place{with_sizes(place, "Conv", {{"inputs", inputs}, {"outputs", outputs}, {"groups", options.groups}})},
      kernel{conv_kernel(place, size, inputs, outputs, options.groups)},
      bias{bias_if(options.bias, place, outputs)},
      options_{op_options(options)} {}

template <int N>
Tensor Conv<N>::operator()(const Tensor& x) const {
  return run_module(place, "Conv", x, kernel.value().shape()[N] * options_.groups, [&] {
    return plus_bias(std::get<N - 1>(std::tuple{&conv1d, &conv2d, &conv3d})(x, kernel, options_), bias);
  });
}

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;

Conv2DTranspose::Conv2DTranspose(const Module& place, int inputs, int outputs, const Extent2& size,
                                 const ConvModuleOptions<2>& options)
    : place{with_sizes(place, "Conv2DTranspose",
                       {{"inputs", inputs}, {"outputs", outputs}, {"groups", options.groups}})},
      kernel{conv_kernel(place, size, outputs, inputs, options.groups)},
      bias{bias_if(options.bias, place, outputs)},
      options_{op_options(options)} {}

Tensor Conv2DTranspose::operator()(const Tensor& x) const {
  const Shape filter = kernel.value().shape();
  return run_module(place, "Conv2DTranspose", x, filter[3], [&] {
    expect_rank("x", x.shape(), 4);
    const Padding& pad = options_.pad;
    Lengths result{{x, 0}, 0, 0, filter[2] * options_.groups};
    for (const std::size_t axis : {0, 1}) {
      const int stride = options_.strides[axis];
      const int span = (filter[static_cast<int>(axis)] - 1) * options_.dilations[axis] + 1;
      const auto [before, after] =
          pad.cells.empty() ? std::array{0, 0} : pad.cells[std::min(axis, pad.cells.size() - 1)];
      const int extra = pad.is_same ? 0 : span - stride - before - after;
      result[axis + 1] = Length{x, static_cast<int>(axis) + 1} * stride + extra;
    }
    return plus_bias(convolve_transposed(x, kernel, result, options_), bias);
  });
}

Embedding::Embedding(const Module& place, int count, int width)
    : place{with_sizes(place, "Embedding", {{"count", count}, {"width", width}})},
      table{place.variable("table", place.backend().random_normal(
                                        {count, width}, {.stddev = 1 / std::sqrt(static_cast<float>(width))}))} {}

Tensor Embedding::operator()(const Tensor& ids) const {
  return run_module(place, "Embedding", ids, 0, [&] { return gather(table, ids); });
}

}  // namespace fragflow::nn
