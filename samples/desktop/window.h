#pragma once

#include <glad/gl.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "fragflow/interop.h"
#include "samples/common/sample.h"

struct GLFWwindow;

// The application's side of the desktop samples: all their GL calls are here and in marks.cpp.

namespace samples {

/// The functions of the window's context.
extern GladGLContext gl;

struct WindowSettings {
  int frames = 0;
  std::string screenshot;
  bool desktop_gl = false;

  /// `others`, and the flags that set these.
  std::vector<Flag> flags(std::vector<Flag> others);
};

/// A texture, of 8-bit RGB or of RGBA floats, in the window's context. Its first row is the top one.
class Surface {
 public:
  Surface(int width, int height, bool holds_floats = false);
  ~Surface();
  Surface(const Surface&) = delete;
  Surface& operator=(const Surface&) = delete;

  const fragflow::GlTexture& texture() const { return texture_; }
  fragflow::TextureRegion whole() const { return {0, 0, texture_.width, texture_.height}; }
  /// Stretches a region of `source` over one of this.
  void copy(const Surface& source, const fragflow::TextureRegion& from, const fragflow::TextureRegion& to) const;

 private:
  friend class Marks;
  friend class Window;

  fragflow::GlTexture texture_;
  unsigned framebuffer_ = 0;
};

/// A window with a current GL context. Make it before the backend and the surfaces, so that it outlives them.
class Window {
 public:
  Window(const std::string& title, int width, int height, WindowSettings settings);
  ~Window();
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  /// `options`, set to work in the window's context.
  static fragflow::BackendOptions adopting(fragflow::BackendOptions options);

  /// Keeps the window alive until `work`, which does a little each time, gives true. These frames do not count.
  void wait_for(const Surface& screen, const std::function<bool()>& work) const;
  /// Calls `draw` and shows `screen`, until the user closes the window, `draw` gives false, or the frames are over.
  void run(const fragflow::Backend& backend, const Surface& screen, const std::function<bool()>& draw);

  /// Receives a letter in upper case, or a space.
  std::function<void(char)> on_key = [](char) {};
  std::function<void(const std::filesystem::path&)> on_drop = [](const std::filesystem::path&) {};

 private:
  void show(const Surface& screen) const;
  void save_screenshot(const fragflow::Backend& backend) const;

  std::string title_;
  WindowSettings settings_;
  GLFWwindow* window_ = nullptr;
  /// GLFW's callbacks only queue their events, since no exception may pass through C.
  std::vector<std::function<void()>> events_;
};

}  // namespace samples
