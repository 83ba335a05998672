#include "runtime/ops/block_moves.h"

#include <algorithm>

#include "fragflow/indexing.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/slicing.h"

// Moves of blocks of pixels to and from the channels or the batch. Each ends in a transpose and a reshape.

namespace fragflow {
namespace {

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
    const int h = derived_length("the height", height, new_height);
    const int w = derived_length("the width", width, new_width);
    const int c = derived_length("the depth", channels, new_channels);
    return channels_last ? Shape{batch, h, w, c} : Shape{batch, c, h, w};
  }

  bool channels_last;
  int batch, height, width, channels;
};

bool can_be_multiple(int length, std::int64_t divisor) { return length == kUnknownLength || length % divisor == 0; }

TensorType depth_to_space_type(const Tensor& x, const DepthBlockAttrs& attrs) {
  const DepthBlockImages in{x.shape(), attrs};
  const std::int64_t b = attrs.block_size;
  if (!can_be_multiple(in.channels, b * b)) {
    throw invalid_argument("x has {} channels, expected a multiple of blockSize squared, {}", in.channels, b * b);
  }
  return {x.dtype(), in.with(in.height * b, in.width * b, in.channels / (b * b))};
}

Tensor depth_to_space_kernel(const Tensor& x, const TensorType& result, const DepthBlockAttrs& attrs) {
  const DepthBlockImages in{x.shape(), attrs};
  const int b = attrs.block_size;
  const int depth = DepthBlockImages{result.shape, attrs}.channels;
  const Tensor moved = in.channels_last
                           ? transpose(reshape(x, {in.batch, in.height, in.width, b, b, depth}), {0, 1, 3, 2, 4, 5})
                           : transpose(reshape(x, {in.batch, b, b, depth, in.height, in.width}), {0, 3, 4, 1, 5, 2});
  return view_as(moved, result.shape);
}

TensorType space_to_depth_type(const Tensor& x, const DepthBlockAttrs& attrs) {
  const DepthBlockImages in{x.shape(), attrs};
  const int b = attrs.block_size;
  if (!can_be_multiple(in.height, b) || !can_be_multiple(in.width, b)) {
    throw invalid_argument("x is {} x {} pixels, expected multiples of blockSize, {}", in.height, in.width, b);
  }
  const std::int64_t area = checked_length("blockSize squared", std::int64_t{b} * b);
  return {x.dtype(), in.with(in.height / b, in.width / b, in.channels * area)};
}

Tensor space_to_depth_kernel(const Tensor& x, const TensorType& result, const DepthBlockAttrs& attrs) {
  const DepthBlockImages out{result.shape, attrs};
  const int b = attrs.block_size;
  const int depth = DepthBlockImages{x.shape(), attrs}.channels;
  const Tensor moved = out.channels_last
                           ? transpose(reshape(x, {out.batch, out.height, b, out.width, b, depth}), {0, 1, 3, 2, 4, 5})
                           : transpose(reshape(x, {out.batch, depth, out.height, b, out.width, b}), {0, 3, 5, 1, 2, 4});
  return view_as(moved, result.shape);
}

