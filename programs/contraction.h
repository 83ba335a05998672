#pragma once

#include <string_view>

namespace fragflow {

/// GLSL that matrix products and convolutions share: a tile of four rows by four columns of the right-hand matrix, and
/// its product with a texel. Only the first `lanes` of the inner axis take part, so padding lanes are never read.
inline constexpr std::string_view kTileCode = R"glsl(
struct Tile { Texel a; Texel b; Texel c; Texel d; };

Tile transposed(Tile t) {
  return Tile(Texel(t.a.x, t.b.x, t.c.x, t.d.x), Texel(t.a.y, t.b.y, t.c.y, t.d.y),
              Texel(t.a.z, t.b.z, t.c.z, t.d.z), Texel(t.a.w, t.b.w, t.c.w, t.d.w));
}

#define ADD_PRODUCT(sum, v, t, lanes) \
  sum += v.x * t.a; if (lanes > 1) sum += v.y * t.b; if (lanes > 2) sum += v.z * t.c; if (lanes > 3) sum += v.w * t.d
)glsl";

}  // namespace fragflow
