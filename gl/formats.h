#pragma once

#include <utility>

#include "gl/context.h"
#include "gl/functions.h"

namespace fragflow::gl {

/// The most render targets, samplers and images that one draw uses, whatever the device offers.
inline constexpr int kMaxTargets = 8;
inline constexpr int kMaxTextureUnits = 32;
inline constexpr int kMaxImageUnits = 16;

/// A format's names in GL. `layout` and `type` are the one pair that every driver can read it back as.
struct FormatEnums {
  GLenum internal;
  GLenum layout;
  GLenum type;
};

inline FormatEnums enums_of(Format format) {
  if (format == Format::int32) return {GL_RGBA32I, GL_RGBA_INTEGER, GL_INT};
  if (format == Format::float_bits) return {GL_RGBA32UI, GL_RGBA_INTEGER, GL_UNSIGNED_INT};
  return {static_cast<GLenum>(format == Format::float16 ? GL_RGBA16F : GL_RGBA32F), GL_RGBA, GL_FLOAT};
}

/// No 32-bit or integer format can be filtered, and with any other filter the texture would read as (0, 0, 0, 1).
inline constexpr std::pair<GLenum, GLint> kSampling[] = {{GL_TEXTURE_MIN_FILTER, GL_NEAREST},
                                                         {GL_TEXTURE_MAG_FILTER, GL_NEAREST},
                                                         {GL_TEXTURE_WRAP_S, GL_CLAMP_TO_EDGE},
                                                         {GL_TEXTURE_WRAP_T, GL_CLAMP_TO_EDGE}};

/// Gives the bound array texture its parameters and memory.
inline void allocate_storage(const Functions& gl, const TextureSpec& spec) {
  for (const auto& [parameter, value] : kSampling) gl.TexParameteri(GL_TEXTURE_2D_ARRAY, parameter, value);
  const auto [internal, layout, type] = enums_of(spec.format);
  if (gl.TexStorage3D != nullptr) {
    gl.TexStorage3D(GL_TEXTURE_2D_ARRAY, 1, internal, spec.width, spec.height, spec.layers);
  } else {
    gl.TexImage3D(GL_TEXTURE_2D_ARRAY, 0, internal, spec.width, spec.height, spec.layers, 0, layout, type, nullptr);
  }
}

}  // namespace fragflow::gl
