#include "programs/resize.h"

#include <algorithm>

#include "base/shapes.h"
#include "programs/blend.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kResizePositions = R"glsl(
    // An axis is its scale, its centre, and 1 if its corners are aligned.
    float linear_position(int i, vec3 axis, int size) {
      return clamp((float(i) + axis.y) * axis.x - axis.y, 0.0, float(size - 1));
    }
    int nearest_position(int i, vec3 axis, int size) {
      float position = (float(i) + axis.y) * axis.x;
      return min(int(position) + int(axis.z > 0.0 && fract(position) >= 0.5), size - 1);
    }
)glsl";

ShaderValue resized_axis_value(const ResizedAxis& axis) {
  return {axis.scale, axis.centre, axis.aligned ? 1.0F : 0.0F};
}

// A bound on the source pixels that one output pixel advances by, in halves; 0 if sharing columns would not pay.
int half_pixels_per_step(const ResizedAxis& axis, int block) {
  constexpr int kExactPositions = 1 << 22;  // Past this, float32 positions advance in jumps.
  if (block == 1 || axis.scale > 1 || axis.length > kExactPositions) return 0;
  return axis.scale > 0.5F ? 2 : 1;
}

ProgramSpec resize_backprop_spec(const Shape& dy, const ResizedAxis& axis, bool nearest) {
  constexpr int kSearchSteps = 32;
  constexpr int kMaxPartSteps = kLoopBudget / 2;
  // The output pixels within one source pixel either way, and a margin for positions rounded to float32.
  const double reach = axis.scale > 0 ? 2.0 / axis.scale + 3 + (axis.length >> 20) : axis.length;
  const int steps = static_cast<int>(std::min<double>(reach, axis.length));
  const int parts = ceil_div(steps, kMaxPartSteps);
  return {.name = "ResizeBackpropProgram",
          .inputs = {{"dy", dy}},
          .output = {.shape = {parts, dy[0], axis.size, dy[2], dy[3]}, .block = 1, .full_precision = parts > 1},
          .constants = {{"nearest", nearest}},
          .uniforms = {{"axis", resized_axis_value(axis)}, {"steps", ceil_div(steps, parts)}},
          .iterations = kSearchSteps + ceil_div(steps, parts),
          .pieces = {kResizePositions, R"glsl(
    // How far past `pixel` output `i` reads.
    float lead(int i, int pixel) {
      if ($nearest) return float(nearest_position(i, $axis, output_shape[2]) - pixel);
      float position = linear_position(i, $axis, output_shape[2]);
      return float(min(int(position), output_shape[2] - 1) - pixel) + fract(position);
    }
    void main() {
      Coords at = block_origin();
      int first = 0;
      int high = dy_shape[1];
      for (int steps = 0; first < high; ++steps) {
        int middle = first + ((high - first) >> 1);
        bool before = lead(middle, at[2]) <= -1.0;
        first = before ? middle + 1 : first;
        high = before ? high : middle;
      }
      first += at[0] * $steps;
      int end = min(first + $steps, dy_shape[1]);
      vec4 sum = vec4(0.0);
      for (int i = first; i < end && lead(i, at[2]) < 1.0; ++i) {
        sum += (1.0 - abs(lead(i, at[2]))) * dy_texel(at[1], i, at[3], at[4]);
      }
      store(sum);
    })glsl"}};
}

}  // namespace

ResizedAxis::ResizedAxis(int size, int length, bool align_corners, bool half_pixel_centers)
    : size{size},
      length{length},
      scale{align_corners && length > 1 ? static_cast<float>(size - 1) / static_cast<float>(length - 1)
                                        : static_cast<float>(size) / static_cast<float>(length)},
      centre{half_pixel_centers ? 0.5F : 0.0F},
      aligned{align_corners} {}

ResizeBilinearProgram::ResizeBilinearProgram(const ResizeInfo& resize, int block)
    : GPGPUProgram{{.name = "ResizeBilinearProgram",
                    .inputs = {"x"},
                    .output = {.shape = resize.out_shape(), .block = block},
                    .constants = {{"halves", half_pixels_per_step(resize.x, block)},
                                  {"columns", ceil_div((block - 1) * half_pixels_per_step(resize.x, block), 2) + 2}},
                    .uniforms = {{"y_axis", resized_axis_value(resize.y)}, {"x_axis", resized_axis_value(resize.x)}},
                    .pieces = {kResizePositions, kBlendCode, R"glsl(
    void main() {
      ivec4 at = block_origin();
      float y = linear_position(at.y, $y_axis, x_shape[1]);
      ivec2 rows = min(int(y) + ivec2(0, 1), x_shape[1] - 1);
      vec4 columns[$columns];
      int first;
      Block resized;
      #pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        float x = linear_position(at.z + n, $x_axis, x_shape[2]);
        if (n == 0 || $halves == 0) {
          first = int(x);
          #pragma unroll
          for (int i = 0; i < $columns; ++i) {
            int column = min(first + i, x_shape[2] - 1);
            columns[i] = blend(x_texel(at.x, rows.x, column, at.w), x_texel(at.x, rows.y, column, at.w), fract(y));
          }
        }
        vec4 left = columns[0];
        vec4 right = columns[1];
        int passed = min(int(x) - first, (n * $halves + 1) / 2);
        #pragma unroll
        for (int i = 0; i < $columns; ++i) {
          if (i > 0 && i <= (n * $halves + 1) / 2 && i == passed) {
            left = columns[i];
            right = columns[min(i + 1, $columns - 1)];
          }
        }
        resized[n] = blend(left, right, x - float(first + passed));
      }
      store(resized);
    })glsl"}}} {}

ResizeNearestNeighborProgram::ResizeNearestNeighborProgram(const ResizeInfo& resize, DType dtype, int block)
    : GPGPUProgram{{.name = "ResizeNearestNeighborProgram",
                    .inputs = {"x"},
                    .output = {.shape = resize.out_shape(), .dtype = dtype, .block = block},
                    .uniforms = {{"y_axis", resized_axis_value(resize.y)}, {"x_axis", resized_axis_value(resize.x)}},
                    .pieces = {kResizePositions, R"glsl(
    void main() {
      ivec4 at = block_origin();
      int row = nearest_position(at.y, $y_axis, x_shape[1]);
      Block resized;
      #pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        resized[n] = x_texel(at.x, row, nearest_position(at.z + n, $x_axis, x_shape[2]), at.w);
      }
      store(resized);
    })glsl"}}} {}

ResizeBackpropProgram::ResizeBackpropProgram(const Shape& dy, const ResizedAxis& axis, bool nearest)
    : GPGPUProgram{resize_backprop_spec(dy, axis, nearest)} {}

}  // namespace fragflow
