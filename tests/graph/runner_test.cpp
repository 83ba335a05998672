#include <random>

#include "runtime/executor/executor.h"
#include "runtime/graph/staging.h"
#include "tests/graph/graph_support.h"
#include "tests/models/foreign_models.h"
#include "tests/models/model_support.h"

// The passes together must not change what a function gives.

namespace fragflow::test {
namespace {

Tensors run_traced(const TracedFunction& function, const Tensors& inputs) {
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  const Backend::Scope scope{gpu()};
  RunContext context;
  return Runner{std::make_shared<const Graph>(traced(shapes, function, gpu())), gpu()}.run(inputs, context);
}

/// Steps that keep the shape [2, 4, 3, 5], whose channels come first. `in` has such a tensor, a filter and a bias.
const std::vector<std::function<Tensor(const Tensor& x, const Tensors& in)>>& channels_first_steps() {
  using In = const Tensors&;
  static const std::vector<std::function<Tensor(const Tensor&, In)>> steps{
      [](const Tensor& x, In in) {
        return relu(x * reshape(in[2], {4, 1, 1}));
      },
      [](const Tensor& x, In in) { return x + in[0]; },
      [](const Tensor& x, In in) {
        return x * slice(in[0], {0, 0, 0, 0}, {1, 1, 3, 5});
      },
      [](const Tensor& x, In) { return x * sigmoid(x); },
      [](const Tensor& x, In) { return softmax(x, 1) - log_softmax(x, -1); },
      [](const Tensor& x, In) {
        return x * reshape(mean(x, {2, 3}), {2, 4, 1, 1});
      },
      [](const Tensor& x, In) { return x + expand_dims(max(x, 2), 2) + expand_dims(sum(x, 1), 1); },
      [](const Tensor& x, In) {
        return concat({split(x, 2, 1)[1], slice(x, {0, 1}, {-1, 2})}, 1);
      },
      [](const Tensor& x, In) {
        return strided_slice(pad(x, {{0, 0}, {1, 0}, {0, 2}, {0, 0}}), {{0, 0, 4}, {2, 4, 1}, {1, 1, -1}});
      },
      [](const Tensor& x, In) {
        return transpose(reshape(transpose(x, {0, 1, 3, 2}), {2, 5, 3, 4}), {0, 3, 2, 1});
      },
  };
  return steps;
}

}  // namespace

TEST_CASE("a planned channels-first function gives the values and gradients of the eager one", "[passes][property]") {
  const std::size_t first = GENERATE(range(std::size_t{0}, channels_first_steps().size()));
  const std::size_t second = std::minstd_rand{static_cast<unsigned>(first) + 1}() % channels_first_steps().size();
  CAPTURE(first, second);
  const TracedFunction function = [&](const Tensors& in) {
    const auto convolve = [&](const Tensor& x) { return to_first(conv2d(to_last(x), in[1])); };
    const auto& steps = channels_first_steps();
    return Tensors{convolve(steps[second](steps[first](convolve(in[0]), in), in))};
  };
  const Tensors inputs{random_floats({2, 4, 3, 5}, 1), random_floats({1, 1, 4, 4}, 2), random_floats({4}, 3)};
  const Tolerance tolerance{.rtol = 1e-4, .atol = 1e-4};
  CHECK(all_close(run_traced(function, inputs)[0], function(inputs)[0], tolerance));
  const Tensors planned = vjp([&](const Tensors& in) { return run_traced(function, in); }, inputs, {inputs[0]});
  const Tensors eager = vjp(function, inputs, {inputs[0]});
  for (std::size_t i = 0; i < inputs.size(); ++i) CHECK(all_close(planned[i], eager[i], tolerance));
}

TEST_CASE("a scan carries its state, sees outer symbols, and may have no steps", "[passes]") {
  const TracedFunction weighted_sums = [](const Tensors& in) {
    const auto [states, outputs] = scan({in[0]}, {in[1]}, [&](const Tensors& items, const Tensors& carried) {
      const Tensor next = carried[0] + items[0] * in[1];
      return ScanValues{{next}, {next}};
    });
    return Tensors{states[0], outputs[0] + 1};
  };
  const Tensors results = run_traced(weighted_sums, {gpu().tensor({3}, {1.0F, 2.0F, 3.0F}), gpu().scalar(2.0F)});
  CHECK(matches(results[0], {}, {14}));
  CHECK(matches(results[1], {3}, {5, 9, 15}));
  const Tensors empty = run_traced(weighted_sums, {gpu().zeros({0}), gpu().scalar(2.0F)});
  CHECK(matches(empty[0], {}, {2}));
  CHECK(empty[1].shape() == Shape{0});
}

TEST_CASE("a spread run outlasts planning that compiles shaders", "[passes][spread]") {
  const Backend backend{options()};
  const auto add_constant = [&](const Tensors& in) {
    const Tensor constant = [&] {
      const Untraced at_once;
      return square(backend.full({2}, 3));
    }();
    return Tensors{in[0] + constant};
  };
  const TracedFunction function = [&](const Tensors& in) {
    return once_shapes_are_known({"AddConstant", add_constant}, in, {{.shape = {2}}});
  };
  const Model model = Executor::make_model(
      {.backend = backend, .graph = traced({{2}}, function, backend), .inputs = {{"x"}}, .outputs = {{"y"}}});
  const PendingRun run = model.start({backend.tensor({2}, {1.0F, 2.0F})});
  while (!run.advance({})) continue;
  CHECK(matches(run.outputs()[0], {2}, {10, 11}));
}

TEST_CASE("only a final :0 is dropped from the name of an input", "[passes][errors]") {
  const Model model = OnnxBuilder{}
                          .input("x")
                          .node("Neg", {"x"}, {"x:0_negated"})
                          .node("Relu", {"x:0_negated"}, {"y"})
                          .output("y")
                          .load();
  const Tensor given = gpu().tensor({2}, {-1.0F, 2.0F});
  CHECK(matches(model(given, {.inputs = {"x:0"}}), {2}, {1, 0}));
  CHECK(matches(model(given, {.inputs = {"x:0_negated"}}), {2}, {0, 2}));
  CHECK(refuses([&] { model(given, {.inputs = {"x:0_other"}}); }, {"no input named x:0_other"}));
}

TEST_CASE("host arithmetic gives what the shaders give", "[passes][property]") {
  using Binary = Tensor (*)(const Operand&, const Operand&);
  const bool is_float = GENERATE(false, true);
  const std::vector<int> ints{0, 1, -1, 2, -7, 7, 16'777'217, 46'341, 2'147'483'647, -2'147'483'647 - 1};
  const std::vector<float> floats{0, 1, -1, 0.1F, 2.5F, -3.5F, 3e9F, 1e-40F, INFINITY, NAN};
  const auto value_at = [&](std::size_t i) {
    return is_float ? HostTensor::scalar(floats[i]) : HostTensor::scalar(ints[i]);
  };
  for (const Binary op :
       std::initializer_list<Binary>{add, subtract, multiply, divide, floor_divide, mod, pow, maximum, less}) {
    for (std::size_t i = 0; i < ints.size() * ints.size(); ++i) {
      const HostTensor a = value_at(i / ints.size());
      const HostTensor b = value_at(i % ints.size());
      CAPTURE(is_float, a.at(0), b.at(0));
      const Tensor on_host = op(host_tensor(a, gpu()), host_tensor(b, gpu()));
      if (is_on_host(on_host))
        CHECK(all_close(on_host, op(a.upload(gpu()), b.upload(gpu())), {.rtol = 2e-7, .atol = 0}));
    }
  }
  using Unary = Tensor (*)(const Tensor&);
  for (const Unary op :
       std::initializer_list<Unary>{square, relu, is_float ? Unary{sqrt} : sign, is_float ? reciprocal : negative}) {
    for (std::size_t i = 0; i < ints.size(); ++i) {
      CAPTURE(is_float, value_at(i).at(0));
      CHECK(all_close(op(host_tensor(value_at(i), gpu())), op(value_at(i).upload(gpu())), {.rtol = 2e-7, .atol = 0}));
    }
  }
  CHECK(is_on_host(floor_divide(host_tensor(HostTensor::scalar(-7), gpu()), 2)));
}

}  // namespace fragflow::test
