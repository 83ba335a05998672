#pragma once

#include "base/shapes.h"
#include "fragflow/gpgpu_program.h"
#include "programs/tuning.h"

namespace fragflow {

/// GLSL that matrix products and convolutions share: a tile of four rows by four columns of the right-hand matrix, and
/// its product with a texel. Only the first `lanes` of the inner axis take part, so padding lanes are never read.
inline constexpr ShaderPiece kTileCode = R"glsl(
struct Tile { Texel a; Texel b; Texel c; Texel d; };

Tile transposed(Tile t) {
  return Tile(Texel(t.a.x, t.b.x, t.c.x, t.d.x), Texel(t.a.y, t.b.y, t.c.y, t.d.y),
              Texel(t.a.z, t.b.z, t.c.z, t.d.z), Texel(t.a.w, t.b.w, t.c.w, t.d.w));
}

#define ADD_PRODUCT(sum, v, t, lanes) \
  sum += v.x * t.a; if (lanes > 1) sum += v.y * t.b; if (lanes > 2) sum += v.z * t.c; if (lanes > 3) sum += v.w * t.d
)glsl";

/// GLSL for a block of running sums that `$sides` fragments, 1 or 2, work out together.
///
/// A fragment can write only one block, which bounds how often it can use what it fetches. So two neighbours, with the
/// same rows and adjacent texels, each take every other step of the sum for both their blocks, `sums[side * BLOCK +
/// n]`, and fetch the rows' values half as often. `dFdx` is the right one's value less the left one's: with the left
/// one's sign turned it adds their halves, and rounds as any addition does.
inline constexpr ShaderPiece kSumsCode = R"glsl(
Texel sums[$sides * BLOCK];

int side_of(int texel) { return texel & ($sides - 1); }

void clear_sums() {
#pragma unroll
  for (int side = 0; side < $sides; ++side) {
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { sums[side * BLOCK + n] = Texel(0); }
  }
}

Block own_sums(int texel) {
  Block own;
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) {
    own[n] = sums[n];
    if ($sides == 2) {
      float turn = float(2 * side_of(texel) - 1);
      vec4 left = dFdx(turn * vec4(sums[n]));
      vec4 right = dFdx(turn * vec4(sums[($sides - 1) * BLOCK + n]));
      own[n] = Texel(select(bvec4(turn < 0.0), left, right));
    }
  }
  return own;
}
)glsl";

/// `$sides` for a float output with rows of this length. A block's row must be whole pairs of texels.
inline int sides_for(const Tuning& tuning, int row_length) {
  return tuning.pairs_fragments && texels_for(row_length) % 2 == 0 ? 2 : 1;
}

}  // namespace fragflow
