#include "python/native/gil.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "platform/process.h"

namespace fragflow::python {
namespace {

/// The threads that are in the library now.
std::atomic<int> working_threads = 0;
/// What this thread takes the GIL back with.
thread_local PyThreadState* released_state = nullptr;

/// Makes a call of Python's C API, which throws nothing. So if it unwinds, Python is ending the thread.
template <typename Call>
void call_or_sleep(Call call) {
  struct Sleeper {
    ~Sleeper() {
      if (has_returned) return;
      for (;;) std::this_thread::sleep_for(std::chrono::hours{1});
    }
    bool has_returned = false;
  } sleeper;
  call();
  sleeper.has_returned = true;
}

void release_gil() {
  ++working_threads;
  released_state = PyEval_SaveThread();
}

void take_gil() {
  --working_threads;
  call_or_sleep([] { PyEval_RestoreThread(released_state); });
}

}  // namespace

WithoutGil::WithoutGil() { release_gil(); }

WithoutGil::~WithoutGil() noexcept(false) { take_gil(); }

WithGil::WithGil() { take_gil(); }

WithGil::~WithGil() { release_gil(); }

pybind11::object WithGil::call(pybind11::handle function, const pybind11::tuple& arguments) const {
  PyObject* result = nullptr;
  call_or_sleep([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw pybind11::error_already_set{};
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

void wait_for_calls() {
  while (working_threads > 0 && !platform::has_lost_threads())
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
}

}  // namespace fragflow::python
