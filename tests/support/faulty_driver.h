#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/host_context.h"

namespace fragflow::test {

enum class Fault {
  none,
  allocation,      ///< Textures, uploads and buffers run out of memory.
  size_limit,      ///< Textures and buffers are refused as an invalid operation, as too large ones are by ANGLE.
  compile,         ///< Shaders do not compile.
  draw,            ///< Draws run out of memory, as on drivers that allocate late.
  context_loss,    ///< A draw resets the GPU.
  stale_binaries,  ///< Program binaries are refused.
};

/// Stands between a backend and the real driver, through the function table. There is one at a time.
class FaultyDriver {
 public:
  explicit FaultyDriver(const HostContext& host);
  ~FaultyDriver();
  FaultyDriver(const FaultyDriver&) = delete;
  FaultyDriver& operator=(const FaultyDriver&) = delete;

  /// The test run's options, adopting the host's context through this driver.
  BackendOptions adopting() const;

  /// Lets `successes` more calls of this kind work, and fails all that follow.
  void inject(Fault fault, int successes = 0);
  /// Ends the fault, and says whether it struck.
  bool heal();

  /// If not empty, what the device gives as `GL_RENDERER` and `GL_VERSION`.
  std::string renderer;
  std::string version;
  /// Formats that this device cannot render to.
  std::set<GLenum> unrenderable;
  /// Called in each draw or dispatch, before the real driver's.
  std::function<void()> on_draw;
  std::function<void()> on_finish;
  /// Whether a shader with this source does not compile.
  std::function<bool(std::string_view)> refuses;
  /// Whether a draw or dispatch does nothing, without an error. It gets the source of the program in use.
  std::function<bool(std::string_view)> skips;
  /// The source of each shader so far.
  std::vector<std::string> sources;
  /// How often each of the functions that it intercepts was called. Draws and dispatches both count as "draw".
  std::map<std::string_view, int> calls;

 private:
  static GLADapiproc intercept(std::string_view name);
  /// Counts a call, and says whether it is to fail.
  bool strikes(std::string_view call, Fault kind, GLenum error = GL_NO_ERROR);
  bool draw_fails();
  bool allocation_fails(std::string_view call);
  bool is_lost() const { return fault_ == Fault::context_loss && struck_; }

  const HostContext& host_;
  const gl::Functions& real_;
  Fault fault_ = Fault::none;
  int successes_ = 0;
  bool struck_ = false;
  std::map<GLuint, std::string> source_of_shader_;
  std::map<GLuint, std::string> source_of_program_;
  GLenum error_ = GL_NO_ERROR;
};

}  // namespace fragflow::test
