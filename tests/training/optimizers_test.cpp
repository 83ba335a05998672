#include <cmath>

#include "fragflow/fragflow.h"
#include "runtime/files/file.h"
#include "runtime/files/safetensors.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

/// One weight and what an optimizer remembers of it.
struct WeightState {
  double w = 0;
  double m = 0;
  double v = 0;
  double u = 0;
};

struct OptimizerCase {
  std::string name;
  Optimizer optimizer;
  /// Step `t`, from 1, as the method's paper and Keras's documentation give it.
  std::function<void(WeightState& s, double g, double t)> reference;
};

constexpr double kTestRate = 0.05;
// It is large, so that it matters whether it goes under the root.
constexpr float kTestEpsilon = 0.01F;

void reference_adam(WeightState& s, double g, double t) {
  s.m = 0.8 * s.m + 0.2 * g;
  s.v = 0.9 * s.v + 0.1 * g * g;
  s.w -= kTestRate * std::sqrt(1 - std::pow(0.9, t)) / (1 - std::pow(0.8, t)) * s.m / (std::sqrt(s.v) + kTestEpsilon);
}

std::vector<OptimizerCase> optimizer_cases() {
  const AdamOptions adam{kTestRate, 0.8F, 0.9F, kTestEpsilon};
  return {
      {"SGD", SGD{{kTestRate}}, [](WeightState& s, double g, double) { s.w -= kTestRate * g; }},
      {"SGD on a schedule", SGD{{[](std::int64_t step) { return 1 / (2.0 + static_cast<double>(step)); }}},
       [](WeightState& s, double g, double t) { s.w -= g / (1 + t); }},
      {"momentum", SGD{{kTestRate, 0.9F}},
       [](WeightState& s, double g, double) { s.w -= kTestRate * (s.m = 0.9 * s.m + g); }},
      {"Nesterov", SGD{{kTestRate, 0.9F, true}},
       [](WeightState& s, double g, double) { s.w -= kTestRate * (g + 0.9 * (s.m = 0.9 * s.m + g)); }},
      {"Adam", Adam{adam}, reference_adam},
      {"Adam that corrects first", Adam{{kTestRate, 0.8F, 0.9F, kTestEpsilon, true}},
       [](WeightState& s, double g, double t) {
         s.m = 0.8 * s.m + 0.2 * g;
         s.v = 0.9 * s.v + 0.1 * g * g;
         s.w -= kTestRate * s.m / (1 - std::pow(0.8, t)) / (std::sqrt(s.v / (1 - std::pow(0.9, t))) + kTestEpsilon);
       }},
      {"AdamW", AdamW{{kTestRate, 0.5F, 0.8F, 0.9F, kTestEpsilon}},
       [](WeightState& s, double g, double t) {
         s.w *= 1 - kTestRate * 0.5;
         reference_adam(s, g, t);
       }},
      {"Adamax", Adamax{adam},
       [](WeightState& s, double g, double t) {
         s.m = 0.8 * s.m + 0.2 * g;
         s.u = std::max(0.9 * s.u, std::abs(g));
         s.w -= kTestRate / (1 - std::pow(0.8, t)) * s.m / (s.u + kTestEpsilon);
       }},
      {"RMSProp", RMSProp{{.learning_rate = kTestRate, .epsilon = kTestEpsilon}},
       [](WeightState& s, double g, double) {
         s.v = 0.9 * s.v + 0.1 * g * g;
         s.w -= kTestRate * g / (std::sqrt(s.v) + kTestEpsilon);
       }},
      {"centred RMSProp with momentum", RMSProp{{kTestRate, 0.8F, 0.5F, kTestEpsilon, true}},
       [](WeightState& s, double g, double) {
         s.m = 0.8 * s.m + 0.2 * g;
         s.v = 0.8 * s.v + 0.2 * g * g;
         s.w -= s.u = 0.5 * s.u + kTestRate * g / std::sqrt(s.v - s.m * s.m + kTestEpsilon);
       }},
      {"Adagrad", Adagrad{{.learning_rate = kTestRate, .epsilon = kTestEpsilon}},
       [](WeightState& s, double g, double) { s.w -= kTestRate * g / std::sqrt(0.1 + (s.v += g * g) + kTestEpsilon); }},
      {"Adadelta", Adadelta{{.learning_rate = 0.5, .epsilon = kTestEpsilon}},
       [](WeightState& s, double g, double) {
         s.v = 0.95 * s.v + 0.05 * g * g;
         const double change = std::sqrt((s.u + kTestEpsilon) / (s.v + kTestEpsilon)) * g;
         s.u = 0.95 * s.u + 0.05 * change * change;
         s.w -= 0.5 * change;
       }},
  };
}

Backend half_precision_backend() {
  BackendOptions half = options();
  half.precision = Precision::half;
  return Backend{half};
}

