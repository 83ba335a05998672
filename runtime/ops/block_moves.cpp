#include <algorithm>

#include "runtime/ops/moving.h"

// Moves of blocks of pixels to and from the channels or the batch. Each is a transpose between two reshapes.

namespace fragflow {
namespace {

struct DepthBlockAttrs {
  int block_size = 0;
  DataFormat data_format = DataFormat::channels_last;
};

void fields(AttrReader& in, DepthBlockAttrs& attrs) {
  in.required("blockSize", attrs.block_size)
      .choice("dataFormat", attrs.data_format,
              {{"NHWC", DataFormat::channels_last}, {"NCHW", DataFormat::channels_first}});
}

// The lengths of images in either format.
struct DepthBlockImages {
  DepthBlockImages(const Shape& shape, const DepthBlockAttrs& attrs)
      : channels_last{attrs.data_format == DataFormat::channels_last} {
    expect_rank("x", shape, 4);
    expect_at_least("blockSize", attrs.block_size, 1);
    batch = shape[0];
    height = shape[channels_last ? 1 : 2];
    width = shape[channels_last ? 2 : 3];
    channels = shape[channels_last ? 3 : 1];
  }

  Shape with(std::int64_t new_height, std::int64_t new_width, std::int64_t new_channels) const {
    const int h = checked_length("the height", new_height);
    const int w = checked_length("the width", new_width);
    const int c = checked_length("the depth", new_channels);
    return channels_last ? Shape{batch, h, w, c} : Shape{batch, c, h, w};
  }

