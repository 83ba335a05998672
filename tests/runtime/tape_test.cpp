#include <future>

#include "fragflow/fragflow.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

Tensor doubled_by_shader(const Tensors& in) {
  return gpu().run(GPGPUProgram{{.inputs = {"x"},
                                 .output = {.shape = in[0].shape()},
                                 .user_code = "void main() { set_output(2.0 * get_x_flat(output_index())); }"}},
                   {in[0]});
}

}  // namespace

TEST_CASE("each variable gets its own gradient, summed over uses and broadcasts", "[tape]") {
  const Tensor start = gpu().tensor({2}, {1.0F, 2.0F});
  const Variable a{start};
  const Variable b{start};
  const Variable unused{start};
  const auto [value, gradients] = value_and_grad([&] { return sum(gpu().ones({3, 2}) * a * a + b); }, {a, b, unused});
  CHECK(matches(value, {}, {24}));
  CHECK(matches(gradients[0].value, {2}, {6, 12}));
  CHECK(matches(gradients[1].value, {2}, {3, 3}));
  CHECK(matches(gradients[2].value, {2}, {0, 0}));
}

TEST_CASE("tapes nest, and stop_gradient stops them all", "[tape]") {
  const auto slope = [](const Tensors& in) {
    return grad([](const Tensors& x) { return x[0] * x[0] * x[0] * stop_gradient(x[0]); }, in)[0];
  };
  CHECK(matches(slope({gpu().scalar(2.0F)}), {}, {24}));
  CHECK(matches(grad(slope, {gpu().scalar(2.0F)})[0], {}, {24}));
}

TEST_CASE("the tape keeps only what needed gradients ask for", "[tape]") {
  const Tensor frozen = random_floats({1, 1, 4, 4}, 1);
  conv2d(frozen, frozen);  // It may repack the filter.
  const std::int64_t before = gpu().statistics().live_bytes;
  grad(
      [&](const Tensors& in) {
        Tensor y = conv2d(in[0], frozen);
        const std::int64_t after_one = gpu().statistics().live_bytes;
        for (int layer = 0; layer < 5; ++layer) y = conv2d(y, frozen);
        CHECK(gpu().statistics().live_bytes == after_one);
        return sum(y);
      },
      {random_floats({1, 8, 8, 4}, 2)});
  CHECK(gpu().statistics().live_bytes == before);
}

TEST_CASE("a custom gradient is called only for inputs that need it, and is checked", "[tape]") {
  const Tensor x = random_floats({3}, 1);
  const auto with_gradient = [&](const InputGradient& gradient) {
    return [=](const Tensors& in) {
      const InputGradient never = [](const Tensor&, const Tensors&, const Tensor&) -> Tensor {
        throw std::logic_error{"called"};
      };
      return custom_gradient(doubled_by_shader, {in[0], x}, {gradient, never});
    };
  };
  CHECK(check_gradients(with_gradient([](const Tensor& dy, auto&&...) { return dy * 2; }), {x}));
  CHECK_FALSE(check_gradients(with_gradient([](const Tensor& dy, auto&&...) { return dy * 2.1; }), {x}));
  CHECK(refuses([&] { check_gradients(with_gradient([](auto&&...) { return gpu().ones({4}); }), {x}); },
                {"gradient", "[4]", "[3]"}));
}

TEST_CASE("a gradient is never silently zero", "[tape]") {
  const Tensor x = random_floats({1}, 1);
  CHECK(refuses([&] { grad(doubled_by_shader, {x}); }, {"custom_gradient"}, ErrorCode::unimplemented));
  const auto captures = [](const Tensors& in) {
    return custom_gradient([&](const Tensors& own) { return own[0] * in[0]; }, in, {InputGradient{}});
  };
  CHECK(refuses([&] { grad(captures, {x}); }, {"among the inputs"}));
  CHECK(
      refuses([] { grad([](const Tensors& in) { return in[0]; }, {gpu().ones({2})}); }, {"float32[2]", "one float32"}));
}

TEST_CASE("a variable that the loss assigns to has the gradient of all its values", "[tape]") {
  const Variable w{gpu().scalar(3.0F)};
  const auto loss = [&] {
    const Tensor before = square(w);
    w.assign(w.value() + 2);
    return before + square(w);
  };
  CHECK(matches(value_and_grad(loss, {w}).gradients[0].value, {}, {2 * 3 + 2 * 5}));
}

TEST_CASE("a loss that reaches no variable is refused", "[tape]") {
  const Variable w{gpu().scalar(3.0F)};
  const Tensor earlier = square(w);
  CHECK(refuses([&] { value_and_grad([&] { return earlier * 2; }, {w}); }, {"none of the 1 variables"}));
  CHECK(refuses([&] { value_and_grad([&] { return stop_gradient(w); }, {w}); }, {"none of the 1 variables"}));
  CHECK(matches(value_and_grad([&] { return floor(w); }, {w}).gradients[0].value, {}, {0}));
}

TEST_CASE("a loss and a custom gradient may wait for another thread that uses the backend", "[tape]") {
  const Variable w{gpu().scalar(3.0F)};
  const auto elsewhere = [](auto work) { return std::async(std::launch::async, work).get(); };
  const InputGradient doubled = [&](const Tensor& dy, auto&&...) { return elsewhere([&] { return dy * 2; }); };
  const auto loss = [&] {
    const Tensor x = elsewhere([] { return gpu().scalar(5.0F); });
    return custom_gradient(doubled_by_shader, {elsewhere([&] { return w * x; })}, {doubled});
  };
  CHECK(matches(value_and_grad(loss, {w}).gradients[0].value, {}, {10}));
}

TEST_CASE("a variable refuses a value of another shape", "[tape]") {
  const Variable bias{gpu().zeros({2}), "bias"};
  CHECK(refuses([&] { bias.assign(gpu().zeros({3})); }, {"bias", "[3]", "[2]"}));
}

TEST_CASE("all_close says what differs", "[tape]") {
  const Tensor x = gpu().tensor({3}, {1.0F, NAN, INFINITY});
  CHECK(all_close(x, x));
  CHECK_THAT(all_close(x, gpu().tensor({3}, {1.1F, NAN, INFINITY})).failure, Catch::Contains("1 of 3"));
  CHECK_FALSE(all_close(gpu().scalar(100'000'001), gpu().scalar(100'000'000)));
  CHECK_FALSE(all_close(gpu().scalar(1), gpu().scalar(1.0F)));
}

}  // namespace fragflow::test
