#include "glsl/library.h"

#include <vector>

#include "glsl/text.h"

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
int opaque_copy(int x, const int number) { return x | output_page.z << number; }
float opaque_copy(float x, const int number) { return intBitsToFloat(opaque_copy(floatBitsToInt(x), number)); })glsl"},
};

/// Whether `code` calls the entry. A variable of the same name does not count.
bool uses_entry(std::string_view code, const LibraryEntry& entry) {
  const bool is_function = entry.code.find(std::string{entry.name} + '(') != std::string_view::npos;
  for (std::size_t at = find_word(code, entry.name); at != std::string_view::npos;
       at = find_word(code, entry.name, at + 1)) {
    const std::size_t next = code.find_first_not_of(' ', at + entry.name.size());
    if (!is_function || (next != std::string_view::npos && code[next] == '(')) return true;
  }
  return false;
}

}  // namespace

std::span<const LibraryEntry> core_library() { return kCoreLibrary; }

std::string library_for(std::string_view code) {
  std::vector<LibraryEntry> entries{core_library().begin(), core_library().end()};
  entries.insert(entries.end(), guarded_math_library().begin(), guarded_math_library().end());
  std::string needed;
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (uses_entry(code, *entry) || uses_entry(needed, *entry)) needed.insert(0, std::string{entry->code} + '\n');
  }
  return needed;
}

}  // namespace fragflow::glsl
