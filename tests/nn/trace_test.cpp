#include "tests/support/traced.h"

namespace fragflow::test {
namespace {

using nn::Mode;

TEST_CASE("a traced model has its function's variables and names, and follows the variables", "[trace]") {
  const nn::Module net{gpu()};
  const nn::Dense hidden{net / "hidden", 3, 4};
  const nn::Dense unused{net / "unused", 3, 4};
  const Variable gain{gpu().scalar(2.0F)};
  const Tensor constant = random_floats({4}, 1);
  const auto function = [&](const Tensors& in, Mode) {
    unused(in[0]);
    const Tensor features = nn::named(relu(hidden(in[0])), "features");
    return Tensors{features * gain + constant, hidden(in[0] + 1)};
  };
  const Model model =
      trace_model(gpu(), {{"x", DType::float32, Shape{-1, 3}}, {"spare", DType::int32, Shape{}}}, function);
  CHECK(model.nodes() == std::vector<std::string>{"x", "spare", "hidden", "features", "output_0", "hidden_2"});
  CHECK(model.outputs()[1].shape == Shape{-1, 4});
  CHECK(model.trainable_variables() == std::vector{hidden.kernel, *hidden.bias, gain});
  CHECK(model.variable("hidden/kernel") == hidden.kernel);
  CHECK_THAT(model.summary(), Catch::Contains("2  BatchMatMul") && Catch::Contains("Parameters: 17 (17 trainable)"));

  const Tensors inputs{random_floats({5, 3}, 2), gpu().scalar(0)};
  gain *= 3;
  CHECK(all_close(model.run({inputs[0], inputs[1]})[0], function(inputs, Mode::inference)[0]));
  CHECK(all_close(saved_and_reloaded(model).run(NamedTensors{{"x", inputs[0]}}).at("hidden_2"), hidden(inputs[0] + 1)));
  const Model start = model.cut({"features"});
  CHECK(start.outputs()[0].shape == Shape{-1, 4});
  CHECK(all_close(start(inputs[0]), relu(hidden(inputs[0]))));
  CHECK(draws_by_program([&] { start(inputs[0]); }).size() == 1);
  CHECK(refuses([&] { model.variable("unused/kernel"); }, {"no variable named unused/kernel", "hidden/bias"}));
}

TEST_CASE("one trace serves both modes, and only training moves statistics", "[trace]") {
  const nn::Module net{gpu()};
  const nn::BatchNorm norm{net / "norm", 1, {.epsilon = 0, .momentum = 0.5F}};
  const auto function = [&](const Tensor& x, Mode mode) {
    const Tensor y = norm(x, mode);
    return nn::by_mode(
        mode, [&] { return y; }, [&] { return y + 10; });
  };
  const Model model = trace_model(gpu(), {.shape = Shape{-1, 1}}, function);
  CHECK(model.trainable_variables() == net.trainable_variables());
  CHECK(net.variables().size() == 4);
  const Tensor x = gpu().tensor({2, 1}, {1.0F, 7.0F});
  CHECK(matches(model(x), {2, 1}, {1, 7}));
  CHECK(matches(model(x, {.training = true}), {2, 1}, {9, 11}));
  CHECK(matches(concat({norm.mean, norm.variance}), {2}, {2, 5}));
  CHECK(matches(function(x, Mode::training), {2, 1}, {9, 11}));
  CHECK(matches(concat({norm.mean, norm.variance}), {2}, {3, 7}));
  model.set_trainable(false);
  CHECK(all_close(model(x, {.training = true}), (x - 3) / std::sqrt(7.0F) + 10));
  CHECK(refuses([&] { function(x, Mode::either); }, {"outside trace_model"}));
}

TEST_CASE("what a graph cannot hold is a clear error, and the backend goes on", "[trace][errors]") {
  const Variable w{gpu().ones({2}), "w"};
  const auto tracing = [](const std::function<Tensor(const Tensor&)>& function) {
    return [=] { trace_model(gpu(), {.shape = Shape{-1, 2}}, [&](const Tensor& x, Mode) { return function(x); }); };
  };
  const std::vector<std::string> no_values{"trace_model", "needs the values of a tensor"};
  CHECK(refuses(tracing([](const Tensor& x) { return x * sum(x).item(); }), no_values));
  CHECK(refuses(tracing([&](const Tensor& x) { return x * w.value().to_vector()[0]; }), no_values));
  CHECK(refuses(tracing([](const Tensor& x) { return unique(x).values; }), no_values));
  CHECK(refuses(tracing([](const Tensor& x) { return x * Variable{gpu().ones({2})}; }), no_values));
  CHECK(refuses(tracing([&](const Tensor& x) { return x * (w += 1); }), {"'w' is assigned"}));
  const Variable namesake{gpu().ones({2}), "w"};
  CHECK(refuses(tracing([&](const Tensor& x) { return x * w * namesake; }), {"two variables are named w"}));
  CHECK(refuses(tracing([](const Tensor&) { return Tensor{}; }), {"output 0 is undefined"}));
  const Model inner = sequential(gpu(), {.shape = Shape{-1, 2}}, {Layer{"ReLU"}});
  CHECK(refuses(tracing(inner), {"Model::then"}, ErrorCode::unimplemented));
  CHECK(refuses([] { trace_model(gpu(), TensorSpec{"x"}, [](const Tensor& x, Mode) { return x; }); },
                {"input x has no shape"}));
  CHECK(matches(w + 1, {2}, {2, 2}));
}

TEST_CASE("a free length may go to reshape, but not into arithmetic", "[trace][errors]") {
  const auto traced = [](const std::function<Tensor(const Tensor&)>& function) {
    return trace_model(gpu(), {.shape = Shape{-1, -1, 6}}, [&](const Tensor& x, Mode) { return function(x); });
  };
  const Model heads = traced([](const Tensor& x) { return mean(reshape(x, {x.shape()[0], x.shape()[1], 2, -1}), 1); });
  CHECK(heads.outputs()[0].shape == Shape{-1, 2, 3});
  const Tensor x = random_floats({4, 5, 6}, 1);
  CHECK(all_close(saved_and_reloaded(heads)(x), reshape(mean(x, 1), {4, 2, 3})));

  const std::vector<std::string> computes{"free lengths are 3", "fixed length"};
  CHECK(refuses([&] { traced([](const Tensor& x) { return sum(x, 1) / x.shape()[1]; }); }, computes));
  CHECK(refuses([&] { traced([](const Tensor& x) { return cast(x, DType::int32) + x.shape()[0]; }); }, computes));
  CHECK(
      refuses([&] { traced([](const Tensor& x) {
                      return reshape(x, {x.shape()[0] * x.shape()[1], 6});
                    }); }, computes));
  CHECK(refuses([&] { traced([](const Tensor& x) { return slice(x, {0, 0}, {-1, x.shape()[1] / 2}); }); }, computes));
}

Tensor cubed_by_shader(const Tensor& x, float factor = 1) {
  const auto shader = [&](const Tensors& in) {
    return x.backend().run(
        GPGPUProgram{
            {.name = "CubeProgram",
             .inputs = {"x"},
             .output = {x.shape()},
             .uniforms = {{"factor", factor}},
             .user_code = "void main() { float x = get_x(output_coords()); set_output($factor * x * x * x); }"}},
        in);
  };
  return custom_gradient(shader, {x}, {[=](const Tensor& dy, const Tensors& in, const Tensor&) {
                           return dy * (3 * factor) * square(in[0]);
                         }});
}

TEST_CASE("a user's program is a node that runs and trains, and says why it cannot be saved", "[trace]") {
  const nn::Dense dense{nn::Module{gpu()}, 3, 2};
  const TensorSpec input{.shape = Shape{-1, 3}};
  const Model model = trace_model(gpu(), input, [&](const Tensor& x, Mode) { return cubed_by_shader(dense(x)); });
  const Tensor x = random_floats({4, 3}, 1);
  check_against_eager(model, {x}, [&] { return Tensors{dense(x) * square(dense(x))}; });
  CHECK(refuses([&] { saved_and_reloaded(model); }, {"CubeProgram cannot be saved", "save_checkpoint"},
                ErrorCode::unimplemented));
  CHECK(refuses(
      [&] {
        trace_model(gpu(), input,
                    [](const Tensor& x, Mode) { return cubed_by_shader(x, static_cast<float>(x.shape()[0])); });
      },
      {"free lengths"}));

  const Model hidden = trace_model(gpu(), input, [&](const Tensor& x, Mode) {
    return custom_gradient([&](const Tensors& in) { return dense(in[0]); }, {x}, {InputGradient{}});
  });
  CHECK(all_close(saved_and_reloaded(hidden)(x), dense(x)));
  CHECK(refuses([&] { fused_gradients(hidden, {x}); }, {"among the inputs"}));
}

}  // namespace
}  // namespace fragflow::test
