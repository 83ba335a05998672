#include "programs/index_map.h"

#include <algorithm>
#include <utility>

#include "programs/lanes.h"

namespace fragflow {
namespace {

// Nearly all simplified maps fit this rank, and so share their shaders.
constexpr std::size_t kCommonMapRank = 4;

std::optional<MappedAxis> merge_axes(const MappedAxis& outer, const MappedAxis& inner, Border edge) {
  if (outer.step == 0 && inner.step == 0) return MappedAxis::broadcast(outer.length * inner.length);
  const bool mirrors = (edge == Border::reflect || edge == Border::symmetric) && !outer.is_whole();
  if (mirrors || outer.step != 1 || !inner.is_whole() || outer.stride != inner.stride * inner.size) return {};
  return MappedAxis{outer.length * inner.size, outer.size * inner.size, inner.stride, outer.begin * inner.size};
}

// One member of every axis, in a map padded to the common rank.
std::vector<int> axis_members(const IndexMap& map, int MappedAxis::*member, int divisor = 1) {
  std::vector<int> values(kCommonMapRank - std::min(kCommonMapRank, map.axes.size()), MappedAxis{}.*member);
  for (const MappedAxis& axis : map.axes) values.push_back(axis.*member / divisor);
  return values;
}

bool keeps_texels(const IndexMap& map) {
  const MappedAxis& last = map.axes.back();
  if (last.stride != 1 || last.size != lane_length(map.source) || last.step != 1 || last.begin % 4 != 0) return false;
  return map.edge == Border::fill || last.is_whole() || (map.edge == Border::wrap && last.size % 4 == 0);
}

constexpr ShaderPiece kSourceTexel = R"glsl(
    Texel source_texel(int row, int texel) {
      if (!$shares_rows) return x_texel(row, texel);
      int stored = quotient(row, $sharing.x);
      return x_texel(stored, (row - stored * $sharing.x) * $sharing.y + texel);
    }
)glsl";

/// Makes a program read texels through `source_texel`, from the rows that the source is stored in.
ProgramSpec reading_texels(ProgramSpec spec, const IndexMap& map) {
  const Shape rows = as_rows(map.source);
  const int count = map.rows_in_stored_row;
  spec.inputs = {{"x", Shape{rows[0] / count, rows[1] * count}}};
  spec.constants.push_back({"shares_rows", count > 1});
  spec.uniforms.push_back({"sharing", {count, rows[1] / 4}});
  spec.pieces.insert(spec.pieces.begin(), kSourceTexel);
  return spec;
}

constexpr ShaderPiece kFoldPosition = R"glsl(
    // A position outside its axis, moved inside as the edge says: 1 wraps, 2 and 3 mirror.
    int fold(int position, int size) {
      if ($edge == 1) return position - quotient(position, size) * size;
      int skipped = $edge == 2 ? 1 : 0;
      if ($edge >= 2 && position < 0) return skipped - 1 - position;
      if ($edge >= 2 && position >= size) return size - 1 - skipped - (position - size);
      return position;
    }
    int last_position(int at) { return fold($begin[RANK - 1] + at * $step[RANK - 1], $size[RANK - 1]); }
    int inside_last(int position) { return clamp(position, 0, $size[RANK - 1] - 1); }
    Texel fill_texel() { return Texel($fill, $second_fill, $fill, $fill); }
)glsl";

// Three ways to read lanes `first` to `first + 3` of the output's row that starts at `row` in the source.
constexpr ShaderPiece kReadWholeTexel = R"glsl(
    Texel read_lanes(int row, int first) {
      int position = last_position(first);
      Texel texel = source_texel(row, inside_last(position) >> 2);
      return select(lanes_below(position < 0 ? 0 : $size[RANK - 1] - position), texel, fill_texel());
    }
)glsl";
constexpr ShaderPiece kReadOneElement = R"glsl(
    Texel read_lanes(int row, int first) { return Texel(get_x_flat(row)); }
)glsl";
constexpr ShaderPiece kReadEachElement = R"glsl(
    Texel read_lanes(int row, int first) {
      Texel texel = fill_texel();
      #pragma unroll
      for (int i = 0; i < 4; ++i) {
        int position = last_position(first + i);
        Value element = get_x_flat(row + inside_last(position) * $stride[RANK - 1]);
        if (position == inside_last(position)) texel[i] = element;
      }
      return texel;
    }
)glsl";

constexpr ShaderPiece kCopyMapped = R"glsl(
    Texel mapped_texel(Coords at) {
      int row = $offset;
      bool inside = true;
      #pragma unroll
      for (int axis = 0; axis < $outer_axes; ++axis) {
        int position = fold($begin[axis] + at[axis] * $step[axis], $size[axis]);
        inside = inside && uint(position) < uint($size[axis]);
        row += position * $stride[axis];
      }
      Texel texel = read_lanes(inside ? row : 0, 4 * at[RANK - 1]);
      return inside ? texel : fill_texel();
    }
    void main() {
      Block copied;
      #pragma unroll
      for (int n = 0; n < BLOCK; ++n) { copied[n] = mapped_texel(block_coords(n)); }
      store(copied);
    }
)glsl";

