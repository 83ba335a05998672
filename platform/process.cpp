#include "platform/process.h"

#include <atomic>
#include <utility>
#include <vector>

#include "base/errors.h"

namespace fragflow::platform {
namespace {

std::atomic<bool> is_exiting = false;

struct ExitHooks {
  std::mutex mutex;
  std::vector<const std::function<void()>*> calls;
};

ExitHooks& exit_hooks() {
  static ExitHooks& hooks = *new ExitHooks;  // Static backends outlive any static of ours.
  return hooks;
}

}  // namespace

void refuse_forked_child() {
  if (!is_forked_child()) return;
  throw device_error(
      "this process was forked after a GL driver was opened, and a driver does not work in a forked child; fork before "
      "the first Backend or list_devices, or call exec in the child");
}

bool may_release_to_driver() noexcept { return !is_exiting && !has_lost_threads(); }

void begin_exit() {
  if (is_exiting.exchange(true) || has_lost_threads()) return;
  const std::lock_guard lock{exit_hooks().mutex};
  for (const std::function<void()>* call : exit_hooks().calls) (*call)();
}

ExitHook::ExitHook(std::function<void()> call) : call_{std::move(call)} {
  const std::lock_guard lock{exit_hooks().mutex};
  exit_hooks().calls.push_back(&call_);
}

ExitHook::~ExitHook() {
  if (has_lost_threads()) return;  // One of them may have held the lock.
  const std::lock_guard lock{exit_hooks().mutex};
  std::erase(exit_hooks().calls, &call_);
}

}  // namespace fragflow::platform