Tensor depth_block_gradient(const Backprop& g) {
  return apply_op(&g.op == &kDepthToSpace ? kSpaceToDepth : kDepthToSpace, {g.dy}, g.attrs<DepthBlockAttrs>());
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

TensorType space_to_batch_type(const Tensor& x, const SpaceToBatchAttrs& attrs) {
  const Shape padded = padding_map(x.shape(), batch_block_margins("paddings", x.shape(), attrs)).output_shape();
  Shape shape = padded;
  for (int axis = 1; axis <= std::ssize(attrs.block_shape); ++axis) {
    const int block = attrs.block_shape[axis - 1];
    if (!can_be_multiple(padded[axis], block)) {
      throw invalid_argument("x is padded to {}, expected multiples of blockShape {}", padded,
                             Shape{attrs.block_shape});
    }
    shape[axis] = derived_length("a spatial length", padded[axis], padded[axis] / block);
    shape[0] = derived_length("the batch", shape[0], std::int64_t{shape[0]} * block);
  }
  return {x.dtype(), shape};
}

Tensor space_to_batch_kernel(const Tensor& x, const SpaceToBatchAttrs& attrs) {
  Tensor y = pad(x, batch_block_margins("paddings", x.shape(), attrs));
  for (int move = ceil_div(static_cast<int>(attrs.block_shape.size()), kAxesPerBatchMove) - 1; move >= 0; --move) {
    y = move_batch_blocks(y, attrs.block_shape, move * kAxesPerBatchMove, true);
  }
  return y;
}

Tensor space_to_batch_gradient(const Backprop& g) {
  return apply_op(kBatchToSpace, {g.dy}, BatchToSpaceAttrs{g.attrs<SpaceToBatchAttrs>()});
}

TensorType batch_to_space_type(const Tensor& x, const BatchToSpaceAttrs& attrs) {
  const Paddings crops = batch_block_margins("crops", x.shape(), attrs);
  const Shape block = attrs.block_shape;
  Shape shape = x.shape();
  if (!can_be_multiple(shape[0], block.elements())) {
    throw invalid_argument("x has a batch of {}, expected a multiple of the size of blockShape {}", shape[0], block);
  }
  shape[0] = derived_length("the batch", shape[0], shape[0] / block.elements());
  for (int axis = 1; axis <= block.rank(); ++axis) {
    const auto [before, after] = crops[axis];
    const int whole = derived_length("a spatial length", shape[axis], std::int64_t{shape[axis]} * block[axis - 1]);
    const std::int64_t rest = std::int64_t{whole} - before - after;
    if (before < 0 || after < 0 || (rest < 0 && whole != kUnknownLength)) {
      throw invalid_argument("crops has [{},{}] on axis {}, expected a part of its length {}", before, after, axis,
                             whole);
    }
    shape[axis] = derived_length("a cropped length", whole, rest);
  }
  return {x.dtype(), shape};
}

Tensor batch_to_space_kernel(const Tensor& x, const TensorType& result, const BatchToSpaceAttrs& attrs) {
  Tensor y = x;
  for (int first = 0; first < std::ssize(attrs.block_shape); first += kAxesPerBatchMove) {
    y = move_batch_blocks(y, attrs.block_shape, first, false);
  }
  std::vector<int> begin{0};
  for (const auto& sides : attrs.margins) begin.push_back(sides[0]);
  return slice(y, begin, result.shape.dims());
}

Tensor batch_to_space_gradient(const Backprop& g) {
  const auto& attrs = g.attrs<BatchToSpaceAttrs>();
  return space_to_batch(g.dy, attrs.block_shape, attrs.margins);
}

// The cell that each tap of each window reads on a spatial axis, `[windows, taps]`, or -1 in the padding.
HostTensor cells_of_taps(const Conv2DInfo& conv, int axis) {
  HostTensor cells{.dtype = DType::int32, .shape = {conv.out_size[axis], conv.filter_size[axis]}};
  cells.ints.reserve(expect_host_entries("the taps of an axis", cells.shape.elements()));
  for (std::int64_t window = 0; window < cells.shape[0]; ++window) {
    for (std::int64_t tap = 0; tap < cells.shape[1]; ++tap) {
      const std::int64_t cell = window * conv.strides[axis] + tap * conv.dilations[axis] - conv.pad_before[axis];
      cells.ints.push_back(cell >= 0 && cell < conv.in_size[axis] ? static_cast<int>(cell) : -1);
    }
  }
  return cells;
}

Tensor image_patches_kernel(const Tensor& x, const Window<2>& window) {
  expect_rank("images", x.shape(), 4);
  const Shape image = with_length(x.shape(), 0, 1);
  if (!is_known(image))
    throw invalid_argument("images has shape {}, expected known lengths after the batch", x.shape());
  const Conv2DInfo conv = compute_conv2d_info(image, window, image[3]);
  const int depth = span_of({conv.filter_size[0], conv.filter_size[1], image[3]}, 0, 3);
  const Shape shape{x.shape()[0], conv.out_size[0], conv.out_size[1], depth};
  expect_lengths("the output", shape);
  const Tensor rows = gather(x, host_tensor(cells_of_taps(conv, 0), x), {.axis = 1});
  const Tensor cells = gather(rows, host_tensor(cells_of_taps(conv, 1), x), {.axis = 3});
  return reshape(transpose(cells, {0, 1, 3, 2, 4, 5}), shape);
}

constexpr OpDef kImagePatches{
    .name = "ExtractImagePatches", .inputs = {"images"}, .dtypes = kAnyDType, .run = kernel<image_patches_kernel>};

}  // namespace