/// A small training run that draws on the backend's random sequence.
struct NoisyRun {
  explicit NoisyRun(const Backend& backend)
      : variables{Variable{random_floats({3, 5}, 1, -1, 1, backend), "matrix"},
                  Variable{random_floats({3, 5}, 2, -1, 1, backend)}} {}

  void train_until(int steps) const {
    const auto loss = [&] { return sum(dropout(variables[0], 0.5F) * variables[1]); };
    while (adam.steps() < steps) adam.minimize(loss, variables);
  }

  std::vector<Variable> variables;
  Adam adam{{.learning_rate = cosine_decay(0.1, 6)}};
};

}  // namespace

TEST_CASE("each optimizer follows its formula", "[training][optimizers]") {
  const bool is_small = GENERATE(false, true);
  const Backend& backend = is_small ? small_gpu() : gpu();
  const Shape shape{3, 5};
  for (const auto& [name, optimizer, reference] : optimizer_cases()) {
    if (is_small && name != "Adam") continue;
    CAPTURE(name);
    const Variable variable{random_floats(shape, 1, -1, 1, backend)};
    Array expected{variable.value()};
    std::vector<WeightState> states;
    for (const double w : expected.values) states.push_back({w});
    for (int t = 1; t <= 5; ++t) {
      const Tensor gradient = random_floats(shape, 10 + t, -1, 1, backend);
      const Statistics before = backend.statistics();
      optimizer.step({{variable, gradient}});
      if (t > 1 && !is_small) CHECK(backend.statistics().draws - before.draws == 1);
      if (t > 2) CHECK(backend.statistics().programs_compiled == before.programs_compiled);
      CHECK(backend.statistics().readbacks == before.readbacks);
      const Array g{gradient};
      for (std::size_t i = 0; i < states.size(); ++i) {
        reference(states[i], g.values[i], t);
        expected.values[i] = states[i].w;
      }
    }
    CHECK(matches(variable, expected, {1e-5, 1e-6}));
    CHECK(optimizer.steps() == 5);
  }
}

TEST_CASE("an update too small for half precision still counts", "[training][optimizers]") {
  const Backend backend = half_precision_backend();
  const Variable variable{backend.scalar(1.0F)};
  const SGD sgd{{.learning_rate = 0x1p-20, .momentum = 0.5F}};
  for (int step = 0; step < 2; ++step) sgd.step({{variable, backend.scalar(1.0F)}});
  CHECK(variable.value().item() == 1 - 2.5F * 0x1p-20F);
}

TEST_CASE("a step that is refused changes nothing", "[training][optimizers]") {
  const Tensor start = random_floats({3, 5}, 1);
  const Variable first{start};
  const Variable second{start, "second"};
  const Adam adam;
  CHECK(refuses(
      [&] {
        adam.step({{first, start}, {second, random_floats({5}, 2)}});
      },
      {"Adam", "second", "[5]", "[3,5]"}));
  CHECK(refuses(
      [&] {
        adam.step({{first, start}, {second, random_floats({3, 5}, 2, -1, 1, small_gpu())}});
      },
      {"backend"}));
  CHECK(refuses([&] { adam.step({{first, start}, {first, start}}); }, {"twice"}));
  CHECK(refuses([&] { adam.step({}); }, {"no gradients"}));
  CHECK(refuses([] { return Adamax{{.corrects_first = true}}; }, {"Adamax", "corrects_first"}));
  CHECK(refuses([&] { SGD{{-1}}.step({{first, start}}); }, {"learning rate is -1"}));
  CHECK(refuses([] { return Adam{{.beta2 = 1}}; }, {"Adam", "beta2 is 1"}));
  CHECK(adam.steps() == 0);
  CHECK(all_close(first, start, {0, 0}));
}

TEST_CASE("schedules give the rates that they describe", "[training][optimizers]") {
  const auto rates = [](const LearningRate& schedule) {
    std::vector<double> values;
    for (int step = 0; step < 6; ++step) values.push_back(schedule(step));
    return values;
  };
  const auto about = [](const std::vector<double>& values) { return Catch::Approx(values); };
  CHECK_THAT(rates(exponential_decay(8, 2, 0.25)), about({8, 4, 2, 1, 0.5, 0.25}));
  CHECK_THAT(rates(cosine_decay(5, 3, 1)), about({5, 4, 2, 1, 1, 1}));
  CHECK_THAT(rates(polynomial_decay(17, 4, 1, 2)), about({17, 10, 5, 2, 1, 1}));
  CHECK_THAT(rates(piecewise_constant({1, 3}, {9, 8, 7})), about({9, 9, 8, 8, 7, 7}));
  CHECK_THAT(rates(warmup(3, polynomial_decay(6, 2))), about({2, 4, 6, 6, 3, 0}));
  CHECK(refuses([] { cosine_decay(1, 0); }, {"cosine_decay", "steps"}));
  CHECK(refuses([] { piecewise_constant({1}, {1}); }, {"1 rates, expected 2"}));
  CHECK(refuses([] { piecewise_constant({2, 1}, {1, 1, 1}); }, {"rise"}));
}

