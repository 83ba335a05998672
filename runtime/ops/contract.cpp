#include "runtime/ops/contract.h"

#include "base/shapes.h"
#include "programs/conv.h"
#include "programs/depthwise.h"
#include "programs/filter_gradient.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/winograd.h"

namespace fragflow {
namespace {

/// The result of a sum with no terms.
Tensor empty_sum(const Tensor& like, const Shape& shape, const Formula* epilogue) {
  const Tensor zeros = like.backend().zeros(shape, like.dtype());
  return epilogue != nullptr ? evaluate_after(zeros, *epilogue) : zeros;
}

/// Whether each output pixel comes from the input pixel in its place alone.
bool is_pointwise(const Conv3DInfo& conv) {
  return taps_of(conv) == 1 && is_all(conv.strides, 1) && conv.in_size == conv.out_size && is_all(conv.pad_before, 0);
}

int pixels_of(const Shape& image) { return span_of(image, 0, image.rank() - 1); }

/// The groups of a convolution that is not empty. A depthwise one has a group for each channel.
ChannelGroups groups_for(const Conv3DInfo& conv, const Shape& filter) {
  const auto inputs = static_cast<int>(filter.elements() / taps_of(conv) / conv.out_channels);
  const int count = conv.in_channels / inputs;
  return {count, inputs, conv.out_channels / count};
}

/// Whether each output channel comes from one input channel.
bool is_depthwise(const ChannelGroups& groups) { return groups.source == 1; }

}  // namespace

Tensor run_in_parts(const GPGPUProgram& program, const Tensors& inputs, const Shape& shape, const Formula* epilogue,
                    Reduction combine) {
  const Shape& written = program.spec().output.shape;
  const int parts = checked_length("the number of partial results", written.elements() / shape.elements());
  if (parts == 1) return run(program, inputs, epilogue, shape);
  const Shape by_part{parts, static_cast<int>(shape.elements() / written[-1]), written[-1]};
  return reduce_parts(run(program, inputs, nullptr, by_part), combine, epilogue, shape);
}

Tensor multiply_matrices(const Tensor& a, const Tensor& b, MatMulInfo product, const Shape& shape,
                         const Formula* epilogue) {
  if (a.elements() == 0 || b.elements() == 0) return empty_sum(a, shape, epilogue);
  if (product.shares_b && !product.transpose_a) product.rows *= std::exchange(product.batch, 1);
  product.dtype = a.dtype();
  return run_in_parts(MatMulPackedProgram{product, tuning_of(a)}, {a, b}, shape, epilogue);
}

Tensor convolve(const Tensor& source, const Tensor& filter, const Conv3DInfo& conv, Direction direction,
                const Formula* epilogue) {
  const bool is_backward = direction == Direction::backward;
  const Shape& shape = is_backward ? conv.in_shape : conv.out_shape;
  if (source.elements() == 0 || shape.elements() == 0) return empty_sum(source, shape, epilogue);
  const ChannelGroups groups = groups_for(conv, filter.shape());
  const Tuning& tuning = tuning_of(source);
  if (is_depthwise(groups) && groups.count > 1 && !is_backward) {
    return run_in_parts(DepthwiseConv2DProgram{conv, tuning}, {source, filter}, shape, epilogue);
  }
  if (is_depthwise(groups) && is_backward && groups.target <= DepthwiseConv2DDerInputProgram::kMaxMultiplier) {
    return run_in_parts(DepthwiseConv2DDerInputProgram{conv, tuning}, {source, filter}, shape, epilogue);
  }
  if (groups.count == 1 && is_pointwise(conv)) {
    const MatMulInfo product{
        .rows = pixels_of(shape), .inner = source.shape()[-1], .columns = shape[-1], .transpose_b = is_backward};
    return multiply_matrices(source, filter, product, shape, epilogue);
  }
  if (groups.count == 1) {
    if (Tensor y = convolve_by_winograd(source, filter, conv, direction, epilogue); y.defined()) return y;
  }
  return run_in_parts(ConvProgram{{conv, direction, tuning, groups.count}}, {source, filter}, shape, epilogue);
}

Tensor filter_gradient(const Tensor& x, const Tensor& dy, const Conv3DInfo& conv, const Shape& filter_shape) {
  if (x.elements() == 0 || dy.elements() == 0) return empty_sum(x, filter_shape, nullptr);
  const ChannelGroups groups = groups_for(conv, filter_shape);
  if (is_depthwise(groups))
    return run_in_parts(DepthwiseConv2DDerFilterProgram{conv, tuning_of(x)}, {x, dy}, filter_shape);
  if (groups.count == 1 && is_pointwise(conv)) {
    const MatMulInfo product{
        .rows = conv.in_channels, .inner = pixels_of(x.shape()), .columns = conv.out_channels, .transpose_a = true};
    return multiply_matrices(x, dy, product, filter_shape);
  }
  if (groups.count == 1) {
    if (Tensor dw = filter_gradient_by_winograd(x, dy, conv, filter_shape); dw.defined()) return dw;
  }
  const Shape banded{taps_of(conv), groups.band() * 4, conv.out_channels};
  const Tensor dw = run_in_parts(Conv3DDerFilterProgram{conv, groups, tuning_of(x)}, {x, dy}, banded);
  if (banded[1] == groups.source) return view_as(dw, filter_shape);
  return run(FilterFromBandsProgram{taps_of(conv), groups}, {dw}, nullptr, filter_shape);
}

}  // namespace fragflow
