#pragma once

#include <glad/gl.h>

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "fragflow/backend.h"

namespace samples {

/// A recipe to copy: it loads and runs a model on a thread of its own, in a context that shares the application's
/// textures. The application's thread never waits for it.
///
/// Between a `submit` and the `collect` that gives true, the textures of the job are the worker's.
class TextureWorker {
 public:
  /// Reads some of the application's textures, and writes others.
  using Job = std::function<void()>;

  struct Setup {
    /// With `adopt_context` set.
    fragflow::BackendOptions options;
    /// Makes the second context current on the calling thread, or with false releases it.
    std::function<void(bool)> make_current;
    /// Runs on the worker's thread: loads and prepares a model, and gives the job that uses it.
    std::function<Job(const fragflow::Backend&)> load;
  };

  TextureWorker(const GladGLContext& gl, Setup setup)
      : gl_{gl}, setup_{std::move(setup)}, thread_{[this] { work(); }} {}
  ~TextureWorker() {
    set_state(State::closing);
    thread_.join();
    gl_.DeleteSync(fence_);
  }
  TextureWorker(const TextureWorker&) = delete;
  TextureWorker& operator=(const TextureWorker&) = delete;

  /// Whether `submit` may be called. It throws what the worker has thrown.
  bool is_idle() const { return state() == State::idle; }

  /// Starts the job, behind all that the application has drawn so far.
  void submit() {
    put_fence();
    set_state(State::busy);
  }

  /// Whether the job's results are there. If so, bind their textures again before drawing with them.
  bool collect() {
    if (state() != State::done || gl_.ClientWaitSync(fence_, 0, 0) == GL_TIMEOUT_EXPIRED) return false;
    gl_.DeleteSync(std::exchange(fence_, nullptr));
    set_state(State::idle);
    return true;
  }

 private:
  enum class State { loading, idle, busy, done, closing };

  State state() const {
    const std::lock_guard lock{mutex_};
    if (failure_) std::rethrow_exception(failure_);
    return state_;
  }

  void set_state(State state) {
    const std::lock_guard lock{mutex_};
    if (state_ != State::closing) state_ = state;
    changed_.notify_one();
  }

  // Without the flush, another context could wait for it for ever.
  void put_fence() {
    fence_ = gl_.FenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    gl_.Flush();
  }

  bool wait_for_job() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return state_ == State::busy || state_ == State::closing; });
    return state_ == State::busy;
  }

  void work() {
    setup_.make_current(true);
    try {
      // Both end while the context is current, and so free their GL objects.
      const fragflow::Backend gpu{setup_.options};
      const Job job = setup_.load(gpu);
      for (set_state(State::idle); wait_for_job(); set_state(State::done)) {
        gl_.WaitSync(fence_, 0, GL_TIMEOUT_IGNORED);  // The GPU waits, and not the thread.
        gl_.DeleteSync(std::exchange(fence_, nullptr));
        job();
        put_fence();
      }
    } catch (...) {
      const std::lock_guard lock{mutex_};
      failure_ = std::current_exception();
    }
    setup_.make_current(false);
  }

  const GladGLContext& gl_;
  Setup setup_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::loading;
  /// It belongs to the thread whose turn the state says it is.
  GLsync fence_ = nullptr;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace samples