  bool channels_last;
  int batch, height, width, channels;
};

Tensor depth_to_space_kernel(const Tensor& x, const DepthBlockAttrs& attrs) {
  const DepthBlockImages in{x.shape(), attrs};
  const int b = attrs.block_size;
  const std::int64_t area = std::int64_t{b} * b;
  if (in.channels % area != 0) {
    throw invalid_argument("x has {} channels, expected a multiple of blockSize squared, {}", in.channels, area);
  }
  const int depth = static_cast<int>(in.channels / area);
  const Tensor moved = in.channels_last
                           ? transpose(reshape(x, {in.batch, in.height, in.width, b, b, depth}), {0, 1, 3, 2, 4, 5})
                           : transpose(reshape(x, {in.batch, b, b, depth, in.height, in.width}), {0, 3, 4, 1, 5, 2});
  return reshape(moved, in.with(std::int64_t{in.height} * b, std::int64_t{in.width} * b, depth));
}

Tensor space_to_depth_kernel(const Tensor& x, const DepthBlockAttrs& attrs) {
  const DepthBlockImages in{x.shape(), attrs};
  const int b = attrs.block_size;
  if (in.height % b != 0 || in.width % b != 0) {
    throw invalid_argument("x is {} x {} pixels, expected multiples of blockSize, {}", in.height, in.width, b);
  }
  const int height = in.height / b;
  const int width = in.width / b;
  const Tensor moved = in.channels_last
                           ? transpose(reshape(x, {in.batch, height, b, width, b, in.channels}), {0, 1, 3, 2, 4, 5})
                           : transpose(reshape(x, {in.batch, in.channels, height, b, width, b}), {0, 3, 5, 1, 2, 4});
  return reshape(moved, in.with(height, width, std::int64_t{in.channels} * b * b));
}

struct SpaceToBatchAttrs {
  std::vector<int> block_shape;
  Paddings margins;
};
struct BatchToSpaceAttrs : SpaceToBatchAttrs {};

void fields(AttrReader& in, SpaceToBatchAttrs& attrs) {
  in.required("blockShape", attrs.block_shape).required("paddings", attrs.margins);
}

void fields(AttrReader& in, BatchToSpaceAttrs& attrs) {
  in.required("blockShape", attrs.block_shape).required("crops", attrs.margins);
}

// Checks the attrs, and gives the margins of every axis.
Paddings batch_block_margins(std::string_view name, const Shape& shape, const SpaceToBatchAttrs& attrs) {
  const int spatial_axes = static_cast<int>(attrs.block_shape.size());
  expect_min_rank("x", shape, spatial_axes + 1);
  expect_one_per_axis(name, attrs.margins.size(), spatial_axes);
  for (const int block : attrs.block_shape) expect_at_least("an entry of blockShape", block, 1);
  Paddings margins(shape.rank());
  std::copy(attrs.margins.begin(), attrs.margins.end(), margins.begin() + 1);
  return margins;
}

// One transpose moves this many spatial axes: each is split in two, between an outer and an inner axis.
constexpr int kAxesPerBatchMove = (kMaxRank - 2) / 2;

// Moves the position within a block, on the spatial axes from `first` on, in front of the batch or back.
Tensor move_batch_blocks(const Tensor& x, const std::vector<int>& block_shape, int first, bool to_batch) {
  const int count = std::min(kAxesPerBatchMove, static_cast<int>(block_shape.size()) - first);
  Shape result = x.shape();
  std::vector<int> in_space{0};  // [outer, (blocks, block)..., inner]
  std::vector<int> perm;         // From there to [block..., outer, blocks..., inner]
  for (int i = 0; i < count; ++i) {
    const int block = block_shape[first + i];
    int& length = result[first + i + 1];
    in_space.insert(in_space.end(), {to_batch ? length / block : length, block});
    length = to_batch ? length / block : checked_length("a spatial length", std::int64_t{length} * block);
    result[0] = to_batch ? checked_length("the batch", std::int64_t{result[0]} * block) : result[0] / block;
    perm.push_back(2 * i + 2);
  }
  in_space.front() = span_of(to_batch ? x.shape() : result, 0, first + 1);
  in_space.push_back(span_of(result, first + count + 1, result.rank()));
  perm.push_back(0);
  for (int i = 0; i <= count; ++i) perm.push_back(2 * i + 1);
  if (to_batch) return reshape(transpose(reshape(x, in_space), perm), result);

  std::vector<int> in_batch(perm.size());
  std::vector<int> inverse(perm.size());
  for (int i = 0; i < std::ssize(perm); ++i) {
    in_batch[i] = in_space[perm[i]];
    inverse[perm[i]] = i;
  }
  return reshape(transpose(reshape(x, in_batch), inverse), result);
}

Tensor space_to_batch_kernel(const Tensor& x, const SpaceToBatchAttrs& attrs) {
  Tensor y = pad(x, batch_block_margins("paddings", x.shape(), attrs));
  const int spatial_axes = static_cast<int>(attrs.block_shape.size());
  for (int i = 0; i < spatial_axes; ++i) {
    if (y.shape()[i + 1] % attrs.block_shape[i] != 0) {
      throw invalid_argument("x is padded to {}, expected multiples of blockShape {}", y.shape(),
                             Shape{attrs.block_shape});
    }
  }
  for (int move = ceil_div(spatial_axes, kAxesPerBatchMove) - 1; move >= 0; --move) {
    y = move_batch_blocks(y, attrs.block_shape, move * kAxesPerBatchMove, true);
  }
  return y;
}

Tensor batch_to_space_kernel(const Tensor& x, const BatchToSpaceAttrs& attrs) {
  const Paddings crops = batch_block_margins("crops", x.shape(), attrs);
  const Shape block = attrs.block_shape;
  if (x.shape()[0] % block.elements() != 0) {
    throw invalid_argument("x has a batch of {}, expected a multiple of the size of blockShape {}", x.shape()[0],
                           block);
  }
  Tensor y = x;
  for (int first = 0; first < block.rank(); first += kAxesPerBatchMove) {
    y = move_batch_blocks(y, attrs.block_shape, first, false);
  }
  std::vector<int> begin;
  Shape size = y.shape();
  for (int axis = 0; axis < y.rank(); ++axis) {
    const auto [before, after] = crops[axis];
    if (before < 0 || after < 0 || before > size[axis] - after) {
      throw invalid_argument("crops has [{},{}] on axis {}, expected a part of its length {}", before, after, axis,
                             size[axis]);
    }
    begin.push_back(before);
    size[axis] -= before + after;
  }
  return slice(y, begin, size.dims());
}

}  // namespace

Tensor depth_to_space(const Tensor& x, int block_size, DataFormat data_format) {
  return run_kernel("DepthToSpace", {x}, DepthBlockAttrs{block_size, data_format});
}

Tensor space_to_depth(const Tensor& x, int block_size, DataFormat data_format) {
  return run_kernel("SpaceToDepth", {x}, DepthBlockAttrs{block_size, data_format});
}

Tensor space_to_batch(const Tensor& x, const std::vector<int>& block_shape, const Paddings& paddings) {
  return run_kernel("SpaceToBatchND", {x}, SpaceToBatchAttrs{block_shape, paddings});
}

Tensor batch_to_space(const Tensor& x, const std::vector<int>& block_shape, const Paddings& crops) {
  return run_kernel("BatchToSpaceND", {x}, BatchToSpaceAttrs{{block_shape, crops}});
}

void register_block_moves(Registry& registry) {
  add_composite(registry, {"DepthToSpace", {"x"}, kAnyDType, kernel(depth_to_space_kernel)});
  add_composite(registry, {"SpaceToDepth", {"x"}, kAnyDType, kernel(space_to_depth_kernel)});
  add_composite(registry, {"SpaceToBatchND", {"x"}, kAnyDType, kernel(space_to_batch_kernel)});
  add_composite(registry, {"BatchToSpaceND", {"x"}, kAnyDType, kernel(batch_to_space_kernel)});
}

}  // namespace fragflow
