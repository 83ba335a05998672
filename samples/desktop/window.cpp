#include "samples/desktop/window.h"

#define GLFW_INCLUDE_NONE
#include <GLFW/glfw3.h>
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "fragflow/error.h"
#include "fragflow/io.h"
#include "fragflow/shaping.h"

namespace samples {

using fragflow::TextureRegion;

GladGLContext gl;

std::vector<Flag> WindowSettings::flags(std::vector<Flag> others) {
  others.insert(others.end(), {{"--frames", &frames, "Stop after this many frames"},
                               {"--screenshot", &screenshot, "Save the last frame as an image file"},
                               {"--desktop-gl", &desktop_gl, "Use OpenGL 3.3 in place of OpenGL ES 3.0"}});
  return others;
}

Surface::Surface(int width, int height, bool holds_floats) : texture_{.width = width, .height = height} {
  gl.GenTextures(1, &texture_.name);
  gl.BindTexture(GL_TEXTURE_2D, texture_.name);
  gl.TexImage2D(GL_TEXTURE_2D, 0, holds_floats ? GL_RGBA32F : GL_RGB8, width, height, 0,
                holds_floats ? GL_RGBA : GL_RGB, holds_floats ? GL_FLOAT : GL_UNSIGNED_BYTE, nullptr);
  for (const GLenum filter : {GL_TEXTURE_MIN_FILTER, GL_TEXTURE_MAG_FILTER})
    gl.TexParameteri(GL_TEXTURE_2D, filter, GL_NEAREST);
  gl.GenFramebuffers(1, &framebuffer_);
  gl.BindFramebuffer(GL_FRAMEBUFFER, framebuffer_);
  gl.FramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture_.name, 0);
  if (gl.CheckFramebufferStatus(GL_FRAMEBUFFER) != GL_FRAMEBUFFER_COMPLETE) {
    throw std::runtime_error{fmt::format("GL cannot make a texture of {} x {}", width, height)};
  }
  gl.Clear(GL_COLOR_BUFFER_BIT);
}

Surface::~Surface() {
  gl.DeleteFramebuffers(1, &framebuffer_);
  gl.DeleteTextures(1, &texture_.name);
}

void Surface::copy(const Surface& source, const TextureRegion& from, const TextureRegion& to) const {
  gl.BindFramebuffer(GL_READ_FRAMEBUFFER, source.framebuffer_);
  gl.BindFramebuffer(GL_DRAW_FRAMEBUFFER, framebuffer_);
  gl.BlitFramebuffer(from.x, from.y, from.x + from.width, from.y + from.height, to.x, to.y, to.x + to.width,
                     to.y + to.height, GL_COLOR_BUFFER_BIT, GL_LINEAR);
}

Window::Window(const std::string& title, int width, int height, WindowSettings settings)
    : title_{title}, settings_{std::move(settings)} {
  if (glfwInit() == GLFW_TRUE) {
    glfwWindowHint(GLFW_CLIENT_API, settings_.desktop_gl ? GLFW_OPENGL_API : GLFW_OPENGL_ES_API);
    glfwWindowHint(GLFW_CONTEXT_VERSION_MAJOR, 3);
    glfwWindowHint(GLFW_CONTEXT_VERSION_MINOR, settings_.desktop_gl ? 3 : 0);
    if (settings_.desktop_gl) glfwWindowHint(GLFW_OPENGL_PROFILE, GLFW_OPENGL_CORE_PROFILE);
    window_ = glfwCreateWindow(width, height, title.c_str(), nullptr, nullptr);
  }
  if (window_ == nullptr) {
    const char* cause = nullptr;
    glfwGetError(&cause);
    const std::string message = fmt::format("cannot open a window: {}", cause != nullptr ? cause : "no cause given");
    glfwTerminate();
    throw std::runtime_error{message + " (without a display, use xvfb-run)"};
  }
  glfwMakeContextCurrent(window_);
  (settings_.desktop_gl ? gladLoadGLContext : gladLoadGLES2Context)(&gl, glfwGetProcAddress);
  glfwSetWindowUserPointer(window_, this);
  glfwSetKeyCallback(window_, [](GLFWwindow* window, int key, int /*scancode*/, int action, int /*modifiers*/) {
    auto* self = static_cast<Window*>(glfwGetWindowUserPointer(window));
    if (key == GLFW_KEY_ESCAPE) glfwSetWindowShouldClose(window, GLFW_TRUE);
    if (action != GLFW_PRESS || key < GLFW_KEY_SPACE || key > GLFW_KEY_Z) return;
    self->events_.emplace_back([self, key] { self->on_key(static_cast<char>(key)); });
  });
  glfwSetDropCallback(window_, [](GLFWwindow* window, int count, const char** paths) {
    auto* self = static_cast<Window*>(glfwGetWindowUserPointer(window));
    if (count > 0)
      self->events_.emplace_back(
          [self, path = std::filesystem::path{reinterpret_cast<const char8_t*>(paths[0])}] { self->on_drop(path); });
  });
}

