#pragma once

#include <functional>
#include <mutex>

// A driver has threads, which a forked child lacks, and static objects, which an exit destroys before some of ours.

namespace fragflow::gl {

/// Starts to watch for both. Call it whenever a driver has been opened.
void watch_for_fork_and_exit();

/// Whether this process was forked from one that had opened a driver.
bool is_forked_child() noexcept;
/// Throws if so.
void refuse_forked_child();
/// False in such a child, and once the exit has begun. What a destructor would give back is then left to the system.
bool may_release_to_driver() noexcept;

/// A recursive mutex that throws in a forked child, where the thread that holds it may not exist.
class ForkAwareMutex {
 public:
  void lock() {
    refuse_forked_child();
    mutex_.lock();
  }
  bool try_lock() { return mutex_.try_lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::recursive_mutex mutex_;
};

/// Calls a function if the process exits while this lives, before any driver has begun to end.
class ExitHook {
 public:
  explicit ExitHook(std::function<void()> call);
  ~ExitHook();
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;

 private:
  const std::function<void()> call_;
};

}  // namespace fragflow::gl
