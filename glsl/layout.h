#pragma once

#include <cstdint>
#include <optional>

#include "base/shapes.h"

namespace fragflow::glsl {

/// How a tensor's row-major values are dealt out to texels. It says nothing of the shape, so a reshape keeps it.
///
/// The values are cut into rows, and each row into texels of four. Row r goes to plane `r % planes`, so that a fragment
/// which writes one texel to each plane covers a block of neighbouring rows. Within a plane, texels are numbered by
/// position: `r / planes * texels() + texel`.
struct Layout {
  int rows = 1;
  int row_length = 1;
  /// A power of two.
  int planes = 1;
  /// If not 0, the rows come in runs of this many, each padded to whole blocks.
  int run = 0;

  int texels() const { return texels_for(row_length); }
  /// The unused rows after each run.
  int gap() const { return run == 0 ? 0 : -run & (planes - 1); }
  /// The number of a row, with the gaps before it counted.
  std::int64_t stored_row(int row) const { return run == 0 ? row : row + std::int64_t{row / run} * gap(); }
  /// The texels in each plane.
  std::int64_t positions() const { return ceil_div(stored_row(rows), planes) * texels(); }

  /// Whether both put each value in the same place.
  bool matches(const Layout& other) const {
    return rows == other.rows && row_length == other.row_length && planes == other.planes && gap() == other.gap() &&
           (gap() == 0 || run == other.run);
  }

  /// Whether, in lines of this many rows, the four rows from each multiple of four on have one position.
  bool keeps_fours(int line) const {
    return planes >= 4 && (run == line || (run % 4 == 0 && (line % 4 == 0 || line == rows)));
  }

  /// The same texels described as rows of another length, if they can be.
  std::optional<Layout> with_row_length(int length) const {
    if (length == row_length) return *this;
    if (planes != 1 || length % 4 != 0 || row_length % 4 != 0) return std::nullopt;
    return Layout{.rows = static_cast<int>(std::int64_t{rows} * row_length / length), .row_length = length};
  }
};

/// Each matrix of the last two axes in four planes: the smallest layout that keeps its fours.
inline Layout tiled_layout(const Shape& view) {
  const int rows = span_of(view, 0, view.rank() - 1);
  return {rows, view[-1], 4, view.rank() < 3 || view[-2] % 4 == 0 || view[-2] == rows ? 0 : view[-2]};
}

/// How a plane's positions lie in a texture: row by row, and on into further pages. Layer = page * planes + plane.
struct Fold {
  /// A power of two.
  int width = 1;
  /// A power of two if there are several pages.
  int height = 1;
  int pages = 1;
  /// The unused rows before the first position, if there is one page.
  int top = 0;
};

/// What a texture's words are to a shader.
enum class Encoding : char { real, real_half, integer, real_bits };

/// All that a shader needs to know of a texture.
struct Placement {
  Layout layout;
  Fold fold;
  Encoding encoding = Encoding::real;
};

}  // namespace fragflow::glsl