TEST_CASE("gradients are clipped by value, by norm and by global norm", "[training][optimizers]") {
  const Variable unused{gpu().scalar(0.0F)};
  const Gradients gradients = {{unused, gpu().tensor({2}, {3.0F, -4.0F})},
                               {unused, gpu().tensor({2}, {0.0F, 12.0F})},
                               {unused, gpu().tensor({2}, {0.0F, 0.0F})}};
  const auto clipped = [&](const ClipOptions& limits) {
    Tensors values;
    for (const Gradient& gradient : clip_gradients(gradients, limits)) values.push_back(gradient.value);
    return concat(values);
  };
  CHECK(matches(clipped({.value = 3.5F}), {6}, {3, -3.5, 0, 3.5, 0, 0}));
  CHECK(matches(clipped({.norm = 6}), {6}, {3, -4, 0, 6, 0, 0}));
  CHECK(matches(clipped({.global_norm = 6.5F}), {6}, {1.5, -2, 0, 6, 0, 0}));
  CHECK(matches(clipped({.global_norm = 14}), {6}, {3, -4, 0, 12, 0, 0}));
  CHECK(refuses([&] { clipped({.norm = 0}); }, {"norm is 0"}));
}

TEST_CASE("a run that resumes in a new backend equals an unbroken one", "[training][checkpoint]") {
  const bool is_half = GENERATE(false, true);
  const auto new_backend = [&] { return is_half ? half_precision_backend() : Backend{options()}; };
  const TemporaryFolder folder;
  const NoisyRun unbroken{new_backend()};
  unbroken.train_until(3);
  save_checkpoint(folder / "run", unbroken.variables, unbroken.adam);
  unbroken.train_until(6);

  const NoisyRun resumed{new_backend()};
  load_checkpoint(folder / "run", resumed.variables, resumed.adam);
  CHECK(resumed.adam.steps() == 3);
  resumed.train_until(6);
  for (const int i : {0, 1})
    CHECK(resumed.variables[i].value().to_vector() == unbroken.variables[i].value().to_vector());
}

TEST_CASE("a checkpoint of version 1 loads, and saves as it was", "[training][checkpoint]") {
  const std::filesystem::path stored = source_dir() / "tests/files/data/checkpoint_v1.safetensors";
  const Backend backend{options()};
  const std::vector<Variable> variables = {Variable{backend.tensor({2}, {0.0F, 0.0F}), "dense/bias"},
                                           Variable{backend.scalar(0)}};
  const SGD sgd{{.learning_rate = 1, .momentum = 0.5F}};
  load_checkpoint(stored, variables, sgd);
  const TemporaryFolder folder;
  save_checkpoint(folder / "again", variables, sgd);
  CHECK(read_file(folder / "again") == read_file(stored));

  CHECK(sgd.steps() == 7);
  CHECK(variables[1].value().item<std::int32_t>() == 42);
  sgd.step({{variables[0], backend.tensor({2}, {0.0F, 0.0F})}});
  CHECK(matches(variables[0], {2}, {1 + 0.5 * 4, 2 + 0.5 * -8}));
}

TEST_CASE("a checkpoint that does not fit is refused, and changes nothing", "[training][checkpoint]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "run.safetensors";
  const NoisyRun saved{gpu()};
  saved.train_until(1);
  save_checkpoint(path, saved.variables, saved.adam);

  const NoisyRun fresh{gpu()};
  const Variable& matrix = fresh.variables[0];
  const Tensor start = matrix;
  const Tensor other = random_floats({5, 3}, 3);
  const auto load = [&] { load_checkpoint(path, fresh.variables, fresh.adam); };
  CHECK(refuses(
      [&] {
        load_checkpoint(path, {matrix, Variable{other}});
      },
      {"run.safetensors", "#1", "[3,5]", "[5,3]"}));
  CHECK(refuses([&] { load_checkpoint(path, {matrix, Variable{other, "new"}}); }, {"no tensor", "variables/new"}));
  CHECK(refuses([&] { load_checkpoint(path, fresh.variables, Adamax{}); }, {"'Adam ", "expected 'Adamax"}));
  save_checkpoint(path, saved.variables);
  CHECK(refuses(load, {"optimizer is 'none'"}));
  write_safetensors(path, {}, {{"fragflow_checkpoint", "2"}});
  CHECK(refuses(load, {"version is 2"}));
  save_safetensors(path, {{"variables/matrix", start}});
  CHECK(refuses(load, {"no checkpoint"}));
  CHECK(all_close(matrix, start, {0, 0}));
  CHECK(fresh.adam.steps() == 0);
}

}  // namespace fragflow::test
