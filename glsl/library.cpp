#include "glsl/library.h"

#include <utility>

namespace fragflow::glsl {
namespace {

constexpr LibraryEntry kCoreLibrary[] = {
    {"NAN", "#define NAN uintBitsToFloat(0x7fc00000u)"},
    {"INFINITY", "#define INFINITY uintBitsToFloat(0x7f800000u)"},
    {"is_nan", "bool is_nan(float x) { return (floatBitsToInt(x) & 0x7fffffff) > 0x7f800000; }"},
    {"is_inf", "bool is_inf(float x) { return (floatBitsToInt(x) & 0x7fffffff) == 0x7f800000; }"},
    // The reciprocal is a little low, so each estimate is too: the first by up to n / 2^19, the second by at most 1.
    {"quotient", R"glsl(
int quotient(int n, int d) {
  float reciprocal = 0.999999 / float(d);
  int q = int(float(n) * reciprocal);
  q += int(float(n - q * d) * reciprocal);
  return q + int(n - q * d >= d);
})glsl"},
    // For n below 2^20, half a step is more than the error of the division and the product.
    {"ff_short_quotient", "int ff_short_quotient(int n, int d) { return int((float(n) + 0.5) * (1.0 / float(d))); }"},
    {"select", R"glsl(
vec4 select(bvec4 c, vec4 a, vec4 b) { return mix(b, a, c); }
ivec4 select(bvec4 c, ivec4 a, ivec4 b) { return b ^ ((a ^ b) & -ivec4(c)); })glsl"},
    {"lane", R"glsl(
float lane(vec4 v, int i) {
  vec2 pair = mix(v.xy, v.zw, bvec2(i >= 2));
  return mix(pair.x, pair.y, (i & 1) != 0);
}
int lane(ivec4 v, int i) {
  ivec4 kept = v & -ivec4(equal(ivec4(i), ivec4(0, 1, 2, 3)));
  return kept.x | kept.y | kept.z | kept.w;
})glsl"},
    {"lanes_below", "bvec4 lanes_below(int count) { return lessThan(ivec4(0, 1, 2, 3), ivec4(count)); }"},
    // `x`, but the driver's optimiser can tell neither how it was made nor that it equals a copy of another number.
    // The uniform is 0. Unlike exclusive or, `|` does not cancel when it is applied twice.
    {"opaque_copy", R"glsl(
int opaque_copy(int x, const int number) { return x | ff_page.z << number; }
float opaque_copy(float x, const int number) { return intBitsToFloat(opaque_copy(floatBitsToInt(x), number)); })glsl"},
};

}  // namespace

std::string library_for(Words& words) {
  std::string needed;
  for (const auto entries : {guarded_math_library(), std::span<const LibraryEntry>{kCoreLibrary}}) {
    for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
      // A variable with a function's name does not count.
      const auto word = words.find(entry->name);
      if (word == words.end() || !(word->second || entry->code.starts_with("#define"))) continue;
      needed.insert(0, std::string{entry->code} + '\n');
      words = words_of(entry->code, std::move(words));
    }
  }
  return needed;
}

}  // namespace fragflow::glsl
