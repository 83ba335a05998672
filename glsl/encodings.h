#pragma once

#include <string_view>

#include "glsl/layout.h"

namespace fragflow::glsl {

/// In checked mode, the int that stands where a float would be NaN.
inline constexpr std::string_view kPoisonInt = "-0x5eadbeef";

/// How a shader spells an encoding.
struct EncodingNames {
  /// In front of `vec4`, `sampler` and `image`.
  std::string_view prefix;
  std::string_view image_format;
  std::string_view encode{};
  std::string_view decode{};
};

inline EncodingNames names_of(Encoding encoding) {
  if (encoding == Encoding::integer) return {"i", "rgba32i"};
  if (encoding == Encoding::real_bits) return {"u", "rgba32ui", "floatBitsToUint", "uintBitsToFloat"};
  return {"", encoding == Encoding::real_half ? "rgba16f" : "rgba32f"};
}

}  // namespace fragflow::glsl
