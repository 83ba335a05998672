#pragma once

namespace fragflow::glsl {

/// How a shader reads a texel.
enum class Fetch : char {
  lod,    ///< `textureLod` at its centre.
  texel,  ///< `texelFetch`.
  image,  ///< `imageLoad`, for as many inputs as there are image units. The others take `lod`.
};

/// What the device, its tuning and the backend's options ask of a shader.
struct Dialect {
  bool desktop = false;
  bool computes = false;
  Fetch fetch = Fetch::lod;
  bool checked = false;
  bool relays_uniforms = false;
  /// The most images that it may read and write.
  int images = 0;
  /// Whether it can run every `Trial`. Checked mode asks this of an application's programs.
  bool strict = false;

  /// Whether it takes ES 3.1 or GL 4.3.
  bool uses_images() const { return computes || fetch == Fetch::image; }

  /// The same for ES 3.0 or GL 3.3.
  Dialect without_images() const {
    return {desktop, false, fetch == Fetch::image ? Fetch::lod : fetch, checked, relays_uniforms, 0, strict};
  }
};

}  // namespace fragflow::glsl
