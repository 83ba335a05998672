#pragma once

#include <glad/gl.h>

#include <string>
#include <string_view>
#include <vector>

#include "fragflow/backend_options.h"

namespace fragflow::gl {

/// One context's entry points. Those that it lacks are null.
struct Functions : GladGLContext {
  /// Loads from the current context, which must be ES 3.0, GL 3.3 or later.
  explicit Functions(const GlLoader& loader);

  GLint integer(GLenum name) const;
  std::string text(GLenum name) const;
  /// Clears the error flags, and gives the first.
  GLenum take_error() const;
  /// Whether the driver says that the GPU was reset. Not every driver can.
  bool was_reset() const;
  bool reports_resets() const;
  bool has_extension(std::string_view name) const;

  bool is_desktop = false;
  /// ES 3.1 or GL 4.3.
  bool has_compute = false;

 private:
  /// Extensions give older contexts some functions of newer ones, under other names.
  void load_extensions(const GlLoader& loader);

  std::vector<std::string> extensions_;
};

}  // namespace fragflow::gl