ProgramSpec index_map_spec(const IndexMap& map, DType dtype, double fill, bool real_fill, int block) {
  const bool by_texel = keeps_texels(map);
  const int unit = by_texel ? lane_length(map.source) : 1;  // Strides count rows, or elements.
  const Shape output = axis_members(map, &MappedAxis::length);
  const ShaderPiece read = by_texel ? kReadWholeTexel : map.axes.back().step == 0 ? kReadOneElement : kReadEachElement;
  ProgramSpec spec{.name = "IndexMapProgram",
                   .inputs = {{"x", as_rows(map.source), Access::element}},
                   .output = {.shape = output, .dtype = dtype, .block = block, .block_wraps = true},
                   .constants = {{"edge", static_cast<int>(map.edge)}, {"outer_axes", output.rank() - 1}},
                   .uniforms = {{"offset", map.offset / unit},
                                {"size", axis_members(map, &MappedAxis::size)},
                                {"stride", axis_members(map, &MappedAxis::stride, unit)},
                                {"begin", axis_members(map, &MappedAxis::begin)},
                                {"step", axis_members(map, &MappedAxis::step)},
                                {"fill", value_as(dtype, fill)},
                                {"second_fill", value_as(dtype, real_fill ? 0 : fill)}},
                   .pieces = {kFoldPosition, read, kCopyMapped}};
  return by_texel ? reading_texels(std::move(spec), map) : spec;
}

}  // namespace

IndexMap::IndexMap(const Shape& source) : source{source}, axes(source.rank()) {
  int stride = 1;
  for (int axis = source.rank() - 1; axis >= 0; --axis) {
    axes[axis] = {.length = source[axis], .size = source[axis], .stride = stride};
    stride *= source[axis];
  }
}

Shape IndexMap::output_shape() const {
  std::vector<int> lengths(axes.size());
  std::transform(axes.begin(), axes.end(), lengths.begin(), [](const MappedAxis& axis) { return axis.length; });
  return lengths;
}

IndexMap IndexMap::simplified() const {
  IndexMap result = *this;
  result.axes.clear();
  std::vector<MappedAxis> long_axes;
  for (const MappedAxis& axis : axes) {
    if (axis.length > 1) long_axes.push_back(axis);
    if (axis.length == 1) result.offset += axis.begin * axis.stride;
  }
  for (const MappedAxis& axis : long_axes) {
    const bool holds_lanes = axis.stride == 1 || &axis == &long_axes.back();
    const auto merged = holds_lanes || result.axes.empty() ? std::nullopt : merge_axes(result.axes.back(), axis, edge);
    if (merged) result.axes.pop_back();
    result.axes.push_back(merged.value_or(axis));
  }
  if (result.axes.empty()) result.axes.emplace_back();
  return result;
}

IndexMap IndexMap::over_pairs() const {
  IndexMap result = *this;
  result.source = {static_cast<int>(source.elements()), 2};
  result.offset *= 2;
  for (MappedAxis& axis : result.axes) axis.stride *= 2;
  result.axes.push_back({.length = 2, .size = 2, .stride = 1});
  return result;
}

bool IndexMap::is_reshape() const {
  int elements = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (!axis->is_whole() || (axis->length > 1 && axis->stride != elements)) return false;
    elements *= axis->length;
  }
  return elements == source.elements();
}

IndexMapProgram::IndexMapProgram(const IndexMap& map, DType dtype, double fill, bool real_fill, int block)
    : GPGPUProgram{index_map_spec(map, dtype, fill, real_fill, block)} {}

std::optional<TransposeProgram> TransposeProgram::for_map(IndexMap map, DType dtype) {
  std::vector<MappedAxis>& axes = map.axes;
  if (axes.size() < 2 || !std::all_of(axes.begin(), axes.end(), [](const auto& axis) { return axis.is_whole(); })) {
    return {};
  }
  if (const auto merged = merge_axes(axes.end()[-2], axes.back(), map.edge)) {
    axes.pop_back();
    axes.back() = *merged;
  }
  if (axes.size() < 2 || axes.end()[-2].stride != 1) return {};

  const int lanes = lane_length(map.source);
  const Shape output = axis_members(map, &MappedAxis::length);
  return TransposeProgram{reading_texels(
      {.name = "TransposeProgram",
       .output = {.shape = output, .dtype = dtype, .block = kBlock},
       .constants = {{"outer_axes", output.rank() - 2}},
       .uniforms = {{"first_row", map.offset / lanes}, {"row_stride", axis_members(map, &MappedAxis::stride, lanes)}},
       .pieces = {R"glsl(
    void main() {
      Coords at = block_origin();
      int row = $first_row;
      #pragma unroll
      for (int axis = 0; axis < $outer_axes; ++axis) { row += at[axis] * $row_stride[axis]; }
      Block tile;
      #pragma unroll
      for (int i = 0; i < 4; ++i) {
        int position = min(4 * at[RANK - 1] + i, output_shape[RANK - 1] - 1);
        Texel texel = source_texel(row + position * $row_stride[RANK - 1], at[RANK - 2] >> 2);
        tile[0][i] = texel.x;
        tile[1][i] = texel.y;
        tile[2][i] = texel.z;
        tile[3][i] = texel.w;
      }
      store(tile);
    })glsl"}},
      map)};
}

}  // namespace fragflow
