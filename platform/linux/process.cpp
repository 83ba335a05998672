#include "platform/process.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "platform/libraries.h"

namespace fragflow::platform {
namespace {

std::atomic<bool> has_opened_driver = false;
std::atomic<bool> was_forked = false;

void handle_exit(int status, void* /*unused*/) {
  if (was_forked) {
    // The handlers that are left include the driver's, which crash or hang as they wait for the parent's threads.
    std::cout.flush();
    std::fflush(nullptr);
    _exit(status);
  }
  begin_exit();
}

/// Exit handlers run newest first, and drivers add theirs as late as in a draw. But the exiting thread's own objects
/// are destroyed before any handler runs, so one that is added then is the first.
struct ThreadEnd {
  ~ThreadEnd() {
    if (has_opened_driver && !was_forked) on_exit(handle_exit, nullptr);
  }
};

bool watch_thread_end() noexcept {
  thread_local const ThreadEnd end;
  return true;
}

[[maybe_unused]] const bool watches_main_thread = watch_thread_end();

}  // namespace

std::string system_name() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {} {}", system.sysname, system.release, system.machine);
}

void watch_for_fork_and_exit() {
  if (!has_opened_driver.exchange(true)) {
    keep_library_loaded(reinterpret_cast<void*>(handle_exit));
    pthread_atfork(nullptr, nullptr, [] { was_forked = true; });
  }
  watch_thread_end();
  on_exit(handle_exit, nullptr);  // For a child, and for an exit on any other thread.
}

bool is_forked_child() noexcept { return was_forked; }

bool has_lost_threads() noexcept { return was_forked; }

}  // namespace fragflow::platform
