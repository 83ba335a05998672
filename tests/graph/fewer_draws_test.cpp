#include <cmath>
#include <vector>

#include "tests/graph/graph_support.h"

namespace fragflow::test {
namespace {

int total_draws(const std::function<void()>& work) {
  int total = 0;
  for (const auto& [name, draws] : draws_by_program(work)) total += name == "RepackProgram" ? 0 : draws;
  return total;
}

}  // namespace

TEST_CASE("ops that fuse under a tape have the gradients that they have one by one, of any order", "[fusion]") {
  const TracedFunction layers = [](const Tensors& in) {
    const Tensor hidden = relu(matmul(in[0], in[1]) + in[2]);
    return Tensors{tanh(batch_norm_training(hidden, in[2], {}).y - hidden)};
  };
  const TracedFunction fused = [&](const Tensors& in) { return run_fused(layers, in); };
  const Tensors inputs{random_floats({6, 3}, 1), random_floats({3, 5}, 2), random_floats({5}, 3)};
  const Tensors dys{random_floats({6, 5}, 4)};
  const auto first = [&](const TracedFunction& f) { return [&](const Tensors& in) { return vjp(f, in, dys); }; };

  Tensors expected;
  Tensors actual;
  CHECK(total_draws([&] { actual = first(fused)(inputs); }) + 4 ==
        total_draws([&] { expected = first(layers)(inputs); }));
  for (const Tensor& second : vjp(first(layers), inputs, inputs)) expected.push_back(second);
  for (const Tensor& second : vjp(first(fused), inputs, inputs)) actual.push_back(second);
  for (std::size_t i = 0; i < expected.size(); ++i) CHECK(matches(actual[i], Array{expected[i]}, {1e-4, 1e-4}));
}

TEST_CASE("softmax and layer normalisation take one draw for short rows, and two for longer ones", "[fusion]") {
  const auto [length, draws] = GENERATE(table<int, int>({{10, 1}, {101, 2}}));
  const Tensor x = random_floats({2, 7, length}, 1, 998, 1002);
  const Tensor scale = random_floats({length}, 2);
  const auto [center, variance] = moments(x, -1, true);
  const Array normal{(x - center) * rsqrt(variance + 1e-3) * scale + scale};
  const Tensor shifted = x - max(x, -1, true);
  const Tensor total = sum(exp(shifted), -1, true);
  const TracedFunction norm = [](const Tensors& in) {
    return Tensors{layer_norm(in[0], in[1], in[1], {.epsilon = 1e-3F})};
  };

  Tensor y;
  CHECK(total_draws([&] { y = softmax(x); }) == draws);
  CHECK(matches(y, Array{exp(shifted) / total}));
  CHECK(total_draws([&] { y = log_softmax(x); }) == draws);
  CHECK(matches(y, Array{shifted - log(total)}));
  CHECK(total_draws([&] { y = norm({x, scale})[0]; }) == draws);
  CHECK(matches(y, normal, {.atol = 1e-3}));
  CHECK(total_draws([&] { y = run_fused(norm, {x, scale})[0]; }) == draws);
  CHECK(matches(y, normal, {.atol = 1e-3}));
}

TEST_CASE("an optimizer steps small variables of one shape in twos, each by its own gradient", "[fusion]") {
  const Adam together{{.learning_rate = 0.1}};
  Gradients gradients;
  std::vector<Array> expected;
  for (const Shape& shape : {Shape{6}, Shape{2, 3}, Shape{6}, Shape{6}, Shape{2, 3}}) {
    const Tensor initial = random_floats(shape, gradients.size());
    gradients.push_back({Variable{initial}, random_floats(shape, 10 + gradients.size())});
    const Adam alone{{.learning_rate = 0.1}};
    const Variable twin{initial};
    for (int step = 0; step < 2; ++step) alone.step({{twin, gradients.back().value}});
    expected.emplace_back(twin.value());
  }
  together.step(gradients);
  CHECK(total_draws([&] { together.step(gradients); }) == (gpu().device().max_draw_buffers >= 6 ? 3 : 5));
  for (std::size_t i = 0; i < gradients.size(); ++i) CHECK(matches(gradients[i].variable, expected[i]));
}

}  // namespace fragflow::test
