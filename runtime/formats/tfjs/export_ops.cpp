#include "runtime/formats/tfjs/export_ops.h"

#include <algorithm>
#include <limits>

#include "base/shapes.h"
#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/core/apply.h"
#include "runtime/formats/common/axes.h"
#include "runtime/graph/lengths.h"
#include "runtime/ops/block_moves.h"
#include "runtime/ops/creation.h"
#include "runtime/ops/gather.h"
#include "runtime/ops/joining.h"
#include "runtime/ops/reductions.h"
#include "runtime/ops/resize.h"
#include "runtime/ops/scatter.h"
#include "runtime/ops/shaping.h"
#include "runtime/ops/slicing.h"
#include "runtime/ops/sorting.h"
#include "runtime/ops/views.h"
#include "runtime/ops/windows.h"
#include "runtime/tape/user_ops.h"

namespace fragflow {
namespace {

/// Some axes of the first input, counted from the start; by default all.
std::vector<int> plain_axes(const ExportCall& call, const std::optional<std::vector<int>>& given) {
  const int rank = call.in[0].rank();
  const std::vector<int> all = numbers_below(rank);
  std::vector<int> axes = given.value_or(all);
  for (int& axis : axes) axis = normalize_axis("axis", axis, rank);
  return axes;
}

Tensor pairs_constant(const ExportCall& call, const Paddings& pairs) {
  HostTensor values{DType::int32, {static_cast<int>(pairs.size()), 2}};
  for (const auto& pair : pairs) values.ints.insert(values.ints.end(), pair.begin(), pair.end());
  return host_tensor(std::move(values), call.backend);
}

Tensors export_strided_slice(const ExportCall& call) {
  StridedSliceAttrs cut = call.attrs<StridedSliceAttrs>();
  const std::size_t entries = cut.begin.size();
  cut.strides.resize(entries, 1);
  const int dropped = cut.shrink_axis_mask & ~cut.new_axis_mask & ~cut.ellipsis_mask;
  if (dropped != 0 && cut.strides != std::vector(entries, 1)) {
    // TensorFlow.js mixes up the axes if it strides and drops some at once.
    cut.shrink_axis_mask = 0;
    cut.begin_mask &= ~dropped;
    cut.end_mask &= ~dropped;
    for (std::size_t i = 0; i < entries; ++i) {
      if ((dropped >> i & 1) == 0) continue;
      cut.end[i] = cut.begin[i] == -1 ? std::numeric_limits<int>::max() : cut.begin[i] + 1;
      cut.strides[i] = 1;
    }
    return {strided_slice(strided_slice(call.in[0], cut), {.begin = std::vector(entries, 0),
                                                           .end = std::vector(entries, 1),
                                                           .end_mask = (1 << entries) - 1 - dropped,
                                                           .ellipsis_mask = cut.ellipsis_mask,
                                                           .shrink_axis_mask = dropped})};
  }
  return call.as("StridedSlice", {call.in[0], call.list(cut.begin), call.list(cut.end), call.list(cut.strides)},
                 {{"begin_mask", cut.begin_mask},
                  {"end_mask", cut.end_mask},
                  {"ellipsis_mask", cut.ellipsis_mask},
                  {"new_axis_mask", cut.new_axis_mask},
                  {"shrink_axis_mask", cut.shrink_axis_mask}});
}

void add_shaping_exports(ExportRules& rules) {
  using C = ExportCall&;
  rules[&kIdentity] = rules[&kWiden] = [](C c) { return c.as("Identity", c.in); };
  rules[&kCustomGradient] = [](C c) { return c.as("Identity", {c.in[0]}); };
  rules[&kUserProgram] = [](C c) -> Tensors {
    throw unimplemented(
        "the program {} cannot be saved: no model file holds shader source, since loading it would run that code. Save "
        "the variables with save_checkpoint, and trace the function again",
        c.attrs<SharedProgram>()->spec().name);
  };
  rules[&kStopGradient] = [](C c) { return c.as("StopGradient", c.in); };
  for (const OpDef* op : {&kReshape, &kBroadcastTo}) {
    rules[op] = [op](C c) {
      return c.as(std::string{op->name}, {c.in[0], c.lengths_or(c.attrs<TargetShapeAttrs>().shape.dims())});
    };
  }
  rules[&kExpandDims] = [](C c) { return c.as("ExpandDims", {c.in[0], c.number(c.attrs<ExpandDimsAttrs>().dim)}); };
  rules[&kSqueeze] = [](C c) {
    const std::vector<int> axes = plain_axes(c, c.attrs<SqueezeAttrs>().axes);
    return c.as("Squeeze", c.in, axes.empty() ? Attrs{} : Attrs{{"squeeze_dims", axes}});
  };
  rules[&kTranspose] = [](C c) {
    std::vector<int> perm = c.attrs<TransposeAttrs>().perm;
    for (int axis = perm.empty() ? c.in[0].rank() : 0; axis-- > 0;) perm.push_back(axis);
    return c.as("Transpose", {c.in[0], c.list(plain_axes(c, perm))});
  };
  rules[&kTile] = [](C c) { return c.as("Tile", {c.in[0], c.lengths_or(c.attrs<TileAttrs>().reps)}); };
  rules[&kReverse] = [](C c) {
    return c.as("ReverseV2", {c.in[0], c.list(plain_axes(c, c.attrs<ReverseAttrs>().dims))});
  };
  rules[&kSlice] = [](C c) {
    const int rank = c.in[0].rank();
    auto [begin, size] = c.attrs<SliceAttrs>();
    begin.resize(rank, 0);
    size.resize(rank, -1);
    if (!c.lengths.defined()) return c.as("Slice", {c.in[0], c.list(begin), c.list(size)});
    // The lengths are the starts and then the sizes, on some axes that follow the first.
    const Tensors box = split(c.lengths_or({}), 2);
    const Paddings others{{1, rank - 1 - box[0].shape()[0]}};
    return c.as("Slice", {c.in[0], pad(box[0], others), pad(box[1], others, -1)});
  };
  rules[&kStridedSlice] = export_strided_slice;
  rules[&kPad] = [](C c) {
    const auto& [paddings, value] = c.attrs<ConstantPadAttrs>();
    if (value == 0) return c.as("Pad", {c.in[0], pairs_constant(c, paddings)});
    return c.as("PadV2", {c.in[0], pairs_constant(c, paddings), c.number(value, c.result().dtype)});
  };
  rules[&kMirrorPad] = [](C c) {
    const auto& [paddings, mode] = c.attrs<MirrorPadAttrs>();
    return c.as("MirrorPad", {c.in[0], pairs_constant(c, paddings)},
                {{"mode", std::string{mode == MirrorMode::reflect ? "REFLECT" : "SYMMETRIC"}}});
  };
}

void add_joining_exports(ExportRules& rules) {
  using C = ExportCall&;
  rules[&kConcat] = [](C c) {
    Tensors inputs = c.in;
    inputs.push_back(c.number(c.attrs<JoinAttrs>().axis));
    return c.as("ConcatV2", inputs, {{"N", static_cast<int>(c.in.size())}});
  };
  rules[&kPack] = [](C c) {
    const int axis = normalize_axis("axis", c.attrs<JoinAttrs>().axis, c.result().shape.rank());
    return c.as("Pack", c.in, {{"axis", axis}, {"N", static_cast<int>(c.in.size())}});
  };
  rules[&kUnpack] = [](C c) {
    return c.as("Unpack", c.in, {{"axis", c.attrs<JoinAttrs>().axis}, {"num", static_cast<int>(c.node.types.size())}});
  };
  rules[&kSplit] = [](C c) {
    const auto& [count, sizes, axis] = c.attrs<SplitAttrs>();
    const Attrs attrs{{"num_split", static_cast<int>(c.node.types.size())}};
    return count ? c.as("Split", {c.number(axis), c.in[0]}, attrs)
                 : c.as("SplitV", {c.in[0], c.list(sizes), c.number(axis)}, attrs);
  };
  rules[&kDepthToSpace] = [](C c) {
    const auto [block, format] = c.attrs<DepthBlockAttrs>();
    if (format == DataFormat::channels_last) {
      return c.as(block == 1 ? "Identity" : "DepthToSpace", c.in,
                  {{"block_size", block}, {"data_format", std::string{"NHWC"}}});
    }
    return Tensors{from_channels_last(depth_to_space(to_channels_last(c.in[0], format), block), format)};
  };
  rules[&kSpaceToDepth] = [](C c) {
    const auto [block, format] = c.attrs<DepthBlockAttrs>();
    const Tensor x = to_channels_last(c.in[0], format);
    const Lengths n = lengths_of(x);
    const Tensor rows = reshape_to(x, {n[0], n[1] / block, block, n[2] / block, n[3] * block});
    const Tensor y =
        reshape_to(transpose(rows, {0, 1, 3, 2, 4}), {n[0], n[1] / block, n[2] / block, n[3] * block * block});
    return Tensors{from_channels_last(y, format)};
  };
  const auto block_move = [](C c, const SpaceToBatchAttrs& attrs) {
    return c.as(std::string{c.node.op->name}, {c.in[0], c.list(attrs.block_shape), pairs_constant(c, attrs.margins)});
  };
  rules[&kSpaceToBatch] = [=](C c) { return block_move(c, c.attrs<SpaceToBatchAttrs>()); };
  rules[&kBatchToSpace] = [=](C c) { return block_move(c, c.attrs<BatchToSpaceAttrs>()); };
}

void add_indexing_exports(ExportRules& rules) {
  using C = ExportCall&;
  rules[&kGather] = [](C c) {
    const auto& options = c.attrs<GatherAttrs>();
    const int batch_dims = options.batch_dims + (options.batch_dims < 0 ? c.in[1].rank() : 0);
    return c.as("GatherV2", {c.in[0], c.in[1], c.number(options.axis)}, {{"batch_dims", batch_dims}});
  };
  rules[&kGatherNd] = [](C c) { return c.as("GatherNd", c.in); };
  // TensorFlow.js's OneHot takes no depth below 2.
  rules[&kOneHot] = [](C c) {
    const auto& [depth, options] = c.attrs<OneHotAttrs>();
    const Tensor places =
        apply_op(c.backend, kRange, RangeAttrs{.stop = static_cast<double>(depth), .dtype = DType::int32});
    return Tensors{where(equal(expand_dims(c.in[0], -1), places), c.number(options.on_value, options.dtype),
                         c.number(options.off_value, options.dtype))};
  };
  rules[&kDenseBincount] = [](C c) {
    const auto [size, binary_output] = c.attrs<BincountAttrs>();
    const Tensor weights = c.in[1].defined() ? c.in[1] : host_tensor({.shape = {0}}, c.backend);
    return c.as("DenseBincount", {c.in[0], c.number(size), weights}, {{"binary_output", binary_output}});
  };
  rules[&kTopK] = [](C c) { return c.as("TopKV2", {c.in[0], c.number(c.attrs<TopKAttrs>().k)}, {{"sorted", true}}); };
  for (const OpDef* op : {&kResizeBilinear, &kResizeNearest}) {
    rules[op] = [op](C c) {
      const Extent2& size = c.attrs<ResizeAttrs>().size;
      const ResizeOptions& options = c.attrs<ResizeAttrs>().options;
      return c.as(std::string{op->name}, {c.in[0], c.lengths_or({size[0], size[1]})},
                  {{"align_corners", options.align_corners}, {"half_pixel_centers", options.half_pixel_centers}});
    };
  }
  rules[&kZerosLike] = rules[&kOnesLike] = [](C c) { return c.as(std::string{c.node.op->name}, c.in); };
  rules[&kFill] = [](C c) {
    const auto& [shape, value, dtype] = c.attrs<FillAttrs>();
    return c.as("Fill", {c.lengths_or(shape.dims()), c.number(value, dtype)}, {{"T", dtype}});
  };
  rules[&kRange] = [](C c) {
    const auto& [start, stop, step, dtype] = c.attrs<RangeAttrs>();
    return c.as("Range", {c.number(start, dtype), c.number(stop, dtype), c.number(step, dtype)}, {{"Tidx", dtype}});
  };
}

void add_reduction_exports(ExportRules& rules) {
  using C = ExportCall&;
  for (const OpDef* op : {&kSum, &kMean, &kProd, &kMax, &kMin, &kAll, &kAny}) {
    rules[op] = [op](C c) {
      const auto& [axes, keep_dims] = c.attrs<ReduceAttrs>();
      return c.as(std::string{op->name}, {cast(c.in[0], c.result().dtype), c.list(plain_axes(c, axes.list()))},
                  {{"keep_dims", keep_dims}});
    };
  }
  rules[&kArgMax] = rules[&kArgMin] = [](C c) {
    return c.as(std::string{c.node.op->name}, {c.in[0], c.number(c.attrs<ArgReduceAttrs>().axis)});
  };
  rules[&kCumsum] = rules[&kCumprod] = [](C c) {
    const auto& [axis, options] = c.attrs<ScanAttrs>();
    return c.as(std::string{c.node.op->name}, {c.in[0], c.number(normalize_axis("axis", axis, c.in[0].rank()))},
                {{"exclusive", options.exclusive}, {"reverse", options.reverse}});
  };
}

}  // namespace

Tensor ExportCall::number(double value, DType dtype) const {
  using Limits = std::numeric_limits<int>;
  HostTensor scalar{dtype};
  if (dtype == DType::float32 || dtype == DType::complex64) {
    scalar.floats = {static_cast<float>(value)};
    scalar.floats.resize(dtype == DType::complex64 ? 2 : 1);
  } else {
    scalar.ints = {static_cast<int>(std::clamp<double>(value, Limits::min(), Limits::max()))};
  }
  return host_tensor(std::move(scalar), backend);
}

const ExportRules& export_rules() {
  static const ExportRules all = [] {
    ExportRules rules;
    for (const auto add : {add_elementwise_exports, add_network_exports, add_shaping_exports, add_joining_exports,
                           add_indexing_exports, add_reduction_exports}) {
      add(rules);
    }
    return rules;
  }();
  return all;
}

}  // namespace fragflow
