#pragma once

#include <pybind11/pybind11.h>

#include <functional>
#include <memory>

// pybind11's own guards abort the process if the interpreter exits while a daemon thread is in a call: Python ends such
// a thread by unwinding it. Under these, the thread sleeps until the process is gone.

namespace fragflow::python {

/// Releases the GIL until the end of the scope.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil() noexcept(false);
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
};

/// Inside such a scope, takes it back.
class WithGil {
 public:
  WithGil();
  ~WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

  pybind11::object call(pybind11::handle function, const pybind11::tuple& arguments) const;
};

/// For the end of the interpreter. A driver crashes if the process exits while a thread draws.
void wait_for_calls();

/// Freeing textures waits for whichever thread has the backend.
struct DeleteWithoutGil {
  template <typename T>
  void operator()(T* object) const {
    const WithoutGil released;
    delete object;
  }
};

template <typename T>
using Held = std::unique_ptr<T, DeleteWithoutGil>;

}  // namespace fragflow::python

/// A callable argument. It is only borrowed, so it must not be kept after the call that it was passed to.
template <typename Result, typename... Arguments>
struct pybind11::detail::type_caster<std::function<Result(Arguments...)>> {
  using Function = std::function<Result(Arguments...)>;
  PYBIND11_TYPE_CASTER(Function, const_name("Callable"));

  bool load(handle source, bool /*converts*/) {
    value = [source](Arguments... arguments) {
      const fragflow::python::WithGil gil;
      return gil.call(source, pybind11::make_tuple(arguments...)).template cast<Result>();
    };
    return PyCallable_Check(source.ptr()) != 0;
  }
};
