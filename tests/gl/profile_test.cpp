#include <chrono>
#include <map>
#include <thread>

#include "base/scoped_value.h"
#include "fragflow/fragflow.h"
#include "runtime/backend/engine.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

TEST_CASE("a profile keeps the layers of one program apart", "[gl][profile]") {
  const Tensor x = random_floats({3, 5}, 1);
  const auto draw_in = [&](std::string_view layer) {
    const ScopedValue label{Engine::of(gpu()).draw_label, layer};
    square(x);
  };
  const std::vector<ProgramTime> rows = gpu().profile([&] {
    for (const char* layer : {"first", "second", "first"}) draw_in(layer);
    square(x);
  });
  std::map<std::string, std::int64_t> draws;
  for (const ProgramTime& row : rows) {
    CHECK(row.name == rows[0].name);
    draws[row.layer] = row.draws;
  }
  CHECK(draws == std::map<std::string, std::int64_t>{{"", 1}, {"first", 2}, {"second", 1}});
}

TEST_CASE("a profile leaves out what a driver compiles in a program's first draw", "[gl][profile]") {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  constexpr Milliseconds kCompiling{100};
  const HostContext host;
  FaultyDriver driver{host};
  const Backend backend{driver.adopting()};
  const Tensor x = random_floats({30, 50}, 1, -1, 1, backend);
  const std::vector<float> expected = square(x).to_vector();
  bool is_compiled = false;
  driver.on_draw = [&] {
    if (!std::exchange(is_compiled, true)) std::this_thread::sleep_for(kCompiling);
  };

  Tensor y;
  const auto start = std::chrono::steady_clock::now();
  const std::vector<ProgramTime> rows = backend.profile([&] { y = square(x); });
  const Milliseconds whole = std::chrono::steady_clock::now() - start;
  // However slow the machine is, spans that do not overlap fit into the whole.
  CHECK(rows.at(0).milliseconds + kCompiling.count() <= whole.count());
  CHECK(rows.at(0).draws == 1);
  CHECK(y.to_vector() == expected);
}

}  // namespace
}  // namespace fragflow::test
