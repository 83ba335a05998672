#pragma once

#include <atomic>

#include "gl/functions.h"

namespace fragflow::gl {

/// Tells whether the context that it was made in is the current one, whichever toolkit made that.
///
/// Every context hands out the same names, so it is a sampler with a serial number in one of its parameters. That can
/// be read without binding anything or raising an error.
class ContextMarker {
 public:
  explicit ContextMarker(const Functions& gl) : gl_{gl} {
    static std::atomic<int> markers = 0;
    serial_ = static_cast<GLfloat>(kFirstSerial + markers++ % kFirstSerial);
    gl.GenSamplers(1, &sampler_);
    gl.SamplerParameterf(sampler_, GL_TEXTURE_MAX_LOD, serial_);
  }
  ~ContextMarker() {
    if (is_current()) gl_.DeleteSamplers(1, &sampler_);
  }
  ContextMarker(const ContextMarker&) = delete;
  ContextMarker& operator=(const ContextMarker&) = delete;

  bool is_current() const {
    GLfloat found = 0;
    if (gl_.IsSampler(sampler_) == GL_TRUE) gl_.GetSamplerParameterfv(sampler_, GL_TEXTURE_MAX_LOD, &found);
    return found == serial_;
  }

 private:
  /// No application has such a level of detail, and twice as much is still exact in a float.
  static constexpr int kFirstSerial = 7'654'321;

  const Functions& gl_;
  GLuint sampler_ = 0;
  GLfloat serial_ = 0;
};

}  // namespace fragflow::gl
