#include "programs/sort.h"

#include "base/shapes.h"

namespace fragflow {
namespace {

constexpr int kBinarySearchSteps = 32;

constexpr ShaderPiece kSortKeys = R"glsl(
    // An int in the same order as the value, where both zeros are equal and NaN is largest.
    int sort_key(int value) { return value; }
    int sort_key(float value) {
      int magnitude = floatBitsToInt(value) & 0x7fffffff;
      return magnitude > 0x7f800000 ? 0x7fffffff : floatBitsToInt(value) < 0 ? -magnitude : magnitude;
    }
)glsl";

constexpr ShaderPiece kSortItems = R"glsl(
    const ivec2 NO_ITEM = ivec2(0x7fffffff);  // Fills runs up, and comes after every item.
    bool precedes(ivec2 a, ivec2 b) { return a.x < b.x || (a.x == b.x && a.y < b.y); }
)glsl";

}  // namespace

SortLeavesProgram::SortLeavesProgram(int rows, int length, int run, bool descending, int block)
    : GPGPUProgram{
          {.name = "SortLeavesProgram",
           .inputs = {{"x", Shape{rows, length}, Access::element}},
           .output = {.shape = {rows, ceil_div(length, kLeafLength), run, 2}, .dtype = DType::int32, .block = block},
           .constants = {{"leaf", kLeafLength}},
           .uniforms = {{"flip", descending ? -1 : 0}},
           .pieces = {kSortKeys, kSortItems, R"glsl(
    void main() {
      ivec4 at = block_origin();
      ivec2 items[$leaf];
      #pragma unroll
      for (int i = 0; i < $leaf; ++i) {
        int index = at.y * $leaf + i;
        items[i] = index < x_shape[1] ? ivec2(sort_key(get_x(at.x, index)) ^ $flip, index) : NO_ITEM;
      }
      Block sorted = filled_block(NO_ITEM.xyxy);
      #pragma unroll
      for (int i = 0; i < $leaf; ++i) {
        int place = 0;
        #pragma unroll
        for (int j = 0; j < $leaf; ++j) { place += int(precedes(items[j], items[i])); }
        #pragma unroll
        for (int n = 0; n < BLOCK; ++n) { sorted[n].xy = place == at.z + n ? items[i] : sorted[n].xy; }
      }
      store(sorted);
    })glsl"}}} {}

MergeRunsProgram::MergeRunsProgram(const Shape& items, int run, int block)
    : GPGPUProgram{
          {.name = "MergeRunsProgram",
           .inputs = {"runs"},
           .output = {.shape = {items[0], ceil_div(items[1], 2), run, 2}, .dtype = DType::int32, .block = block},
           .iterations = kBinarySearchSteps,
           .pieces = {kSortItems, R"glsl(
    ivec2 item_at(int row, int run, int i) {
      return run < runs_shape[1] && i < runs_shape[2] ? runs_texel(row, run, i, 0).xy : NO_ITEM;
    }
    void main() {
      ivec4 at = block_origin();
      int left = 2 * at.y;
      // Of the at.z items before this block, `taken` come from the left run.
      int taken = max(at.z - runs_shape[2], 0);
      int most = min(at.z, runs_shape[2]);
      for (int steps = 0; taken < most; ++steps) {
        int middle = taken + ((most - taken) >> 1);
        bool before = precedes(item_at(at.x, left, middle), item_at(at.x, left + 1, at.z - 1 - middle));
        taken = before ? middle + 1 : taken;
        most = before ? most : middle;
      }
      ivec2 next = ivec2(taken, at.z - taken);
      ivec2 a = item_at(at.x, left, next.x);
      ivec2 b = item_at(at.x, left + 1, next.y);
      Block merged;
      #pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        bool from_left = precedes(a, b);
        merged[n] = ivec4(from_left ? a : b, 0, 0);
        next += from_left ? ivec2(1, 0) : ivec2(0, 1);
        ivec2 fetched = item_at(at.x, from_left ? left : left + 1, from_left ? next.x : next.y);
        a = from_left ? fetched : a;
        b = from_left ? b : fetched;
      }
      store(merged);
    })glsl"}}} {}

SearchSortedProgram::SearchSortedProgram(int rows, int length, int count, bool after_equals)
    : GPGPUProgram{{.name = "SearchSortedProgram",
                    .inputs = {{"sorted", Shape{rows, length}}, {"values", Shape{rows, count}}},
                    .output = {.shape = {rows, count}, .dtype = DType::int32},
                    .uniforms = {{"after_equals", after_equals}},
                    .iterations = kBinarySearchSteps,
                    .pieces = {kSortKeys, R"glsl(
    void main() {
      ivec2 at = output_coords();
      int key = sort_key(get_values(at));
      int low = 0;
      int high = sorted_shape[1];
      for (int steps = 0; low < high; ++steps) {
        int middle = low + ((high - low) >> 1);
        int other = sort_key(get_sorted(at.x, middle));
        bool before = other < key || ($after_equals && other == key);
        low = before ? middle + 1 : low;
        high = before ? high : middle;
      }
      set_output(low);
    })glsl"}}} {}

}  // namespace fragflow
