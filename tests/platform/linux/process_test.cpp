#include "platform/process.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <future>
#include <optional>
#include <thread>

#include "fragflow/fragflow.h"
#include "gl/devices.h"
#include "tests/platform/linux/children.h"
#include "tests/support/host_context.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

/// A process that hangs is ended after this many seconds.
constexpr unsigned kPatience = 300;

Model one_dense_layer(const Backend& backend) {
  return sequential(backend, {.shape = Shape{-1, 3}}, {Layer{"Dense", {{"units", 2}}}});
}

TEST_CASE("a forked child gets an error from every call, and can drop everything and exit", "[gl][process]") {
  const bool forks_in_scope = GENERATE(false, true);
  CAPTURE(forks_in_scope);
  static const pid_t parent = getpid();
  // As a driver's handler does, which waits for threads that the child lacks.
  std::atexit([] {
    if (getpid() != parent) std::abort();
  });
  const TemporaryFolder folder;
  std::optional<Backend> backend{options()};
  Tensor x = backend->ones({1, 3});
  std::optional<Variable> variable{x};
  std::optional<Model> model = one_dense_layer(*backend);
  std::optional<Readback> pending{x};
  Tensor alone = Backend{options()}.scalar(1.0F);

  std::optional<Backend::Scope> scope;
  std::promise<void> entered;
  std::promise<void> forked;
  if (forks_in_scope) scope.emplace(*backend);
  std::thread busy{[&] {
    std::optional<Backend::Scope> held;
    if (!forks_in_scope) held.emplace(*backend);
    entered.set_value();
    forked.get_future().wait();
  }};
  entered.get_future().wait();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatience);
    const std::vector<std::function<void()>> calls{
        [&] { square(x); },         [&] { x.to_vector(); },     [&] { (*model)(x); },
        [&] { variable->value(); }, [&] { pending->ready(); },  [&] { backend->statistics(); },
        [&] { backend->finish(); }, [] { Backend{options()}; }, [] { list_devices(options().egl_library); }};
    int wrong = 0;
    for (const auto& call : calls) wrong += static_cast<int>(!refuses(call, {"forked"}, ErrorCode::device));
    scope.reset();
    x = alone = {};
    variable.reset();
    model.reset();
    pending.reset();
    backend.reset();
    std::fputs("flushed", std::fopen((folder / "child").c_str(), "w"));
    std::exit(40 + wrong);
  }
  forked.set_value();
  busy.join();
  CHECK(status_of_child(child) == 40);
  std::string written;
  std::ifstream{folder / "child"} >> written;
  CHECK(written == "flushed");
  CHECK(sum(x).item() == 3);
}

/// Plays a driver that an exit handler ends, and that crashes if it is called after that.
struct EndingDriver {
  static void call() {
    if (has_ended) std::abort();
  }
  static inline bool has_ended = false;
  static inline bool was_warned = false;
  static inline PFNGLISVERTEXARRAYPROC is_vertex_array = nullptr;
};

TEST_CASE("statics before the exit", "[.][statics]") {
  alarm(kPatience);
  // They are older than the driver's own statics, and so are destroyed after those.
  static std::optional<Backend> backend;
  static std::optional<Model> model;
  static Tensor unfinished;
  static Tensor adopted;
  static gl::ChosenDevice device;
  static const platform::ExitHook hook{[] { EndingDriver::was_warned = true; }};

  gl::Egl egl{options().egl_library};
  egl.DestroyContext = [](EGLDisplay, EGLContext) -> EGLBoolean {
    EndingDriver::call();
    return EGL_TRUE;
  };
  device = gl::open_device(egl, options().device);

  static const HostContext& host = *new HostContext;
  EndingDriver::is_vertex_array = host.gl().IsVertexArray;
  BackendOptions adopting = host.adopting();
  adopting.adopt_context = [](const char* name) {
    const auto is_vertex_array = +[](GLuint id) {
      EndingDriver::call();
      return EndingDriver::is_vertex_array(id);
    };
    return name == std::string_view{"glIsVertexArray"} ? reinterpret_cast<GLADapiproc>(is_vertex_array)
                                                       : host.loader()(name);
  };
  adopted = Backend{adopting}.scalar(1.0F);

  BackendOptions unchecked = options();
  unchecked.checked = false;
  model = one_dense_layer(backend.emplace(unchecked));
  unfinished = softmax((*model)(backend->ones({64, 3})));
  CHECK(unfinished.shape() == Shape{64, 2});
  std::atexit([] {
    if (!EndingDriver::was_warned) std::abort();
    EndingDriver::has_ended = true;
  });
}

TEST_CASE("static backends, tensors and models leave the driver alone at the exit", "[gl][process]") {
  CHECK(run_hidden_test("[statics]") == 0);
}

}  // namespace
}  // namespace fragflow::test
