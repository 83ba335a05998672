#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// What the shader compiler gives to a context. It is plain text, and calls no GL.

namespace fragflow::gl {

/// The words that a vertex shader can pass on. llvmpipe has 128, of which `gl_FragCoord` takes some.
inline constexpr int kRelayedWords = 116;
/// The array of `ivec4` that holds them.
inline constexpr const char* kRelayedUniform = "ff_words";

/// The samplers through which a shader reads the application's textures. It may have one input beside them.
inline constexpr std::array kHostSamplers{"host_plane0", "host_plane1", "host_plane2"};
inline constexpr int kFirstHostUnit = 1;
/// What a shader with a `samplerExternalOES` needs.
inline constexpr std::string_view kExternalExtension = "GL_OES_EGL_image_external_essl3";

struct InputSource {
  std::string name;
  /// If not negative, it is read as an image on this unit, and not through a sampler.
  int image_unit = -1;
};

struct UniformSource {
  std::string name;
  /// If not negative, the place of its first word among the relayed ones.
  int relayed_at = -1;
};

/// A program's shaders, with the names that `Draw::inputs` and `Draw::uniforms` go to. Unused names are allowed.
struct ProgramSource {
  /// A fragment shader, or a compute shader that writes the first image units.
  std::string text;
  /// Empty for a compute shader. Vertices 0 to 2 make a triangle around the viewport, and 3 to 5 one on its left side
  /// and the middle of its right.
  std::string vertex_text;
  /// Whether it has `kRelayedUniform`. A vertex shader that does is a program of its own, which others share.
  bool relays_uniforms = false;
  std::vector<InputSource> inputs;
  std::vector<UniformSource> uniforms;
};

}  // namespace fragflow::gl
