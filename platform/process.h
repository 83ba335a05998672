#pragma once

#include <functional>
#include <mutex>
#include <string>

// A driver has threads, which a forked child lacks, and static objects, which an exit destroys before some of ours.

namespace fragflow::platform {

// Each system implements the first four. The rest is common to all.

/// The system and its version, for a report.
std::string system_name();
/// Has `begin_exit` called before any driver begins to end, and notes forks. Call it whenever a driver has been opened.
void watch_for_fork_and_exit();
/// Whether this process was forked from one that had opened a driver.
bool is_forked_child() noexcept;
/// Whether the driver's threads are gone, as in such a child.
bool has_lost_threads() noexcept;

/// Throws in a forked child.
void refuse_forked_child();
/// False once the threads are gone or the exit has begun. What a destructor would give back is then left to the system.
bool may_release_to_driver() noexcept;
/// Calls each `ExitHook`, the first time.
void begin_exit();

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

}  // namespace fragflow::platform
