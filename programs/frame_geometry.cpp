#include "programs/frame_geometry.h"

#include <algorithm>
#include <cmath>

#include "programs/blend.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kRegionInUniforms = R"glsl(
vec4 region_box(int region) { return $region; }
float region_angle(int region) { return $angle; }
)glsl";

constexpr ShaderPiece kRegionInTensor = R"glsl(
vec4 region_box(int i) { return vec4(get_regions(i, 0), get_regions(i, 1), get_regions(i, 2), get_regions(i, 3)); }
float region_angle(int i) { return get_regions(i, 4); }
)glsl";

constexpr ShaderPiece kFrameMapping = R"glsl(
struct Mapping {
  vec2 centre;
  mat2 axes;   // Its columns are the view's axes in the frame, of length 1.
  vec2 scale;  // The frame's pixels for one of the view's, along those.
  vec2 reach;  // From the view's middle to the edges of the region, in its pixels.
  bool is_usable;
};

bool is_finite(float x) { return !is_nan(x) && !is_inf(x); }

Mapping mapping_of(int region) {
  vec4 box = region_box(region);
  float angle = region_angle(region);
  bool is_usable = is_finite(box.x) && is_finite(box.y) && is_finite(box.z) && is_finite(box.w) && is_finite(angle) &&
                   min(box.z, box.w) > 0.0;
  if (!is_usable) return Mapping(vec2(0.0), mat2(1.0), vec2(1.0), vec2(0.0), false);
  vec2 direction = angle == 0.0 ? vec2(1.0, 0.0) : cos_and_sin(angle);
  vec2 size = $orientation.x == 0.0 ? box.wz : box.zw;
  vec2 stretched = size / $view_size;
  vec2 scale = $fit == 0 ? stretched : vec2($fit == 1 ? max(stretched.x, stretched.y) : min(stretched.x, stretched.y));
  mat2 axes = mat2(direction, -direction.y, direction.x) * mat2($orientation.xy, $orientation.zw);
  return Mapping(box.xy, axes, scale, 0.5 * min(size / scale, $view_size), true);
}

vec2 to_frame(Mapping m, vec2 point) { return m.centre + m.axes * ((point - 0.5 * $view_size) * m.scale); }
vec2 to_view(Mapping m, vec2 point) { return ((point - m.centre) * m.axes) / m.scale + 0.5 * $view_size; }
// A pixel whose centre is on an edge belongs to the side after it. The margin makes that so whatever the rounding.
bool is_shown(Mapping m, vec2 point) {
  vec2 offset = point - 0.5 * $view_size + 1.0 / 256.0;
  return m.is_usable && all(lessThan(abs(offset), m.reach));
}
)glsl";

/// Takes a step in the view to one in the region: the options, undone from the last to the first. It is by columns.
std::array<float, 4> orientation_of(const FrameGeometry& geometry) {
  std::array<float, 4> columns{geometry.mirror ? -1.0F : 1.0F, 0, 0, 1};
  for (const int column : {0, 2}) {
    float& x = columns[column];
    float& y = columns[column + 1];
    for (int turn = 0; turn < (geometry.quarter_turns & 3); ++turn) y = -std::exchange(x, y);
    if (geometry.flip) y = -y;
  }
  return columns;
}

}  // namespace

ProgramSpec FrameGeometry::added_to(ProgramSpec spec) const {
  const std::array<float, 4> orientation = orientation_of(*this);
  spec.pieces.insert(spec.pieces.begin(), {region ? kRegionInUniforms : kRegionInTensor, kFrameMapping});
  spec.uniforms.insert(spec.uniforms.end(),
                       {{"view_size", {static_cast<float>(view_size[0]), static_cast<float>(view_size[1])}},
                        {"orientation", std::span<const float>{orientation}},
                        {"fit", static_cast<int>(fit)}});
  if (region) {
    const auto [x, y, width, height, angle] = *region;
    spec.uniforms.insert(spec.uniforms.end(), {{"region", {x, y, width, height}}, {"angle", angle}});
  } else {
    spec.inputs.insert(spec.inputs.begin(), {"regions", Shape{regions, 5}, Access::element});
  }
  return spec;
}

double FrameGeometry::largest_scale() const {
  // A detector's box, once widened, may well be larger than the frame.
  if (!region) return 2.0 * std::max(frame_size[0], frame_size[1]) / std::min(view_size[0], view_size[1]);
  const bool is_turned = (quarter_turns & 1) != 0;
  return std::max(1.0 * region->width / view_size[is_turned ? 1 : 0],
                  1.0 * region->height / view_size[is_turned ? 0 : 1]);
}

FramePointsProgram::FramePointsProgram(const FrameGeometry& geometry, const Shape& points)
    : GPGPUProgram{geometry.added_to(
          {.name = "FramePointsProgram", .inputs = {{"points", points}}, .output = {points}, .pieces = {R"glsl(
void main() {
  ivec3 at = output_coords();
  Mapping m = mapping_of(at.x);
  vec2 point = to_frame(m, vec2(get_points(at.x, at.y, 0), get_points(at.x, at.y, 1)));
  set_output(at.z > 1 ? get_points(at) : !m.is_usable ? NAN : at.z == 0 ? point.x : point.y);
})glsl"}})} {}

FrameBoxesProgram::FrameBoxesProgram(const FrameGeometry& geometry, const Shape& boxes)
    : GPGPUProgram{geometry.added_to({.name = "FrameBoxesProgram",
                                      .inputs = {{"boxes", boxes}},
                                      .output = {.shape = boxes, .block = 1},
                                      .pieces = {R"glsl(
void main() {
  ivec3 at = block_origin();
  Mapping m = mapping_of(at.x);
  vec4 box = boxes_texel(at.x, at.y, 0);
  vec2 middle = to_frame(m, 0.5 * (box.yx + box.wz));
  vec2 reach = mat2(abs(m.axes[0]), abs(m.axes[1])) * (0.5 * abs(box.wz - box.yx) * m.scale);
  store(m.is_usable ? vec4(middle - reach, middle + reach).yxwz : vec4(NAN));
})glsl"}})} {}

FrameMaskProgram::FrameMaskProgram(const FrameGeometry& geometry, const Shape& mask)
    : GPGPUProgram{geometry.added_to({.name = "FrameMaskProgram",
                                      .inputs = {{"mask", mask}},
                                      .output = {{mask[0], geometry.frame_size[1], geometry.frame_size[0], mask[3]}},
                                      .pieces = {kBlendCode, R"glsl(
void main() {
  ivec4 at = output_coords();
  Mapping m = mapping_of(at.x);
  vec2 point = to_view(m, vec2(at.zy) + 0.5);
  if (!is_shown(m, point)) {
    set_output(0.0);
    return;
  }
  ivec2 size = mask_shape.zy;
  vec2 place = clamp(point * (vec2(size) / $view_size) - 0.5, vec2(0.0), vec2(size - 1));
  ivec2 a = ivec2(place);
  ivec2 b = min(a + 1, size - 1);
  vec2 t = place - vec2(a);
  set_output(blend(blend(get_mask(at.x, a.y, a.x, at.w), get_mask(at.x, a.y, b.x, at.w), t.x),
                   blend(get_mask(at.x, b.y, a.x, at.w), get_mask(at.x, b.y, b.x, at.w), t.x), t.y));
})glsl"}})} {}

}  // namespace fragflow
