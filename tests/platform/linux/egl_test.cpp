#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gl/capabilities.h"
#include "gl/devices.h"
#include "tests/platform/linux/egl_context.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

/// An EGL library with routes of a test's choosing. Each that opens leads to the test run's real display.
struct StagedEgl {
  StagedEgl() { current = this; }
  ~StagedEgl() { current = nullptr; }
  StagedEgl(const StagedEgl&) = delete;
  StagedEgl& operator=(const StagedEgl&) = delete;

  static EGLDisplay open(EGLenum platform, const void* native) {
    const auto found = current->renderers.find(native != nullptr ? *static_cast<const EGLenum*>(native) : platform);
    if (found == current->renderers.end()) return EGL_NO_DISPLAY;
    current->renderer = found->second.c_str();
    return current->real->display();
  }

  static const GLubyte* gl_string(GLenum name) {
    if (name == GL_RENDERER) return reinterpret_cast<const GLubyte*>(current->renderer);
    if (name == GL_VERSION && std::string_view{current->renderer} == "Old GPU") {
      return reinterpret_cast<const GLubyte*>("OpenGL ES 2.0");
    }
    return reinterpret_cast<PFNGLGETSTRINGPROC>(current->real->loader()("glGetString"))(name);
  }

  gl::Egl egl() const {
    gl::Egl staged = real->egl();
    staged.QueryString = [](EGLDisplay display, EGLint name) {
      if (display == EGL_NO_DISPLAY) return current->client_extensions;
      if (current->is_plain_1_4) return name == EGL_VERSION ? "1.4" : "";
      return current->real->egl().QueryString(display, name);
    };
    staged.GetProcAddress = [](const char* name) {
      const std::string_view text = name;
      const bool is_extension = text.ends_with("EXT") || text.ends_with("OES") || text.ends_with("KHR");
      if (current->is_plain_1_4 && !is_extension) return GLADapiproc{};
      return text == "glGetString" ? reinterpret_cast<GLADapiproc>(gl_string) : current->real->loader()(name);
    };
    staged.ChooseConfig = [](EGLDisplay display, const EGLint* wanted, EGLConfig* configs, EGLint most, EGLint* found) {
      if (current->is_plain_1_4 && wanted[1] == EGL_OPENGL_ES3_BIT) return EGLBoolean{EGL_FALSE};
      return current->real->egl().ChooseConfig(display, wanted, configs, most, found);
    };
    staged.GetDisplay = [](EGLNativeDisplayType) { return open(EGL_NONE, nullptr); };
    staged.GetPlatformDisplay = [](EGLenum platform, void* native, const EGLAttrib*) { return open(platform, native); };
    staged.GetPlatformDisplayEXT = nullptr;
    staged.QueryDevicesEXT = [](EGLint most, EGLDeviceEXT* found, EGLint* count) {
      *count = static_cast<EGLint>(current->devices.size());
      for (EGLint n = 0; n < std::min(most, *count); ++n) found[n] = &current->devices[n];
      return EGLBoolean{EGL_TRUE};
    };
    staged.QueryDeviceStringEXT = [](EGLDeviceEXT, EGLint) { return ""; };
    return staged;
  }

  static inline StagedEgl* current = nullptr;
  const std::unique_ptr<gl::EglContext> real = open_egl_context();
  const char* client_extensions = "EGL_EXT_platform_device EGL_EXT_device_base EGL_MESA_platform_surfaceless";
  bool is_plain_1_4 = false;
  std::vector<EGLenum> devices;
  /// By device or platform, with `EGL_NONE` for the default display. The others do not open.
  std::map<EGLenum, std::string> renderers;
  /// That of the route opened last.
  const char* renderer = "";
};

TEST_CASE("a library that is no EGL library is named", "[gl][devices]") {
  CHECK(refuses([] { list_devices("libm.so.6"); }, {"libm.so.6", "no EGL library"}, ErrorCode::device));
}

TEST_CASE("plain EGL 1.4 is enough", "[gl][devices]") {
  StagedEgl staged;
  staged.is_plain_1_4 = true;
  staged.client_extensions = GENERATE(as<const char*>{}, nullptr, "EGL_MESA_platform_surfaceless");
  staged.renderers = {{EGL_NONE, "unused"}};
  gl::Egl egl = staged.egl();
  egl.GetPlatformDisplay = nullptr;
  const gl::ChosenDevice device = gl::open_device(egl, "");
  const gl::EglContext::Current current{*device.context};
  const Backend backend{{.adopt_context = device.context->loader(), .disk_cache = false}};
  CHECK(backend.full({1}, 5).item() == 5);

  CHECK(refuses([&] { Backend{{.adopt_context = egl.GetProcAddress}}; }, {"no core functions"}, ErrorCode::device));
}

TEST_CASE("the search for a device goes on past a software driver", "[gl][devices]") {
  StagedEgl staged;
  staged.devices = {1};
  staged.renderers = {{1, "llvmpipe"}, {EGL_PLATFORM_SURFACELESS_MESA, "llvmpipe"}, {EGL_NONE, "Window GPU"}};
  CHECK(gl::open_device(staged.egl(), "window").context != nullptr);
  CHECK_THROWS_WITH(gl::open_device(staged.egl(), "2"), Catch::EndsWith("among:\n  0: Window GPU\n  1: llvmpipe"));
  staged.renderer = "";
  gl::open_device(staged.egl(), "");
  CHECK(std::string{staged.renderer} == "Window GPU");
}

TEST_CASE("the reasons for rejecting a device reach the user", "[gl][devices]") {
  StagedEgl staged;
  staged.devices = {1, 2, 3};
  staged.renderers = {{1, "Old GPU"}, {3, "llvmpipe"}};
  const std::vector<std::string> reasons{"\"OpenGL ES 2.0\", expected", "EGL device: its display does not open"};
  CHECK(refuses([&] { gl::open_device(staged.egl(), "old"); }, reasons));

  std::string notice;
  gl::give_notices({.device = {.is_software = true}}, {.on_notice = [&](std::string_view line) { notice = line; }},
                   gl::open_device(staged.egl(), "").rejections);
  CHECK_THAT(notice, Catch::Contains(reasons[0]) && Catch::Contains(reasons[1]) && !Catch::Contains("\n") &&
                         !Catch::Contains("surfaceless"));

  staged.renderers.erase(3);
  CHECK(refuses([&] { gl::open_device(staged.egl(), ""); }, reasons, ErrorCode::device));
}

TEST_CASE("ANGLE's one Vulkan display is listed once, and passes for SwiftShader only if it is", "[gl][devices]") {
  constexpr EGLenum kAnglePlatform = 0x3202;
  StagedEgl staged;
  staged.client_extensions = "EGL_ANGLE_platform_angle";
  staged.renderers = {{kAnglePlatform, "Some GPU"}};
  CHECK(
      refuses([&] { gl::open_device(staged.egl(), "swiftshader"); },
              {"among:\n  0: Some GPU\nNot usable:", "SwiftShader: ANGLE has one Vulkan display", "open on Some GPU"}));
  staged.renderers = {{kAnglePlatform, "SwiftShader Device"}, {EGL_NONE, "Second Vulkan display"}};
  CHECK(gl::open_device(staged.egl(), "swiftshader").context != nullptr);
  CHECK(refuses([&] { gl::open_device(staged.egl(), "1"); }, {"among:\n  0: SwiftShader Device"}));
  CHECK(std::string{staged.renderer} == "SwiftShader Device");
}

}  // namespace
}  // namespace fragflow::test
