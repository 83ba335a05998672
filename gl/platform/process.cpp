#include "gl/platform/process.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "gl/platform/libraries.h"

namespace fragflow::gl {
namespace {

std::atomic<bool> has_opened_driver = false;
std::atomic<bool> was_forked = false;
std::atomic<bool> is_exiting = false;

struct ExitHooks {
  std::mutex mutex;
  std::vector<const std::function<void()>*> calls;
};

ExitHooks& exit_hooks() {
  static ExitHooks& hooks = *new ExitHooks;  // Static backends outlive any static of ours.
  return hooks;
}

void begin_exit(int status, void* /*unused*/) {
  if (was_forked) {
    // The handlers that are left include the driver's, which crash or hang as they wait for the parent's threads.
    std::cout.flush();
    std::fflush(nullptr);
    _exit(status);
  }
  if (is_exiting.exchange(true)) return;
  const std::lock_guard lock{exit_hooks().mutex};
  for (const std::function<void()>* call : exit_hooks().calls) (*call)();
}

/// Exit handlers run newest first, and drivers add theirs as late as in a draw. But the exiting thread's own objects
/// are destroyed before any handler runs, so one that is added then is the first.
struct ThreadEnd {
  ~ThreadEnd() {
    if (has_opened_driver && !was_forked) on_exit(begin_exit, nullptr);
  }
};

bool watch_thread_end() noexcept {
  thread_local const ThreadEnd end;
  return true;
}

[[maybe_unused]] const bool watches_main_thread = watch_thread_end();

}  // namespace

void watch_for_fork_and_exit() {
  if (!has_opened_driver.exchange(true)) {
    keep_library_loaded(reinterpret_cast<void*>(begin_exit));
    pthread_atfork(nullptr, nullptr, [] { was_forked = true; });
  }
  watch_thread_end();
  on_exit(begin_exit, nullptr);  // For a child, and for an exit on any other thread.
}

bool is_forked_child() noexcept { return was_forked; }

void refuse_forked_child() {
  if (!was_forked) return;
  throw device_error(
      "this process was forked after a GL driver was opened, and a driver does not work in a forked child; fork before "
      "the first Backend or list_devices, or call exec in the child");
}

bool may_release_to_driver() noexcept { return !was_forked && !is_exiting; }

ExitHook::ExitHook(std::function<void()> call) : call_{std::move(call)} {
  const std::lock_guard lock{exit_hooks().mutex};
  exit_hooks().calls.push_back(&call_);
}

ExitHook::~ExitHook() {
  if (was_forked) return;
  const std::lock_guard lock{exit_hooks().mutex};
  std::erase(exit_hooks().calls, &call_);
}

}  // namespace fragflow::gl
