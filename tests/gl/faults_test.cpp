#include <atomic>
#include <thread>

#include "fragflow/fragflow.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

using VariableValues = std::vector<std::vector<float>>;

/// A layer that learns with Adam, on a batch that each step uploads.
struct SmallTraining {
  explicit SmallTraining(const BackendOptions& options) : backend{options} {}

  Tensor step() const {
    const Tensor x = random_floats({6, 5}, static_cast<std::uint32_t>(adam.steps()), -1, 1, backend);
    return adam.minimize([&] { return mean(square(matmul(x, variables[0]) + variables[1].value())); }, variables);
  }

  VariableValues values() const { return {variables[0].value().to_vector(), variables[1].value().to_vector()}; }

  Backend backend;
  std::vector<Variable> variables{Variable{random_floats({5, 3}, 100, -1, 1, backend), "weights"},
                                  Variable{random_floats({3}, 101, -1, 1, backend), "bias"}};
  Adam adam{{.learning_rate = 0.1}};
};

/// Checked mode waits after draws, and so would find a fault sooner than a real run does.
BackendOptions unchecked_through(const FaultyDriver& driver) {
  BackendOptions unchecked = driver.adopting();
  unchecked.checked = false;
  unchecked.disk_cache = false;
  return unchecked;
}

/// The variables after each of the first steps of a run without faults.
std::vector<VariableValues> unbroken_run(const BackendOptions& options, int steps) {
  const SmallTraining training{options};
  std::vector<VariableValues> history{training.values()};
  for (int step = 0; step < steps; ++step) {
    training.step();
    history.push_back(training.values());
  }
  return history;
}

std::optional<Error> error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  return {};
}

TEST_CASE("a failed allocation or compile anywhere in a step changes nothing", "[gl][faults]") {
  const Fault fault = GENERATE(Fault::allocation, Fault::size_limit, Fault::compile);
  CAPTURE(fault);
  const HostContext host;
  FaultyDriver driver{host};
  const std::vector<VariableValues> expected = unbroken_run(unchecked_through(driver), 2);
  {
    const SmallTraining training{unchecked_through(driver)};
    int failures = 0;
    // The first step also makes the optimizer's state.
    for (int step = 0; step < 2; ++step) {
      matmul(training.backend.zeros({6, 5}), training.variables[0]);  // It may repack the weights.
      const std::int64_t live_bytes = training.backend.statistics().live_bytes;
      for (int point = 0;; ++point) {
        CAPTURE(step, point);
        REQUIRE(point < 1000);
        // Programs stay cached, so letting one more through reaches the next point. That may take two shaders.
        driver.inject(fault, fault == Fault::compile ? point % 3 : point);
        const std::optional<Error> error = error_of([&] { training.step(); });
        REQUIRE(driver.heal() == error.has_value());
        if (!error) break;
        ++failures;
        CHECK(error->code() == (fault == Fault::compile ? ErrorCode::device : ErrorCode::resource_exhausted));
        CHECK(training.backend.statistics().live_bytes == live_bytes);
        CHECK(training.adam.steps() == step);
        REQUIRE(training.values() == expected[step]);
      }
      CHECK(training.values() == expected[step + 1]);
    }
    CHECK(failures >= (fault == Fault::size_limit ? 4 : 8));
  }
  CHECK(host.objects() == 0);
}

TEST_CASE("after a loss at any draw nothing can be read, and a new backend resumes", "[gl][faults]") {
  const Fault fault = GENERATE(Fault::context_loss, Fault::draw);
  const HostContext host;
  FaultyDriver driver{host};
  const BackendOptions options = unchecked_through(driver);
  const std::vector<VariableValues> expected = unbroken_run(options, 2);
  const TemporaryFolder folder;
  const std::filesystem::path checkpoint = folder / "state.safetensors";
  {
    const SmallTraining first{options};
    first.step();
    save_checkpoint(checkpoint, first.variables, first.adam);
  }

  for (int point = 0;; ++point) {
    CAPTURE(fault, point);
    const SmallTraining training{options};
    load_checkpoint(checkpoint, training.variables, training.adam);
    driver.inject(fault, point);
    const std::optional<Error> error = error_of([&] {
      const Backend::Scope scope{training.backend};
      training.step().item();
    });
    if (!error) {
      CHECK_FALSE(driver.heal());
      CHECK(point >= 8);
      CHECK(training.values() == expected[2]);
      break;
    }
    CHECK(error->code() == ErrorCode::device);
    CHECK(refuses([&] { save_checkpoint(checkpoint, training.variables, training.adam); }, {}, ErrorCode::device));
    // Even if the driver forgets, the backend does not.
    REQUIRE(driver.heal());
    for (const Variable& variable : training.variables) {
      CHECK(refuses([&] { variable.value().to_vector(); }, {"make a new backend"}, ErrorCode::device));
    }
  }
  CHECK(host.objects() == 0);
}

TEST_CASE("a read-back that finds no memory, or whose context is lost, says so", "[gl][faults]") {
  const HostContext host;
  FaultyDriver driver{host};
  const Backend backend{unchecked_through(driver)};
  const Tensor x = backend.scalar(2.0F);
  for (const Fault fault : {Fault::allocation, Fault::size_limit}) {
    driver.inject(fault);
    CHECK(refuses([&] { Readback{x}; }, {"no memory"}, ErrorCode::resource_exhausted));
    driver.heal();
  }
  const Readback pending{x};
  CHECK(pending.item() == 2);

  driver.inject(Fault::context_loss);
  square(x);
  CHECK(refuses([&] { pending.ready(); }, {"lost"}, ErrorCode::device));
  CHECK(refuses([&] { pending.item(); }, {"lost"}, ErrorCode::device));
  driver.heal();
}

