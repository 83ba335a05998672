#include "platform/windows/win32.h"
// The public headers must compile after windows.h.
#include <future>

#include "fragflow/fragflow.h"
#include "runtime/files/file.h"
#include "tests/platform/windows/children.h"
#include "tests/support/host_context.h"
#include "tests/support/system.h"

namespace fragflow::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

BackendOptions through_wgl() { return {.device = "wgl", .checked = true, .disk_cache = false}; }

int hidden_windows() {
  int count = 0;
  for (HWND window = nullptr; (window = FindWindowExW(nullptr, window, L"fragflow", nullptr)) != nullptr;) {
    DWORD process = 0;
    GetWindowThreadProcessId(window, &process);
    count += static_cast<int>(process == GetCurrentProcessId() && IsWindowVisible(window) == FALSE);
  }
  return count;
}

TEST_CASE("WGL gives a backend that shows no window, and leaves nothing behind", "[system]") {
  const int before = hidden_windows();
  {
    const Backend backend{through_wgl()};
    CHECK(hidden_windows() == before + 1);
    CHECK_THAT(backend.device().version, !Contains("OpenGL ES"));
    CHECK(matmul(backend.ones({2, 5}), backend.ones({5, 1})).to_vector() == std::vector{5.0F, 5.0F});
    CHECK(wglGetCurrentContext() == nullptr);
  }
  CHECK(hidden_windows() == before);
}

TEST_CASE("a WGL backend outlives the thread that made it, and works beside any thread's context", "[system]") {
  Tensor x;
  std::thread{[&] { x = Backend{through_wgl()}.scalar(3.0F); }}.join();
  const HostContext host{HostApi::core};
  CHECK(square(x).item() == 9);
  CHECK(host.is_current());

  host.release();
  const auto elsewhere = [&] {
    host.make_current();
    const bool is_right = (x + x).item() == 6;
    x = {};
    const bool is_still_current = host.is_current();
    host.release();
    return is_right && is_still_current;
  };
  CHECK(std::async(std::launch::async, elsewhere).get());
}

TEST_CASE("an EGL library that displaces the application's WGL context gives it back", "[system]") {
  const TemporaryFolder folder;
  const FilePath library = folder / "猫.dll";
  fs::copy_file(sibling("fragflow_stand_in_egl.dll"), library);
  const HostContext host{HostApi::core};
  const Backend backend{{.egl_library = library, .disk_cache = false}};
  CHECK(backend.device().renderer == "Stand-in GPU");
  CHECK(square(backend.scalar(3.0F)).item() == 9);
  CHECK(host.is_current());
}

TEST_CASE("an EGL library that is asked for never gives way to WGL", "[system]") {
  CHECK(refuses([] { list_devices("kernel32.dll"); }, {"kernel32.dll", "no EGL library"}, ErrorCode::device));
  const ScopedVariable fails{"STAND_IN_EGL_FAILS", "1"};
  CHECK(refuses([] { list_devices(sibling("fragflow_stand_in_egl.dll")); }, {"no usable device", "Direct3D 11"},
                ErrorCode::device));
}

TEST_CASE("a libEGL.dll beside the program comes first, and WGL if it is of no use", "[system]") {
  const TemporaryFolder folder;
  const FilePath command = folder / "fragflow.exe";
  const FilePath egl = folder / "libEGL.dll";
  fs::copy_file(sibling("fragflow.exe"), command);
  const std::string wgl_row = "renderer        " + Backend{through_wgl()}.device().renderer;
  const auto falls_back = [&](const std::string& reason) {
    CAPTURE(reason);
    CHECK_THAT(run_program(command, {"info"}).out, Contains(wgl_row));
    CHECK_THAT(run_program(command, {"info", "--device", "abacus"}).err, Contains(reason));
  };
  falls_back("cannot load the EGL library libEGL.dll");
  write_file(egl, "no DLL");
  falls_back("cannot load the EGL library libEGL.dll");
  write_file(egl, read_file(sibling("fragflow_plugin.dll")));
  falls_back("lacks eglGetProcAddress");

  write_file(egl, read_file(sibling("fragflow_stand_in_egl.dll")));
  CHECK_THAT(run_program(command, {"info"}).out, Contains("renderer        Stand-in GPU") && Contains("device 1"));
  CHECK_THAT(run_program(command, {"info", "--device", "wgl"}).out, Contains(wgl_row));
  const ScopedVariable fails{"STAND_IN_EGL_FAILS", "1"};
  falls_back("Direct3D 11: its display does not open");
}

TEST_CASE("static backends before the exit", "[.][statics]") {
  static Tensor unfinished;
  unfinished = softmax(Backend{through_wgl()}.ones({64, 3}));
  CHECK(unfinished.shape() == Shape{64, 3});

  HMODULE plugin = LoadLibraryW(sibling("fragflow_plugin.dll").c_str());
  REQUIRE(plugin != nullptr);
  CHECK(platform::function_cast<float (*)(float)>(GetProcAddress(plugin, "doubled"))(4) == 8);
  FreeLibrary(plugin);
}

TEST_CASE("static backends, in the program and in a DLL, let the process end", "[system]") {
  CHECK(run_hidden_test("[statics]") == 0);
}

}  // namespace
}  // namespace fragflow::test
