#include "platform/windows/hidden_window.h"

#include <future>
#include <utility>

#include "base/errors.h"
#include "platform/process.h"

namespace fragflow::platform {
namespace {

constexpr UINT kEndMessage = WM_APP;

LRESULT CALLBACK answer_message(HWND window, UINT message, WPARAM first, LPARAM second) {
  if (message == kEndMessage) PostQuitMessage(0);
  // Whoever asks the program to end sends this to all its windows.
  return message == WM_CLOSE ? 0 : DefWindowProcW(window, message, first, second);
}

HWND create_window() {
  const WNDCLASSW kind{.style = CS_OWNDC,
                       .lpfnWndProc = answer_message,
                       .hInstance = pin_module_of(reinterpret_cast<void*>(answer_message)),
                       .lpszClassName = L"fragflow"};
  RegisterClassW(&kind);  // It fails without harm after the first time.
  return CreateWindowExW(WS_EX_TOOLWINDOW, kind.lpszClassName, L"", WS_POPUP | WS_CLIPCHILDREN | WS_CLIPSIBLINGS, 0, 0,
                         1, 1, nullptr, nullptr, kind.hInstance, nullptr);
}

bool set_pixel_format(HDC surface) {
  const PIXELFORMATDESCRIPTOR wanted{.nSize = sizeof(PIXELFORMATDESCRIPTOR),
                                     .nVersion = 1,
                                     .dwFlags = PFD_DRAW_TO_WINDOW | PFD_SUPPORT_OPENGL | PFD_DOUBLEBUFFER_DONTCARE,
                                     .iPixelType = PFD_TYPE_RGBA,
                                     .cColorBits = 24};
  return SetPixelFormat(surface, ChoosePixelFormat(surface, &wanted), &wanted) != FALSE;
}

}  // namespace

HiddenWindow::HiddenWindow() {
  std::promise<const char*> outcome;
  std::future<const char*> failure = outcome.get_future();
  keeper_ = std::thread{[this, outcome = std::move(outcome)]() mutable {
    window_ = create_window();
    if (window_ == nullptr) return outcome.set_value("it cannot open a window: there may be no desktop");
    surface_ = GetDC(window_);
    const bool has_format = set_pixel_format(surface_);
    HWND window = window_;  // At an exit, the thread outlives the object.
    outcome.set_value(has_format ? nullptr : "it has no pixel format for OpenGL");
    for (MSG message{}; has_format && GetMessageW(&message, nullptr, 0, 0) > 0;) DispatchMessageW(&message);
    DestroyWindow(window);
  }};
  if (const char* reason = failure.get()) {
    keeper_.join();
    throw device_error("{}", reason);
  }
}

HiddenWindow::~HiddenWindow() {
  const bool ends = may_release_to_driver() && PostMessageW(window_, kEndMessage, 0, 0) != FALSE;
  ends ? keeper_.join() : keeper_.detach();
}

}  // namespace fragflow::platform