TEST_CASE("SwiftShader is not asked for a texture that would cost it the context", "[gl][faults]") {
  const HostContext host;
  FaultyDriver driver{host};
  driver.renderer = "ANGLE (Google, Vulkan 1.3.0 (SwiftShader Device (Subzero)), SwiftShader driver-5.0.0)";
  const Backend backend{unchecked_through(driver)};
  driver.calls.clear();
  CHECK(refuses(
      [&] {
        backend.zeros({1024, 1 << 18});
      },
      {"a texture of", "the driver's limit"}, ErrorCode::resource_exhausted));
  CHECK(driver.calls["glTexStorage3D"] == 0);
  CHECK(square(backend.scalar(3.0F)).item() == 9);
}

TEST_CASE("a shader that does not compile is the device's fault, unless it is the user's", "[gl][faults]") {
  const HostContext host;
  FaultyDriver driver{host};
  const Backend backend{unchecked_through(driver)};
  const Tensor x = backend.tensor({2, 3}, {1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F});
  const GPGPUProgram by_element{
      {.name = "Mine", .output = {.shape = {2}}, .user_code = "void main() { set_output(1.0); }"}};
  const GPGPUProgram by_texel{{.name = "Mine", .inputs = {{"x"}}, .output = {.shape = {6}, .block = 1}}};
  driver.inject(Fault::compile);
  CHECK(refuses([&] { square(x); }, {"built-in shader", backend.device().renderer}, ErrorCode::device));
  CHECK(refuses([&] { backend.run(by_element, {}); }, {"Mine does not compile"}));
  // Its input is repacked first.
  CHECK(refuses([&] { backend.run(by_texel, {reshape(x, {6})}); }, {"built-in shader", "Repack"}, ErrorCode::device));
  driver.heal();
  CHECK(square(x).to_vector().back() == 36);
}

void in_parallel(int threads, const std::function<void(int)>& work) {
  std::vector<std::optional<Error>> errors(threads);
  std::vector<std::thread> running;
  running.reserve(threads);
  for (int n = 0; n < threads; ++n) running.emplace_back([&, n] { errors[n] = error_of([&] { work(n); }); });
  for (std::thread& thread : running) thread.join();
  for (const std::optional<Error>& error : errors) {
    if (error) FAIL(error->what());
  }
}

TEST_CASE("backends train at once, in one thread or in several", "[gl][threads]") {
  constexpr int kSteps = 5;
  const VariableValues expected = unbroken_run(options(), kSteps).back();

  std::vector<VariableValues> results(3);
  in_parallel(3, [&](int n) { results[n] = unbroken_run(options(), kSteps).back(); });
  CHECK(results == std::vector<VariableValues>(3, expected));

  const SmallTraining outer{options()};
  std::optional<SmallTraining> inner{options()};
  const Backend::Scope scope{outer.backend};
  for (int step = 0; step < kSteps; ++step) {
    outer.step();
    if (inner) inner->step();
    if (step == 2) inner.reset();
  }
  CHECK(outer.values() == expected);
}

TEST_CASE("threads share a backend, each with a tape of its own", "[gl][threads]") {
  const Tensor shared = random_floats({4, 4}, 1);
  const std::vector<float> values = shared.to_vector();
  std::atomic<int> wrong = 0;
  in_parallel(4, [&](int n) {
    const Tensor factor = gpu().scalar(static_cast<float>(1 << n));
    for (int round = 0; round < 20; ++round) {
      const Tensor slope = grad([&](const Tensors& x) { return sum(x[0] * shared * factor); }, {shared + factor})[0];
      const std::vector<float> found = round % 2 == 0 ? slope.to_vector() : Readback{slope}.to_vector();
      for (std::size_t i = 0; i < values.size(); ++i) wrong += static_cast<int>(found[i] != values[i] * (1 << n));
    }
  });
  CHECK(wrong == 0);
}

TEST_CASE("tensors outlive their Backend object, and are dropped on any thread", "[gl][threads]") {
  Tensors tensors;
  {
    const Backend backend{options()};
    for (int n = 0; n < 64; ++n) tensors.push_back(backend.scalar(static_cast<float>(n)));
  }
  Tensor kept = tensors[5];
  {
    // Dropping needs no turn at the backend.
    const Backend::Scope busy{kept.backend()};
    in_parallel(4, [&](int thread) {
      for (int n = thread; n < 64; n += 4) tensors[n] = {};
    });
  }
  const Statistics memory = kept.backend().statistics();
  CHECK(memory.idle_bytes == 63 * memory.live_bytes);
  CHECK((kept + kept).item() == 10);
  in_parallel(1, [&](int) { kept = {}; });
  CHECK(gpu().scalar(1.0F).item() == 1);
}

TEST_CASE("tensors of two backends do not mix", "[gl][threads]") {
  const Tensor here = random_floats({2, 2}, 1);
  const Tensor there = random_floats({2, 2}, 1, -1, 1, small_gpu());
  const Variable variable{here};
  const auto call = GENERATE_REF(
      as<std::function<void()>>{}, [=] { here + there; }, [=] { matmul(here, there); },
      [=] {
        concat({here, there}, 0);
      },
      [=] { variable.assign(there); },
      [=] {
        SGD{}.step({{variable, there}});
      });
  CHECK(refuses(call, {"backend"}));
}

}  // namespace
}  // namespace fragflow::test
