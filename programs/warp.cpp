#include "programs/warp.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kStoreWarpPoint = R"glsl(
    void store_point(int image, vec2 point) {
      // A point a pixel or more outside reads nothing, however far it is.
      bool near = all(greaterThan(point, vec2(-1.0))) && all(lessThan(point, vec2($size)));
      bool valid = near && !is_nan(point.x) && !is_nan(point.y);
      vec2 nearest = sign(point) * (floor(abs(point)) + step(0.5, fract(abs(point))));
      store(valid && image >= 0 ? ivec4(image, floatBitsToInt($nearest ? nearest : point), 0) : ivec4(-1, 0, 0, 0));
    }
)glsl";

constexpr ShaderPiece kWarpTapsCode = R"glsl(
    // The four pixels around a point, in row-major order.
    struct Taps { ivec4 y; ivec4 x; vec4 weight; bvec4 inside; };
    Taps taps_around(ivec4 point, ivec2 size) {
      vec2 position = intBitsToFloat(point.yz);
      vec2 far = position - floor(position);
      ivec4 y = int(floor(position.x)) + ivec4(0, 0, 1, 1);
      ivec4 x = int(floor(position.y)) + ivec4(0, 1, 0, 1);
      vec4 weight = vec2(1.0 - far.x, far.x).xxyy * vec2(1.0 - far.y, far.y).xyxy;
      ivec4 inside = ivec4(lessThan(uvec4(y), uvec4(size.x))) & ivec4(lessThan(uvec4(x), uvec4(size.y)));
      return Taps(y, x, weight, bvec4(inside * int(point.x >= 0)));
    }
)glsl";

constexpr ShaderPiece kStoreTapIndices = R"glsl(
    void store_taps(int image, Taps taps) {
      ivec4 indices = select(taps.inside, (image * $size.x + taps.y) * $size.y + taps.x, ivec4(-1));
      store(select(greaterThan(taps.weight, vec4(0.0)), indices, ivec4(-1)));
    }
)glsl";
constexpr ShaderPiece kStoreTapWeights = R"glsl(
    void store_taps(int image, Taps taps) { store(taps.weight); }
)glsl";

}  // namespace

CropAndResizeProgram::CropAndResizeProgram(const Shape& images, int count, const Extent2& size,
                                           Interpolation interpolation)
    : GPGPUProgram{{.name = "CropAndResizeProgram",
                    .inputs = {"boxes", {"box_indices", {}, Access::element}},
                    .output = {.shape = {count, size[0], size[1], 4}, .dtype = DType::int32, .block = 1},
                    .uniforms = {{"batch", images[0]},
                                 {"size", {images[1], images[2]}},
                                 {"nearest", interpolation == Interpolation::nearest}},
                    .pieces = {kStoreWarpPoint, R"glsl(
    // The last sample lies exactly on the box's end, so that rounding never puts it outside the image.
    float along(float from, float to, int i, int count, int size) {
      float last = float(size - 1);
      if (count == 1) return 0.5 * (from + to) * last;
      return i == count - 1 ? to * last : from * last + float(i) * ((to - from) * last / float(count - 1));
    }
    void main() {
      ivec4 at = block_origin();
      vec4 box = boxes_texel(at.x, 0);
      int image = get_box_indices(at.x);
      vec2 point = vec2(along(box.x, box.z, at.y, output_shape[1], $size.x),
                        along(box.y, box.w, at.z, output_shape[2], $size.y));
      bool inside = all(greaterThanEqual(point, vec2(0.0))) && all(lessThanEqual(point, vec2($size - 1)));
      store_point(inside && image < $batch ? image : -1, point);
    })glsl"}}} {}

TransformProgram::TransformProgram(const Shape& images, const Extent2& size, Interpolation interpolation,
                                   FillMode fill_mode)
    : GPGPUProgram{{.name = "TransformProgram",
                    .inputs = {"transforms"},
                    .output = {.shape = {images[0], size[0], size[1], 4}, .dtype = DType::int32, .block = 1},
                    .uniforms = {{"size", {images[1], images[2]}},
                                 {"nearest", interpolation == Interpolation::nearest},
                                 {"reflect", fill_mode == FillMode::reflect},
                                 {"wrap", fill_mode == FillMode::wrap},
                                 {"constant", fill_mode == FillMode::constant}},
                    .pieces = {kStoreWarpPoint, R"glsl(
    // floor(a / b), where the division alone could fall one short.
    float whole_times(float a, float b) {
      float times = floor(a / b);
      return times + float((times + 1.0) * b <= a);
    }
    float extend(float position, float size) {
      float last = size - 1.0;
      if ($constant) return position;
      if ($reflect) {
        position -= 2.0 * size * whole_times(position, 2.0 * size);
        position = position < size ? position : 2.0 * size - 1.0 - position;
      }
      // TensorFlow counts the turns in lengths of `last`.
      if ($wrap && last > 0.0 && (position < 0.0 || position > last)) {
        position += size * (position < 0.0 ? whole_times(-position, last) + 1.0 : -whole_times(position, last));
      }
      return clamp(position, 0.0, last);
    }
    void main() {
      ivec4 at = block_origin();
      Row row = transforms_row(min(at.x, transforms_shape[0] - 1));
      vec4 a = transforms_texel(row, 0);
      vec4 b = transforms_texel(row, 1);
      float x = float(at.z);
      float y = float(at.y);
      float depth = b.z * x + b.w * y + 1.0;
      vec2 point = vec2(a.w * x + b.x * y + b.y, a.x * x + a.y * y + a.z);
      if (depth != 1.0) point /= depth;
      bool defined_here = depth != 0.0 && !is_nan(point.x) && !is_nan(point.y);
      store_point(defined_here ? at.x : -1, vec2(extend(point.x, float($size.x)), extend(point.y, float($size.y))));
    })glsl"}}} {}

SampleImageProgram::SampleImageProgram(const Shape& images, const Shape& points, Interpolation interpolation)
    : GPGPUProgram{{.name = "SampleImageProgram",
                    .inputs = {"images", "points", "fill"},
                    .output = {.shape = {points[0], points[1], points[2], images[3]}, .block = 1},
                    .constants = {{"taps", interpolation == Interpolation::nearest ? 1 : 4}},
                    .pieces = {kWarpTapsCode, R"glsl(
    void main() {
      ivec4 at = block_origin();
      ivec4 point = points_texel(at.x, at.y, at.z, 0);
      Taps taps = taps_around(point, images_shape.yz);
      vec4 outside = fill_texel(at.w);
      vec4 sum = vec4(0.0);
      #pragma unroll
      for (int i = 0; i < $taps; ++i) {
        vec4 pixel = taps.inside[i] ? images_texel(point.x, taps.y[i], taps.x[i], at.w) : outside;
        if (taps.weight[i] > 0.0) sum += taps.weight[i] * pixel;
      }
      store(sum);
    })glsl"}}} {}

SampleTapsProgram::SampleTapsProgram(const Shape& images, int points, DType dtype)
    : GPGPUProgram{{.name = "SampleTapsProgram",
                    .inputs = {{"points", Shape{points, 4}}},
                    .output = {.shape = {points, 4}, .dtype = dtype, .block = 1},
                    .uniforms = {{"size", {images[1], images[2]}}},
                    .pieces = {kWarpTapsCode, dtype == DType::int32 ? kStoreTapIndices : kStoreTapWeights, R"glsl(
    void main() {
      ivec4 point = points_texel(block_origin().x, 0);
      store_taps(point.x, taps_around(point, $size));
    })glsl"}}} {}

}  // namespace fragflow
