#include "programs/suppression.h"

#include "base/shapes.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kScoreKeys = R"glsl(
const int NO_KEY = -0x7fffffff;
int key_of(float score) {
  int magnitude = floatBitsToInt(score) & 0x7fffffff;
  return magnitude > 0x7f800000 ? NO_KEY : floatBitsToInt(score) < 0 ? -magnitude : magnitude;
}
float score_of(int key) { return intBitsToFloat(key < 0 ? -key | (1 << 31) : key); }
int key_above(float score, float threshold) {
  return key_of(score) > key_of(threshold) && !is_nan(threshold) ? key_of(score) : NO_KEY;
}
)glsl";

}  // namespace

ScoreKeysProgram::ScoreKeysProgram(const Shape& scores, float threshold)
    : GPGPUProgram{{.name = "ScoreKeysProgram",
                    .inputs = {{"scores", scores}},
                    .output = {scores, DType::int32},
                    .uniforms = {{"threshold", threshold}},
                    .pieces = {kScoreKeys, R"glsl(
void main() { set_output(key_above(get_scores(output_coords()), $threshold)); }
)glsl"}}} {}

BestKeysProgram::BestKeysProgram(const Shape& keys, int texels_per_part)
    : GPGPUProgram{{.name = "BestKeysProgram",
                    .inputs = {{"keys", keys}},
                    .output = {{keys[0], ceil_div(texels_for(keys[1]), texels_per_part), 2}, DType::int32, 1},
                    .uniforms = {{"texels", texels_per_part}},
                    .iterations = texels_per_part,
                    .pieces = {kScoreKeys, R"glsl(
void main() {
  ivec3 at = block_origin();
  Row row = keys_row(at.x);
  ivec2 best = ivec2(NO_KEY, -1);
  int end = min((at.y + 1) * $texels, (keys_shape[1] + 3) >> 2);
  for (int texel = at.y * $texels; texel < end; ++texel) {
    ivec4 four = select(lanes_below(keys_shape[1] - 4 * texel), keys_texel(row, texel), ivec4(NO_KEY));
    #pragma unroll
    for (int n = 0; n < 4; ++n) { best = four[n] > best.x ? ivec2(four[n], 4 * texel + n) : best; }
  }
  store(best.xyxy);
})glsl"}}} {}

KeepWinnerProgram::KeepWinnerProgram(const Shape& parts, const Shape& winners, int round)
    : GPGPUProgram{{.name = "KeepWinnerProgram",
                    .inputs = {{"parts", parts}, {"winners", winners}},
                    .output = {winners, DType::int32, 1},
                    .uniforms = {{"round", round}},
                    .iterations = parts[1],
                    .pieces = {kScoreKeys, R"glsl(
void main() {
  ivec3 at = block_origin();
  ivec2 best = at.y < $round ? winners_texel(at.x, at.y, 0).xy : ivec2(NO_KEY, -1);
  for (int part = 0; at.y == $round && part < parts_shape[1]; ++part) {
    ivec2 other = parts_texel(at.x, part, 0).xy;
    best = other.x > best.x ? other : best;
  }
  store(best.xyxy);
})glsl"}}} {}

SuppressProgram::SuppressProgram(const Shape& keys, const Shape& boxes, int round,
                                 const NonMaxSuppressionOptions& options, bool drops_at_threshold)
    : GPGPUProgram{{.name = "SuppressProgram",
                    .inputs = {{"keys", keys}, "winners", {"boxes", boxes}},
                    .output = {keys, DType::int32, 1},
                    .constants = {{"is_soft", options.soft_nms_sigma > 0}, {"drops_at_threshold", drops_at_threshold}},
                    .uniforms = {{"round", round},
                                 {"lists_per_image", keys[0] / boxes[0]},
                                 {"iou", options.iou_threshold},
                                 {"threshold", options.score_threshold},
                                 {"decay", options.soft_nms_sigma > 0 ? -0.5F / options.soft_nms_sigma : 0.0F}},
                    .pieces = {kScoreKeys, R"glsl(
// The lower corner, then the upper. One that is not finite has no area.
vec4 box_at(int list, int index) {
  int image = quotient(list, $lists_per_image);
  vec4 box = boxes_texel(image, index, boxes_shape[2] == 1 ? 0 : list - image * $lists_per_image, 0);
  bool is_finite = all(lessThan(floatBitsToInt(box) & 0x7fffffff, ivec4(0x7f800000)));
  return is_finite ? vec4(min(box.xy, box.zw), max(box.xy, box.zw)) : vec4(0.0);
}
float area_of(vec4 box) { return max(box.z - box.x, 0.0) * max(box.w - box.y, 0.0); }

// It compares products, since a quotient that should equal the threshold may be rounded either way.
int lowered(int key, vec4 box, vec4 winner) {
  float common_area = area_of(vec4(max(box.xy, winner.xy), min(box.zw, winner.zw)));
  float whole_area = common_area > 0.0 ? area_of(box) + area_of(winner) - common_area : 1.0;
  if ($drops_at_threshold ? common_area >= $iou * whole_area : !$is_soft && common_area > $iou * whole_area) return NO_KEY;
  float overlap = common_area / whole_area;
  return $is_soft && overlap > 0.0 ? key_above(score_of(key) * exp($decay * overlap * overlap), $threshold) : key;
}

void main() {
  ivec2 at = block_origin();
  ivec4 four = select(lanes_below(keys_shape[1] - 4 * at.y), keys_texel(at.x, at.y), ivec4(NO_KEY));
  // If any box is left, there was a winner.
  if (four != ivec4(NO_KEY)) {
    int best = winners_texel(at.x, $round, 0).y;
    vec4 winner = box_at(at.x, best);
    #pragma unroll
    for (int n = 0; n < 4; ++n) {
      int index = min(4 * at.y + n, keys_shape[1] - 1);
      four[n] = four[n] == NO_KEY || index == best ? NO_KEY : lowered(four[n], box_at(at.x, index), winner);
    }
  }
  store(four);
})glsl"},
                    .unrolled = 8}} {}

ListWinnersProgram::ListWinnersProgram(const Shape& winners, int count, DType dtype)
    : GPGPUProgram{{.name = "ListWinnersProgram",
                    .inputs = {{"winners", winners}},
                    .output = {{winners[0], count}, dtype},
                    .constants = {{"gives_scores", dtype == DType::float32}},
                    .pieces = {kScoreKeys, R"glsl(
void main() {
  ivec2 at = output_coords();
  int index = at.y < winners_shape[1] ? get_winners(at.x, at.y, 1) : -1;
  set_output($gives_scores ? Value(index < 0 ? 0.0 : score_of(get_winners(at.x, at.y, 0))) : Value(index));
})glsl"}}} {}

}  // namespace fragflow
