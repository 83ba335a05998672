#include <algorithm>
#include <limits>

#include "base/shapes.h"
#include "runtime/formats/tflite/ops/op_table.h"

// Ops that make, measure and rearrange tensors.

namespace fragflow::tflite {
namespace {

constexpr std::pair<std::string_view, std::string_view> kShapingTwins[] = {
    {"BATCH_TO_SPACE_ND", "BatchToSpaceND"},
    {"BROADCAST_ARGS", "BroadcastArgs"},
    {"BROADCAST_TO", "BroadcastTo"},
    {"EXPAND_DIMS", "ExpandDims"},
    {"FILL", "Fill"},
    {"MATRIX_DIAG", "MatrixDiag"},
    {"MATRIX_SET_DIAG", "MatrixSetDiag"},
    {"RANGE", "Range"},
    {"RANK", "Rank"},
    {"REVERSE_V2", "ReverseV2"},
    {"SHAPE", "Shape"},
    {"SLICE", "Slice"},
    {"SPACE_TO_BATCH_ND", "SpaceToBatchND"},
    {"TILE", "Tile"},
    {"TRANSPOSE", "Transpose"},
};

/// The shape is the second operand if that is a vector, and otherwise in the options, where [0] is a scalar's.
Op reshape_op(const Operator& op) {
  const std::vector<int> listed = op.options(OptionsKind::reshape).list<int>(0);
  return [shape = listed == std::vector{0} ? Shape{} : Shape{listed}](OpInputs& in) {
    const Tensor given = in.optional(1);
    return reshape(in[0], given.defined() && given.rank() == 1 ? Shape{in.ints(1)} : shape);
  };
}

/// Makes ends that count from their begins count from the start of their axes.
void resolve_offsets(StridedSliceOptions& slice, const Shape& shape) {
  const auto count =
      static_cast<int>(std::min({slice.begin.size(), slice.end.size(), slice.strides.size(), std::size_t{31}}));
  const auto has = [](int mask, int entry) { return (mask >> entry & 1) != 0; };
  int left = 0;
  for (int i = 0; i < count; ++i) left += has(slice.new_axis_mask, i) && !has(slice.ellipsis_mask, i) ? 0 : 1;
  for (int i = 0, axis = 0; i < count; ++i) {
    if (has(slice.ellipsis_mask, i)) {
      axis = shape.rank() - --left;
      continue;
    }
    if (has(slice.new_axis_mask, i)) continue;
    --left;
    const std::int64_t length = shape[axis++];
    const int back = slice.strides[i] < 0 ? 1 : 0;
    const std::int64_t asked =
        has(slice.begin_mask, i) ? back * length : slice.begin[i] + (slice.begin[i] < 0 ? length : 0);
    const std::int64_t end = std::clamp<std::int64_t>(asked, -back, length - back) + slice.end[i];
    slice.end[i] = static_cast<int>(std::clamp(end, -length - 1, length));
  }
}

Op strided_slice_op(const Operator& op) {
  const Table options = op.options(OptionsKind::strided_slice);
  const StridedSliceOptions masks{.begin_mask = options.scalar<int>(0),
                                  .end_mask = options.scalar<int>(1),
                                  .ellipsis_mask = options.scalar<int>(2),
                                  .new_axis_mask = options.scalar<int>(3),
                                  .shrink_axis_mask = options.scalar<int>(4)};
  return [masks, has_offsets = options.scalar<bool>(5)](OpInputs& in) {
    StridedSliceOptions slice = masks;
    slice.begin = in.ints(1);
    slice.end = in.ints(2);
    slice.strides = in.ints(3);
    if (has_offsets) resolve_offsets(slice, in[0].shape());
    return strided_slice(in[0], slice);
  };
}

Tensor padded(const OpInputs& in) { return pad(in[0], in.paddings(1), in.has(2) ? in.number(2) : 0); }

Attrs mirror_pad_attrs(const Operator& op) {
  const int mode = op.options(OptionsKind::mirror_pad).scalar<std::uint8_t>(0);
  if (mode > 1) throw invalid_argument("the mode is {}, expected 0 or 1", mode);
  return {{"mode", std::string{mode == 0 ? "REFLECT" : "SYMMETRIC"}}};
}

/// The first field of an op's options, which must count its results.
int result_count(const Operator& op, OptionsKind kind) {
  const int count = op.options(kind).scalar<int>(0);
  if (count != std::ssize(op.outputs))
    throw invalid_argument("it has {} outputs, expected {}", op.outputs.size(), count);
  return count;
}

void add_joining_rows(RowTable& table) {
  table.add("CONCATENATION", {1, Arity::kMany}, [](const Operator& op) {
    const Table options = op.options(OptionsKind::concatenation);
    // Scalars are joined as if they were vectors.
    const auto join = [axis = options.scalar<int>(0)](OpInputs& in) {
      return in[0].rank() == 0 ? stack(in.all(), axis) : concat(in.all(), axis);
    };
    return activated(join, activation_in(options, 1));
  });
  table.add_twin("PACK", "Pack", [](const Operator& op) {
    return Attrs{{"axis", op.options(OptionsKind::pack).scalar<int>(1)}};
  });
  table.add_twin("UNPACK", "Unpack", [](const Operator& op) {
    return Attrs{{"num", result_count(op, OptionsKind::unpack)},
                 {"axis", op.options(OptionsKind::unpack).scalar<int>(1)}};
  });
  table.add_twin("SPLIT", "Split", [](const Operator& op) {
    return Attrs{{"num_split", result_count(op, OptionsKind::split)}};
  });
  table.add_twin("SPLIT_V", "SplitV", [](const Operator& op) {
    return Attrs{{"num_split", result_count(op, OptionsKind::split_v)}};
  });
}

}  // namespace

void add_shaping_rows(RowTable& table) {
  RowTable rows;
  for (const auto& [name, twin] : kShapingTwins) rows.add_twin(name, twin);
  add_joining_rows(rows);
  rows.add("RESHAPE", {1, 2}, reshape_op);
  rows.add("STRIDED_SLICE", 4, strided_slice_op);
  rows.add_plain("PAD", {2, 3}, padded);
  rows.add_plain("PADV2", {2, 3}, padded);
  rows.add_twin("MIRROR_PAD", "MirrorPad", mirror_pad_attrs);
  rows.add_twin("SQUEEZE", "Squeeze", [](const Operator& op) {
    return Attrs{{"squeeze_dims", op.options(OptionsKind::squeeze).list<int>(0)}};
  });
  const auto blocks = [](OptionsKind kind) {
    return [kind](const Operator& op) { return Attrs{{"block_size", op.options(kind).scalar<int>(0)}}; };
  };
  rows.add_twin("DEPTH_TO_SPACE", "DepthToSpace", blocks(OptionsKind::depth_to_space));
  rows.add_twin("SPACE_TO_DEPTH", "SpaceToDepth", blocks(OptionsKind::space_to_depth));
  for (auto& [name, row] : rows) row.keeps_range = true;
  table.merge(rows);
}

}  // namespace fragflow::tflite
