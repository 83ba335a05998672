#include "runtime/ops/contract.h"

#include "base/shapes.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "programs/conv.h"
#include "programs/filter_gradient.h"
#include "runtime/backend/tensors.h"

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

bool runs_depthwise(ConvKind kind, const ChannelGroups& groups) {
  return kind == ConvKind::depthwise || (groups.count > 1 && groups.source == 1);
}

/// Repeats each channel, which makes a depthwise convolution with a multiplier one without.
Tensor spread_channels(const Tensor& x, const Conv3DInfo& conv) {
  if (conv.in_channels == conv.out_channels) return x;
  const int values = span_of(x.shape(), 0, x.rank());
  return broadcast_to(view_as(x, {values, 1}), {values, conv.out_channels / conv.in_channels});
}

Conv3DInfo with_spread_channels(Conv3DInfo conv) {
  conv.in_shape[-1] = conv.in_channels = conv.out_channels;
  check_shape("the input with its channels multiplied", conv.in_shape);
  return conv;
}

Tensor convolve_depthwise(const Tensor& source, const Tensor& filter, const Conv3DInfo& conv, Direction direction,
                          const Formula* epilogue) {
  if (direction == Direction::forward) {
    const DepthwiseConv2DProgram program{{conv, direction, tuning_of(source)}};
    return run_in_parts(program, {source, filter}, conv.out_shape, epilogue);
  }
  const WindowWalk walk{with_spread_channels(conv), direction, tuning_of(source)};
  const DepthwiseConv2DDerInputProgram program{walk};
  if (conv.in_channels == conv.out_channels) return run_in_parts(program, {source, filter}, conv.in_shape, epilogue);
  const Tensor spread = run_in_parts(program, {source, filter}, walk.target_shape());
  const Shape copies{span_of(conv.in_shape, 0, conv.in_shape.rank()), conv.out_channels / conv.in_channels};
  const Tensor dx = view_as(sum(view_as(spread, copies), 1), conv.in_shape);
  return epilogue != nullptr ? evaluate_after(dx, *epilogue) : dx;
}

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

Tensor convolve(const Tensor& source, const Tensor& filter, const Conv3DInfo& conv, ConvKind kind, Direction direction,
                const Formula* epilogue) {
  const bool is_backward = direction == Direction::backward;
  const Shape& shape = is_backward ? conv.in_shape : conv.out_shape;
  if (source.elements() == 0 || shape.elements() == 0) return empty_sum(source, shape, epilogue);
  const ChannelGroups groups = groups_for(conv, filter.shape());
  if (runs_depthwise(kind, groups)) return convolve_depthwise(source, filter, conv, direction, epilogue);
  if (groups.count == 1 && is_pointwise(conv)) {
    const MatMulInfo product{
        .rows = pixels_of(shape), .inner = source.shape()[-1], .columns = shape[-1], .transpose_b = is_backward};
    return multiply_matrices(source, filter, product, shape, epilogue);
  }
  return run_in_parts(ConvProgram{{conv, direction, tuning_of(source), groups.count}}, {source, filter}, shape,
                      epilogue);
}

Tensor filter_gradient(const Tensor& x, const Tensor& dy, const Conv3DInfo& conv, ConvKind kind,
                       const Shape& filter_shape) {
  if (x.elements() == 0 || dy.elements() == 0) return empty_sum(x, filter_shape, nullptr);
  const ChannelGroups groups = groups_for(conv, filter_shape);
  if (runs_depthwise(kind, groups)) {
    const DepthwiseConv2DDerFilterProgram program{with_spread_channels(conv), tuning_of(x)};
    return run_in_parts(program, {spread_channels(x, conv), dy}, filter_shape);
  }
  if (groups.count == 1 && is_pointwise(conv)) {
    const MatMulInfo product{
        .rows = conv.in_channels, .inner = pixels_of(x.shape()), .columns = conv.out_channels, .transpose_a = true};
    return multiply_matrices(x, dy, product, filter_shape);
  }
  const Shape banded{taps_of(conv), groups.band() * 4, conv.out_channels};
  const Tensor dw = run_in_parts(Conv3DDerFilterProgram{conv, groups, tuning_of(x)}, {x, dy}, banded);
  if (banded[1] == groups.source) return view_as(dw, filter_shape);
  return run(FilterFromBandsProgram{taps_of(conv), groups}, {dw}, nullptr, filter_shape);
}

}  // namespace fragflow