Window::~Window() { glfwTerminate(); }

fragflow::BackendOptions Window::adopting(fragflow::BackendOptions options) {
  options.adopt_context = glfwGetProcAddress;
  return options;
}

void Window::wait_for(const Surface& screen, const std::function<bool()>& work) const {
  while (!work() && glfwWindowShouldClose(window_) == GLFW_FALSE) {
    show(screen);
    glfwSwapBuffers(window_);
    glfwPollEvents();
  }
}

void Window::run(const fragflow::Backend& backend, const Surface& screen, const std::function<bool()>& draw) {
  double titled_at = glfwGetTime();
  int titled_frame = 0;
  for (int frame = 1; draw(); ++frame) {
    show(screen);
    glfwSwapBuffers(window_);
    glfwPollEvents();
    for (const auto& event : std::exchange(events_, {})) {
      try {
        event();
      } catch (const fragflow::Error& error) {
        fmt::print(stderr, "{}\n", error.what());  // A file that cannot be read or saved need not end the run.
      }
    }
    if (const double now = glfwGetTime(); now - titled_at > 0.5) {
      const double milliseconds = 1000 * (now - titled_at) / (frame - titled_frame);
      glfwSetWindowTitle(window_, fmt::format("{} - {:.1f} ms a frame", title_, milliseconds).c_str());
      titled_at = now;
      titled_frame = frame;
    }
    if (frame == settings_.frames || glfwWindowShouldClose(window_) == GLFW_TRUE) break;
  }
  if (settings_.screenshot.empty()) return;
  show(screen);
  save_screenshot(backend);
}

void Window::show(const Surface& screen) const {
  int width = 0;
  int height = 0;
  glfwGetFramebufferSize(window_, &width, &height);
  const auto [name, screen_width, screen_height] = screen.texture();
  const double scale = std::min(1.0 * width / screen_width, 1.0 * height / screen_height);
  const int left = static_cast<int>(width - scale * screen_width) / 2;
  const int bottom = static_cast<int>(height - scale * screen_height) / 2;
  gl.BindFramebuffer(GL_READ_FRAMEBUFFER, screen.framebuffer_);
  gl.BindFramebuffer(GL_DRAW_FRAMEBUFFER, 0);
  gl.Clear(GL_COLOR_BUFFER_BIT);
  gl.BlitFramebuffer(0, 0, screen_width, screen_height, left, height - bottom, width - left, bottom,
                     GL_COLOR_BUFFER_BIT, GL_LINEAR);
}

void Window::save_screenshot(const fragflow::Backend& backend) const {
  int width = 0;
  int height = 0;
  glfwGetFramebufferSize(window_, &width, &height);
  std::vector<unsigned char> bytes(std::size_t{4} * width * height);
  gl.BindFramebuffer(GL_READ_FRAMEBUFFER, 0);
  gl.ReadPixels(0, 0, width, height, GL_RGBA, GL_UNSIGNED_BYTE, bytes.data());
  const fragflow::Tensor pixels = backend.tensor({height, width, 4}, std::vector<float>(bytes.begin(), bytes.end()));
  save_image(settings_.screenshot, reverse(slice(pixels, {0, 0, 0}, {height, width, 3}), {0}), {.high = 255});
  fmt::print("Wrote {}\n", settings_.screenshot);
}

}  // namespace samples
