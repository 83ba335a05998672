#pragma once

#include "programs/matmul.h"
#include "programs/window_walk.h"

// Winograd's F(4 x 4, 3 x 3). A convolution is a product of polynomials, and so is known from its values at a few
// points. A tile of 4 x 4 outputs then takes 36 products for each pair of channels, and not 144:
//
//   y = At [sum over c of (G w Gt) * (Bt x B)] A        dw = Gt [sum over tiles of (A dy At) * (Bt x B)] G
//
// Each of the 36 sums is a matrix product. A larger filter is cut into pieces of 1 x 3 x 3, which count as further
// channels.

namespace fragflow {

/// The geometry of a convolution whose strides and dilations are 1. Backward, it is that of the flipped filter on dy.
struct WinogradInfo {
  WinogradInfo(const Conv3DInfo& conv, Direction direction);

  /// Whether it applies, and takes less time than `ConvProgram` or `Conv3DDerFilterProgram`.
  static bool pays(const Conv3DInfo& conv, Direction direction);

  int piece_count() const { return pieces[0] * pieces[1] * pieces[2]; }
  int tile_count() const { return source_shape[0] * tiles[0] * tiles[1] * tiles[2]; }
  /// The source's channels in all pieces, each padded with zeros to whole texels.
  int inner() const;

  /// Of the transformed source and filter.
  MatMulInfo product() const;
  /// Of the transformed source and dy.
  MatMulInfo filter_product() const;

  bool is_backward;
  Shape source_shape;
  Shape target_shape;
  Extent3 source_size;
  Extent3 target_size;
  Extent3 window;
  Extent3 pad;
  Extent3 pieces;
  Extent3 tiles;
};

/// Bt x B for each tile and piece. It reads the source, and writes `[6, tiles, 6, inner]`.
class WinogradInputProgram final : public GPGPUProgram {
 public:
  WinogradInputProgram(const WinogradInfo& info, const Tuning& tuning);
};

/// A dy At for each tile. It reads dy, and writes `[6, tiles, 6, target channels]`.
class WinogradDyProgram final : public GPGPUProgram {
 public:
  WinogradDyProgram(const WinogradInfo& info, const Tuning& tuning);
};

/// G w Gt. It reads the filter, and writes `[6, inner, 6, target channels]`, or backward the transposes.
class WinogradFilterProgram final : public GPGPUProgram {
 public:
  WinogradFilterProgram(const WinogradInfo& info, const Tuning& tuning);
};

/// At m A. It reads the product, the source and the filter, and writes the target. A block with a value that is not
/// finite is summed again directly, because the transforms spread a NaN or an infinity over its tile.
class WinogradOutputProgram final : public GPGPUProgram {
 public:
  WinogradOutputProgram(const WinogradInfo& info, const Tuning& tuning);
};

/// Gt m G. It reads the filter's product, and writes the filter's gradient.
class WinogradDerFilterProgram final : public GPGPUProgram {
 public:
  WinogradDerFilterProgram(const WinogradInfo& info, const Tuning& tuning);
};

}  // namespace fragflow
