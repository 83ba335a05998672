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

// Half a tile at a time, which a CPU has the registers for. `pair` is xy or zw.
#define ADD_PRODUCT(sum, v, t, lanes, pair) \
  sum.pair += v.x * t.a.pair; if (lanes > 1) sum.pair += v.y * t.b.pair; \
  if (lanes > 2) sum.pair += v.z * t.c.pair; if (lanes > 3) sum.pair += v.w * t.d.pair
)glsl";

/// GLSL for a block of running sums, `sums[side * BLOCK + n]`, that is `$sides` texels wide. A wider block uses each
/// fetch more often. It is followed by one of the two pieces below, which give
///   SHARERS                      how many runs of `main` share a sum, each taking every SHARERS-th step
///   void store_sums(int texel)
inline constexpr ShaderPiece kSumsCode = R"glsl(
Texel sums[$sides * BLOCK];

#define side_of(texel) ((texel) & (SHARERS - 1))

void clear_sums() {
#pragma unroll
  for (int side = 0; side < $sides; ++side) {
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { sums[side * BLOCK + n] = Texel(0); }
  }
}
)glsl";

/// One run of `main` has the whole block, whose span is `$sides`.
inline constexpr ShaderPiece kOwnSumsCode = R"glsl(
const int SHARERS = 1;

void store_sums(int texel) {
  Block column;
#pragma unroll
  for (int side = 0; side < $sides; ++side) {
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { column[n] = sums[side * BLOCK + n]; }
    store(side, column);
  }
}
)glsl";

/// A fragment can write only one side. So two neighbours each take every other step for both their sides. `dFdx` is the
/// right one's value less the left one's: with the left one's sign turned it adds their halves, and rounds as any
/// addition does.
inline constexpr ShaderPiece kPairedSumsCode = R"glsl(
const int SHARERS = 2;

void store_sums(int texel) {
  float turn = float(2 * side_of(texel) - 1);
  Block own;
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) {
    own[n] = select(bvec4(turn < 0.0), dFdx(turn * sums[n]), dFdx(turn * sums[BLOCK + n]));
  }
  store(own);
}
)glsl";

/// How a product's block is two texels wide, if it is.
struct Sides {
  /// A row must be whole pairs of texels. Fragments pair up only where `may_pair` says that it is worth the exchange.
  Sides(const Tuning& tuning, int row_length, bool may_pair)
      : stage{tuning.products.stage},
        count{texels_for(row_length) % 2 == 0 && (stage == Stage::compute || may_pair) ? tuning.sides : 1} {}

  int sharers() const { return stage == Stage::compute ? 1 : count; }

  /// Adds the stage, the span, `$sides` and the code of the sums.
  ProgramSpec complete(ProgramSpec spec) const {
    spec.stage = stage;
    spec.output.span = count / sharers();
    spec.unrolled *= sharers();
    spec.constants.push_back({"sides", count});
    spec.pieces.insert(spec.pieces.begin(), {kSumsCode, sharers() > 1 ? kPairedSumsCode : kOwnSumsCode});
    return spec;
  }

  Stage stage;
  int count;
};

}  // namespace fragflow
