#include "tests/support/host_context.h"

#include "platform/windows/hidden_window.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

using platform::function_cast;

/// It links to opengl32.dll, as an application does.
class WglToolkit final : public HostToolkit {
 public:
  WglToolkit(HostApi api, const WglToolkit* partner) {
    HGLRC first = wglCreateContext(window_.surface());
    wglMakeCurrent(window_.surface(), first);
    const auto create =
        function_cast<HGLRC(WINAPI*)(HDC, HGLRC, const int*)>(wglGetProcAddress("wglCreateContextAttribsARB"));
    REQUIRE(create != nullptr);
    constexpr int kMajorVersion = 0x2091, kMinorVersion = 0x2092, kProfile = 0x9126;
    const int profile = api == HostApi::core ? 1 : api == HostApi::compatibility ? 2 : 4;
    const int attributes[] = {kMajorVersion, 3, kMinorVersion, api == HostApi::es ? 0 : 3, kProfile, profile, 0};
    context_ = create(window_.surface(), partner != nullptr ? partner->context_ : nullptr, attributes);
    wglDeleteContext(first);
    REQUIRE(context_ != nullptr);
  }
  ~WglToolkit() override { wglDeleteContext(context_); }

  GlLoader loader() const override {
    return [](const char* name) {
      const PROC found = wglGetProcAddress(name);
      return function_cast(found != nullptr ? found : GetProcAddress(GetModuleHandleW(L"opengl32.dll"), name));
    };
  }
  void set_current(bool is_current) const override {
    is_current ? wglMakeCurrent(window_.surface(), context_) : wglMakeCurrent(nullptr, nullptr);
  }
  bool is_current() const override {
    return wglGetCurrentContext() == context_ && wglGetCurrentDC() == window_.surface();
  }

 private:
  platform::HiddenWindow window_;
  HGLRC context_ = nullptr;
};

}  // namespace

// Wine grants ES too, which is enough for most tests. But it lacks the functions of the extensions that it lists there.
std::vector<HostApi> host_apis() { return {HostApi::core, HostApi::compatibility}; }

std::unique_ptr<HostToolkit> open_toolkit(HostApi api, const HostToolkit* partner) {
  return std::make_unique<WglToolkit>(api, static_cast<const WglToolkit*>(partner));
}

}  // namespace fragflow::test
