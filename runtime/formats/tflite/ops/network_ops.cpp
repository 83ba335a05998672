#include <algorithm>
#include <array>

#include "base/shapes.h"
#include "fragflow/conv.h"
#include "fragflow/matmul.h"
#include "fragflow/normalization.h"
#include "fragflow/pool.h"
#include "fragflow/reduce.h"
#include "runtime/core/expect.h"
#include "runtime/files/elements.h"
#include "runtime/formats/tflite/ops/op_table.h"

// Convolutions, matrix products, pools, resizing and normalisation. Options list the width before the height.

namespace fragflow::tflite {
namespace {

/// The first field of the options of all ops with a window.
Padding padding_in(const Table& options) {
  const int code = options.scalar<std::uint8_t>(0);
  if (code > 1) throw invalid_argument("the padding is {}, expected 0 or 1", code);
  return code == 0 ? Padding::same() : Padding::valid();
}

Extent2 extent_in(const Table& options, int width_slot, int fallback = 0) {
  return {options.scalar(width_slot + 1, fallback), options.scalar(width_slot, fallback)};
}

Conv3DOptions volume_options(const Table& options) {
  const auto extent = [&](int depth_slot, int fallback) {
    const Extent2 image = extent_in(options, depth_slot + 1, fallback);
    return Extent3{options.scalar(depth_slot, fallback), image[0], image[1]};
  };
  return {extent(1, 0), padding_in(options), extent(5, 1)};
}

/// A product, then the bias that is this operand, and then an activation.
Op layer_op(Op product, int bias, Activation activation) {
  return [product = std::move(product), bias, activation](OpInputs& in) {
    return activation(with_bias(product(in)[0], in.optional(bias)));
  };
}

Op conv_2d_op(const Operator& op) {
  const Table options = op.options(OptionsKind::conv_2d);
  const Conv2DOptions conv{extent_in(options, 1), padding_in(options), extent_in(options, 4, 1)};
  return layer_op([conv](OpInputs& in) { return conv2d(in[0], in[1], conv); }, 2, activation_in(options, 3));
}

/// The multiplier follows from the shapes. That of the options may be 0.
Op depthwise_op(const Operator& op) {
  const Table options = op.options(OptionsKind::depthwise_conv_2d);
  const Conv2DOptions conv{extent_in(options, 1), padding_in(options), extent_in(options, 5, 1)};
  const auto product = [conv](OpInputs& in) {
    const Shape& taps = in[1].shape();
    const int channels = in[0].shape()[-1];
    expect_rank("the filter", taps, 4);
    if (taps[3] != 1 || channels == 0 || taps[2] % channels != 0) {
      throw invalid_argument("the filter has shape {}, expected [1, height, width, a multiple of {}]",
                             Shape{taps[3], taps[0], taps[1], taps[2]}, channels);
    }
    const Shape wanted{taps[0], taps[1], channels, taps[2] / channels};
    return depthwise_conv2d(in[0], taps == wanted ? in[1] : reshape(in[1], wanted), conv);
  };
  return layer_op(product, 2, activation_in(options, 4));
}

Op transpose_conv_op(const Operator& op) {
  const Table options = op.options(OptionsKind::transpose_conv);
  const Conv2DOptions conv{extent_in(options, 1), padding_in(options)};
  return layer_op([conv](OpInputs& in) { return conv2d_transpose(in[2], in[1], in.ints(0), conv); }, 3,
                  activation_in(options, 3));
}

Op conv_3d_op(const Operator& op) {
  const Table options = op.options(OptionsKind::conv_3d);
  return layer_op([conv = volume_options(options)](OpInputs& in) { return conv3d(in[0], in[1], conv); }, 2,
                  activation_in(options, 4));
}

Op conv_3d_transpose_op(const Operator& op) {
  const Table options = op.options(OptionsKind::conv_3d);
  return layer_op(
      [conv = volume_options(options)](OpInputs& in) { return conv3d_transpose(in[2], in[1], in.ints(0), conv); }, 3,
      activation_in(options, 4));
}

/// MediaPipe's transposed convolution, whose output's size follows from its input's. Its options are three int32s.
Op transpose_bias_op(const Operator& op) {
  const std::string_view bytes = op.custom_options;
  if (bytes.size() < 12) throw invalid_argument("its options have {} bytes, expected 12", bytes.size());
  if (bytes.find_first_not_of('\0', 12) != std::string_view::npos)
    throw unimplemented("its options go on after the strides");
  const auto field = [&](int index) { return static_cast<int>(decode_little_endian(bytes.substr(4 * index, 4))); };
  if (field(0) != 1 && field(0) != 2) throw invalid_argument("the padding is {}, expected 1 or 2", field(0));
  expect_at_least("a stride", std::min(field(1), field(2)), 1);
  return [is_same = field(0) == 1, strides = Extent2{field(2), field(1)}](OpInputs& in) {
    expect_rank("x", in[0].shape(), 4);
    expect_rank("the filter", in[1].shape(), 4);
    Shape output = with_length(in[0].shape(), 3, in[1].shape()[2]);
    Paddings cuts;
    for (const int axis : {0, 1}) {
      const int last = std::max(output[axis + 1] - 1, 0);
      const int window = in[1].shape()[axis];
      const int cut = is_same ? std::max(0, window - 1 - last % strides[axis]) : 0;
      output[axis + 1] = checked_length("the output", std::int64_t{strides[axis]} * last + window - cut);
      cuts.push_back({cut / 2, cut - cut / 2});
    }
    return with_bias(conv2d_transpose(in[0], in[1], output, {strides, Padding::sides(cuts)}), in.optional(2));
  };
}

Op fully_connected_op(const Operator& op) {
  const Table options = op.options(OptionsKind::fully_connected);
  if (options.scalar<std::uint8_t>(1) != 0) throw unimplemented("its weights are shuffled, expected them in rows");
  const auto product = [keeps_axes = options.scalar<bool>(2)](OpInputs& in) {
    expect_rank("the matrix", in[1].shape(), 2);
    const int width = in[1].shape()[0];
    const bool fits = keeps_axes ? in[0].rank() >= 2 : in[0].rank() == 2 && in[0].shape()[1] == width;
    const Tensor y = matmul(fits ? in[0] : reshape(in[0], {keeps_axes ? 1 : -1, width}), in[1]);
    return keeps_axes && !fits ? squeeze(y, {0}) : y;
  };
  return layer_op(product, 2, activation_in(options, 0));
}

void add_product_rows(RowTable& table) {
  const std::vector filters_last{1, 2, 3, 0};
  const std::vector window_first{1, 2, 0, 3};
  RowTable rows;
  rows.add("CONV_2D", {2, 3}, conv_2d_op).trains({1}, filters_last).trains({2});
  rows.add("DEPTHWISE_CONV_2D", {2, 3}, depthwise_op).trains({1}, filters_last).trains({2});
  rows.add("TRANSPOSE_CONV", {3, 4}, transpose_conv_op).trains({1}, window_first).trains({3});
  rows.add("Convolution2DTransposeBias", {2, 3}, transpose_bias_op).trains({1}, window_first).trains({2}).is_custom =
      true;
  rows.add("CONV_3D", {2, 3}, conv_3d_op).trains({1, 2});
  rows.add("CONV_3D_TRANSPOSE", {3, 4}, conv_3d_transpose_op).trains({1, 3});
  rows.add("FULLY_CONNECTED", {2, 3}, fully_connected_op).trains({1}, {1, 0}).trains({2});
  rows.add_twin("BATCH_MATMUL", "BatchMatMul",
                [](const Operator& op) {
                  const Table options = op.options(OptionsKind::batch_matmul);
                  return Attrs{{"adj_x", options.scalar<bool>(0)}, {"adj_y", options.scalar<bool>(1)}};
                })
      .trains({0, 1});
  for (auto& [name, row] : rows) row.is_product = true;
  table.merge(rows);
}

Op pool_op(Tensor (*pool)(const Tensor&, const Pool2DOptions&), const Operator& op) {
  const Table options = op.options(OptionsKind::pool_2d);
  const Pool2DOptions window{extent_in(options, 3), extent_in(options, 1), padding_in(options)};
  return activated([=](OpInputs& in) { return pool(in[0], window); }, activation_in(options, 5));
}

Tensor l2_pool(const Tensor& x, const Pool2DOptions& window) { return sqrt(avg_pool(square(x), window)); }

Op l2_normalization_op(const Operator& op) {
  return activated([](OpInputs& in) { return in[0] / maximum(sqrt(sum(square(in[0]), -1, true)), 1e-6); },
                   activation_in(op.options(OptionsKind::l2_norm), 0));
}

}  // namespace

void add_network_rows(RowTable& table) {
  add_product_rows(table);
  table.add("MAX_POOL_2D", 1, std::bind_front(pool_op, max_pool)).keeps_range = true;
  table.add("AVERAGE_POOL_2D", 1, std::bind_front(pool_op, avg_pool)).keeps_range = true;
  table.add("L2_POOL_2D", 1, std::bind_front(pool_op, l2_pool));
  const auto grids = [](OptionsKind kind, int slot) {
    return [=](const Operator& op) {
      const Table options = op.options(kind);
      return Attrs{{"align_corners", options.scalar<bool>(slot)},
                   {"half_pixel_centers", options.scalar<bool>(slot + 1)}};
    };
  };
  table.add_twin("RESIZE_BILINEAR", "ResizeBilinear", grids(OptionsKind::resize_bilinear, 2)).keeps_range = true;
  table.add_twin("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", grids(OptionsKind::resize_nearest, 0))
      .keeps_range = true;
  table.add("L2_NORMALIZATION", 1, l2_normalization_op);
  table.add_twin("LOCAL_RESPONSE_NORMALIZATION", "LRN", [](const Operator& op) {
    const Table options = op.options(OptionsKind::local_response);
    return Attrs{{"depth_radius", options.scalar<int>(0)},
                 {"bias", options.scalar<float>(1)},
                 {"alpha", options.scalar<float>(2)},
                 {"beta", options.scalar<float>(3)}};
  });
}

}  // namespace fragflow::tflite
