#include "programs/scatter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fragflow {

SegmentSumInfo::SegmentSumInfo(int updates, int segments, Shape inner, DType dtype)
    : updates{updates},
      segments{segments},
      inner{std::move(inner)},
      dtype{dtype},
      chunk{std::clamp(static_cast<int>(std::sqrt(updates)), 1, kMaxChunk)},
      chunks{updates / chunk} {}

ChunkSumProgram::ChunkSumProgram(const SegmentSumInfo& sum)
    : GPGPUProgram{
          {.name = "ChunkSumProgram",
           .inputs = {{"updates", Shape{sum.updates, sum.inner[0], sum.inner[1]}}, {"order", {}, Access::element}},
           .output = {.shape = {sum.chunks, sum.inner[0], sum.inner[1]},
                      .dtype = sum.dtype,
                      .block = 1,
                      .full_precision = true},
           .uniforms = {{"chunk", sum.chunk}},
           .iterations = sum.chunk,
           .pieces = {R"glsl(
    void main() {
      ivec3 at = block_origin();
      Texel sum = Texel(0);
      for (int i = 0; i < $chunk; ++i) sum += updates_texel(get_order(at.x * $chunk + i), at.y, at.z);
      store(sum);
    })glsl"}}} {}

SegmentSumProgram::SegmentSumProgram(const SegmentSumInfo& sum)
    : GPGPUProgram{{.name = "SegmentSumProgram",
                    .inputs = {{"updates", Shape{sum.updates, sum.inner[0], sum.inner[1]}},
                               {"order", {}, Access::element},
                               {"starts", {}, Access::element},
                               {"chunk_sums", Shape{sum.chunks, sum.inner[0], sum.inner[1]}}},
                    .output = {.shape = {sum.segments, sum.inner[0], sum.inner[1]}, .dtype = sum.dtype, .block = 1},
                    .uniforms = {{"chunk", sum.chunk}},
                    .iterations = 2 * (sum.chunk - 1) + sum.chunks,
                    .pieces = {R"glsl(
    void main() {
      ivec3 at = block_origin();
      int start = get_starts(at.x);
      int end = get_starts(at.x + 1);
      int first_chunk = quotient(start + $chunk - 1, $chunk);
      int chunks = max(quotient(end, $chunk) - first_chunk, 0);
      Texel sum = Texel(0);
      for (int i = start; i < end - chunks * $chunk; ++i) {
        int position = i < first_chunk * $chunk ? i : i + chunks * $chunk;
        sum += updates_texel(get_order(position), at.y, at.z);
      }
      for (int i = 0; i < chunks; ++i) sum += chunk_sums_texel(first_chunk + i, at.y, at.z);
      store(sum);
    })glsl"}}} {}

LastUpdateProgram::LastUpdateProgram(int segments)
    : GPGPUProgram{{.name = "LastUpdateProgram",
                    .inputs = {"order", "starts"},
                    .output = {.shape = {segments}, .dtype = DType::int32},
                    .pieces = {R"glsl(
    void main() {
      int end = get_starts(output_index() + 1);
      set_output(end > get_starts(output_index()) ? get_order(end - 1) : -1);
    })glsl"}}} {}

}  // namespace fragflow
