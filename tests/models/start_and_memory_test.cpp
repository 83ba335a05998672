#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/backend/engine.h"
#include "tests/models/model_support.h"
#include "tests/support/faulty_driver.h"

namespace fragflow::test {
namespace {

/// tanh(x a) b, with `a` stored transposed, so that a run keeps a matrix that follows from it.
Model two_products(const Backend& backend, float peak = 1) {
  TestGraph graph{backend};
  const Edge x = graph.floats();
  const Edge a = graph.weight(random_floats({128, 256}, 1, -peak, peak, backend));
  const Edge b = graph.weight(random_floats({128, 64}, 2, -1, 1, backend));
  const Edge hidden = graph.add("Tanh", {graph.add("MatMul", {x, graph.add("Transpose", {a, graph.list({1, 0})})})});
  const Model model = graph.model({graph.add("MatMul", {hidden, b})});
  model.set_trainable(false);
  return model;
}

}  // namespace

TEST_CASE("a model's programs all start to compile before its first draw, with one vertex shader", "[start]") {
  const HostContext host;
  FaultyDriver driver{host};
  BackendOptions chosen = driver.adopting();
  chosen.tuning = GENERATE("llvmpipe", "intel");
  chosen.stage = Stage::fragment;
  chosen.checked = false;
  const Backend backend{chosen};
  const auto is_vertex_shader = [](const std::string& source) {
    return source.find("gl_Position") != std::string::npos;
  };
  const auto programs = [&] {
    return std::ssize(driver.sources) - std::ranges::count_if(driver.sources, is_vertex_shader);
  };
  std::vector<std::ptrdiff_t> programs_at_draws;
  driver.on_draw = [&] { programs_at_draws.push_back(programs()); };

  const Array actual{two_products(backend)(random_floats({3, 256}, 3, -0.1F, 0.1F, backend))};
  CHECK(std::ranges::count_if(driver.sources, is_vertex_shader) == 1);
  CHECK(programs() >= 3);
  CHECK((programs_at_draws.at(0) == programs()) == Engine::of(backend).tuning.compiles_ahead);
  CHECK(matches(two_products(gpu())(random_floats({3, 256}, 3, -0.1F, 0.1F)), actual, {.atol = 1e-4}));
}

TEST_CASE("a first run and its gradients are right, and count each draw once, after a rehearsal", "[start]") {
  BackendOptions chosen = options();
  chosen.checked = false;
  chosen.tuning = GENERATE("llvmpipe", "software");
  const Backend backend{chosen};
  const auto step = [](const Model& model) {
    const Tensor x = random_floats({3, 256}, 3, -0.1F, 0.1F, model.backend());
    return value_and_grad([&] { return sum(square(model(x))); }, model.variables()).gradients[0].value;
  };
  const Model model = two_products(backend);
  const Tensor first = step(model);
  const std::int64_t first_draws = backend.statistics().draws;
  step(two_products(backend));
  CHECK(backend.statistics().draws == 2 * first_draws);
  CHECK(matches(first, Array{step(two_products(gpu()))}, {1e-4, 1e-4}));
}

TEST_CASE("half weights take half the memory, and give what their rounded values give", "[half]") {
  const Backend backend{options()};
  const Tensor x = random_floats({3, 256}, 3, -0.1F, 0.1F, backend);
  const auto held_bytes = [&](const Model& model) {
    model(x);
    return static_cast<double>(backend.statistics().live_bytes);
  };
  const Model model = two_products(backend);
  const Array exact{model.variables()[0].value()};
  const double full_bytes = held_bytes(model);
  model.use_half_weights();
  CHECK(held_bytes(model) <= 0.55 * full_bytes);

  const Tensor a = model.variables()[0].value();
  CHECK(matches(a, exact, {.rtol = std::ldexp(1, -11), .atol = std::ldexp(1, -24)}));
  CHECK(!matches(a, exact, {.rtol = 1e-5, .atol = 0}));
  const Tensor expected = matmul(tanh(matmul(x, a, {.transpose_b = true})), model.variables()[1]);
  CHECK(matches(model(x), Array{expected}, {.atol = 1e-5}));
}

TEST_CASE("a weight keeps 32 bits if it is trained, or out of a half float's range", "[half]") {
  const float peak = GENERATE(1.0F, 1e5F, 1e-6F);
  const Model model = two_products(gpu(), peak);
  model.set_trainable(peak == 1, "w0");
  const std::vector<float> before = model.variables()[0].value().to_vector();
  model.use_half_weights();
  CHECK(model.variables()[0].value().to_vector() == before);
}

TEST_CASE("half weights that are unfrozen train in 32 bits", "[half]") {
  const Model model = two_products(gpu());
  model.use_half_weights();
  model.set_trainable(true);
  const Variable weights = model.variables()[1];
  Array expected{weights.value()};
  for (double& value : expected.values) value -= 1e-5;
  SGD{{.learning_rate = 1e-5}}.minimize([&] { return sum(weights); }, {weights});
  CHECK(matches(weights, expected, {.rtol = 0, .atol = 1e-7}));
}

}  // namespace fragflow::test