void fields(AttrReader& in, DepthBlockAttrs& attrs) {
  in.required("blockSize", attrs.block_size)
      .choice("dataFormat", attrs.data_format,
              {{"NHWC", DataFormat::channels_last}, {"NCHW", DataFormat::channels_first}});
}

void fields(AttrReader& in, SpaceToBatchAttrs& attrs) {
  in.required("blockShape", attrs.block_shape).required("paddings", attrs.margins);
}

void fields(AttrReader& in, BatchToSpaceAttrs& attrs) {
  in.required("blockShape", attrs.block_shape).required("crops", attrs.margins);
}

constexpr OpDef kDepthToSpace{.name = "DepthToSpace",
                              .inputs = {"x"},
                              .dtypes = kAnyDType,
                              .infer = infer<depth_to_space_type>,
                              .run = kernel<depth_to_space_kernel>,
                              .gradients = {{"x", {}, depth_block_gradient}}};

constexpr OpDef kSpaceToDepth{.name = "SpaceToDepth",
                              .inputs = {"x"},
                              .dtypes = kAnyDType,
                              .infer = infer<space_to_depth_type>,
                              .run = kernel<space_to_depth_kernel>,
                              .gradients = {{"x", {}, depth_block_gradient}}};

constexpr OpDef kSpaceToBatch{.name = "SpaceToBatchND",
                              .inputs = {"x"},
                              .dtypes = kAnyDType,
                              .infer = infer<space_to_batch_type>,
                              .run = kernel<space_to_batch_kernel>,
                              .gradients = {{"x", {}, space_to_batch_gradient}}};

constexpr OpDef kBatchToSpace{.name = "BatchToSpaceND",
                              .inputs = {"x"},
                              .dtypes = kAnyDType,
                              .infer = infer<batch_to_space_type>,
                              .run = kernel<batch_to_space_kernel>,
                              .gradients = {{"x", {}, batch_to_space_gradient}}};

Tensor depth_to_space(const Tensor& x, int block_size, DataFormat data_format) {
  return apply_op(kDepthToSpace, {x}, DepthBlockAttrs{block_size, data_format});
}

Tensor space_to_depth(const Tensor& x, int block_size, DataFormat data_format) {
  return apply_op(kSpaceToDepth, {x}, DepthBlockAttrs{block_size, data_format});
}

Tensor space_to_batch(const Tensor& x, const std::vector<int>& block_shape, const Paddings& paddings) {
  return apply_op(kSpaceToBatch, {x}, SpaceToBatchAttrs{block_shape, paddings});
}

Tensor batch_to_space(const Tensor& x, const std::vector<int>& block_shape, const Paddings& crops) {
  return apply_op(kBatchToSpace, {x}, BatchToSpaceAttrs{{block_shape, crops}});
}

Tensor extract_image_patches(const Tensor& x, const Window<2>& window) { return apply_op(kImagePatches, {x}, window); }

void register_block_moves(Registry& registry) {
  registry.add({&kDepthToSpace, &kSpaceToDepth, &kSpaceToBatch, &kBatchToSpace});
}

}  // namespace fragflow
