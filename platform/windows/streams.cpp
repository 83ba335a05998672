#include "platform/streams.h"

#include <fcntl.h>
#include <io.h>

#include <initializer_list>

#include "platform/windows/win32.h"

namespace fragflow::platform {
namespace {

/// Null in a program without a console, whose streams have no descriptors.
HANDLE handle_of(std::FILE* stream) {
  const int descriptor = _fileno(stream);
  return descriptor < 0 ? nullptr : reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));  // NOLINT(*-int-to-ptr)
}

/// The console outlives the program, so it gets its settings back.
class ConsoleSettings {
 public:
  ConsoleSettings() {
    SetConsoleOutputCP(CP_UTF8);
    if (has_mode_) SetConsoleMode(output_, mode_ | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  ~ConsoleSettings() {
    std::fflush(stdout);
    SetConsoleOutputCP(code_page_);
    if (has_mode_) SetConsoleMode(output_, mode_);
  }
  ConsoleSettings(const ConsoleSettings&) = delete;
  ConsoleSettings& operator=(const ConsoleSettings&) = delete;

 private:
  UINT code_page_ = GetConsoleOutputCP();
  HANDLE output_ = handle_of(stdout);
  DWORD mode_ = 0;
  bool has_mode_ = GetConsoleMode(output_, &mode_) != FALSE;
};

}  // namespace

// `_isatty` would count NUL too.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != FALSE;
}

void prepare_standard_streams() {
  static const ConsoleSettings console;
  for (std::FILE* stream : {stdin, stdout, stderr}) {
    if (_fileno(stream) >= 0 && !is_terminal(stream)) _setmode(_fileno(stream), _O_BINARY);
  }
}

}  // namespace fragflow::platform
