#pragma once

#include <atomic>

#include "gl/functions.h"
#include "platform/process.h"

namespace fragflow::gl {

/// Tells whether the context that it was made in is the current one, whichever toolkit made that.
///
/// Every context hands out the same names, and contexts that share see each other's samplers, buffers and fences. So it
/// is a vertex array, which is never shared, with a serial number as the divisor of an attribute.
class ContextMarker {
 public:
  explicit ContextMarker(const Functions& gl) : gl_{gl} {
    static std::atomic<int> markers = 0;
    serial_ = kFirstSerial + markers++ % kFirstSerial;
    gl.GenVertexArrays(1, &vertex_array_);
    while_bound([&] { gl.VertexAttribDivisor(0, serial_); });
  }
  ~ContextMarker() {
    if (platform::may_release_to_driver() && is_current()) gl_.DeleteVertexArrays(1, &vertex_array_);
  }
  ContextMarker(const ContextMarker&) = delete;
  ContextMarker& operator=(const ContextMarker&) = delete;

  /// It leaves any context as it was, and raises no error in it.
  bool is_current() const {
    // With no context current, WGL lets only the functions of GL 1.1 be called.
    if (gl_.GetString(GL_VENDOR) == nullptr || gl_.IsVertexArray(vertex_array_) == GL_FALSE) return false;
    GLint found = 0;
    while_bound([&] { gl_.GetVertexAttribiv(0, GL_VERTEX_ATTRIB_ARRAY_DIVISOR, &found); });
    return found == serial_;
  }

 private:
  /// No application has such a divisor, and twice as much is still exact if a driver passes it through a float.
  static constexpr int kFirstSerial = 7'654'321;

  template <typename Call>
  void while_bound(Call call) const {
    const GLint theirs = gl_.integer(GL_VERTEX_ARRAY_BINDING);
    gl_.BindVertexArray(vertex_array_);
    call();
    gl_.BindVertexArray(theirs);
  }

  const Functions& gl_;
  GLuint vertex_array_ = 0;
  GLint serial_ = 0;
};

}  // namespace fragflow::gl
