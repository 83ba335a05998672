#include "runtime/training/trainer.h"
#include "tests/support/traced.h"

namespace fragflow::test {
namespace {

/// Its logits are its one variable, whatever the input.
Model constant_logits(const Variable& logits) {
  return trace_model(gpu(), {.shape = Shape{-1, 1}}, [&](const Tensor& x, nn::Mode) { return x * 0 + logits; });
}

Dataset labelled_zeros(std::vector<std::int32_t> labels) {
  const auto count = static_cast<int>(labels.size());
  return array_dataset({{{count, 1}, std::vector<float>(count)}}, {{{count}, std::move(labels)}});
}

FitOptions quiet_sgd(Loss loss, double rate, int epochs = 1) {
  return {.losses = {std::move(loss)}, .epochs = epochs, .optimizer = SGD{{rate}}, .progress = nullptr};
}

TEST_CASE("class and sample weights multiply each example's share of the gradient", "[fit]") {
  const Variable logits{gpu().zeros({2})};
  const Model model = constant_logits(logits);
  const Dataset plain = labelled_zeros({0, 1, 1, 1});
  const Dataset weighted = with_sample_weights(plain, {{4}, std::vector<float>{1, 1, 0, 2}});
  // An example moves its class up by half its weight, over the 4 examples.
  const auto step = [&](const Dataset& data, std::vector<float> class_weights) {
    logits *= 0;
    FitOptions options = quiet_sgd(sparse_softmax_crossentropy, 8);
    options.class_weights = std::move(class_weights);
    fit(model, data, options);
    return logits.value()[0].item();
  };
  CHECK(step(plain, {}) == Approx(1 - 3));
  CHECK(step(plain, {5, 1}) == Approx(5 - 3));
  CHECK(step(weighted, {5, 2}) == Approx(5 - 6));
  CHECK(std::isnan(step(labelled_zeros({0, 2}), {1, 1})));
  logits.assign(gpu().zeros({2}));
  const Dataset doubled = with_sample_weights(plain, {{4}, std::vector<float>(4, 2)});
  CHECK(evaluate(model, doubled, {{sparse_softmax_crossentropy}}).at("loss") == Approx(2 * std::log(2)));
  CHECK(refuses([&] { step(plain, {1, 1, 1}); }, {"class_weights has 3 values, expected 2"}));
  CHECK(refuses([&] { step(plain, {1, -1}); }, {"class_weights is [1,-1]"}));
  CHECK(refuses([&] { with_sample_weights(plain, {{3}, std::vector<float>(3)}); }, {"[3]", "4 examples"}));
}

TEST_CASE("fit stops early, restores the best epoch and keeps its checkpoint", "[fit]") {
  // Each epoch adds 1 to the value, which passes the validation's 3 on its way to 100.
  const Variable value{gpu().zeros({1}), "value"};
  const Model model = constant_logits(value);
  const TemporaryFolder folder;
  FitOptions options = quiet_sgd(huber_loss(1), 1, 10);
  options.validation = labelled_zeros({3});
  options.best = {.patience = 2, .restore = true, .checkpoint = folder / "best.safetensors"};
  const Dataset data = labelled_zeros({100});
  CHECK(fit(model, data, options).size() == 5);
  CHECK(value.value().item() == 3);
  value += 50;
  load_checkpoint(folder / "best.safetensors", model.variables());
  CHECK(value.value().item() == 3);

  options.best = {.patience = 1, .score = "val_loss", .maximize = true, .min_delta = 1.5};
  CHECK(fit(model, data, options).size() == 2);
  CHECK(value.value().item() == 5);
  options.best = {.score = "val_recall"};
  CHECK(refuses([&] { fit(model, data, options); }, {"best.score is val_recall", "loss, val_loss"}));
  options.metrics = {{"accuracy", accuracy}};
  options.best.score = "accuracy";
  CHECK(refuses([&] { fit(model, data, options); }, {"best.maximize"}));
}

TEST_CASE("a fused step calls the loss anew each time, with the variables that it reads", "[fit]") {
  const Variable value{gpu().zeros({1})};
  float pull = 1;
  const Loss loss = [&](const Tensor&, const Tensor& y, const LossOptions&) {
    return mean(y) * pull + sum(value) * 10;
  };
  FitOptions options = quiet_sgd(loss, 1, 2);
  options.on_epoch = [&](int, const Scores&) { return (pull = 100) > 0; };
  fit(constant_logits(value), labelled_zeros({0}), options);
  CHECK(value.value().item() == -11 - 110);
  options.losses = {[](const Tensor& t, const Tensor&, const LossOptions&) { return sum(cast(t, DType::float32)); }};
  CHECK(refuses([&] { fit(constant_logits(value), labelled_zeros({0}), options); }, {"depends on none"}));
}

TEST_CASE("a step of fit takes fewer draws than the same model on a tape, for the same result", "[fit]") {
  const auto make = [] {
    gpu().set_seed(1);
    const Layer hidden{"Dense", {{"units", 8}, {"activation", "tanh"}}};
    return sequential(
        gpu(), {.shape = Shape{-1, 8}},
        {hidden, Layer{"Dropout", {{"rate", 0.2}}}, Layer{"Dense", {{"units", 8}, {"activation", "swish"}}},
         Layer{"Dense", {{"units", 3}, {"activation", "softmax"}}}});
  };
  const Batch batch{{random_floats({6, 8}, 1)}, {random_ints({6}, 2, 0, 2)}};
  const ClipOptions clip{.global_norm = 0.1F};
  const auto draws_of = [](const std::function<void()>& step) {
    step();
    const std::int64_t before = gpu().statistics().draws;
    step();
    return gpu().statistics().draws - before;
  };
  const Model fused = make();
  Trainer trainer{fused, {sparse_categorical_crossentropy}};
  const SGD sgd{{1}};
  const std::int64_t few = draws_of([&] { trainer.step(batch, sgd, {clip}); });
  const Model taped = make();
  const auto loss = [&] {
    return sparse_categorical_crossentropy(batch.targets[0], taped(batch.inputs[0], {.training = true}));
  };
  const std::int64_t many =
      draws_of([&] { sgd.step(clip_gradients(value_and_grad(loss, taped.variables()).gradients, clip)); });
  CHECK(few <= many - 10);
  for (std::size_t i = 0; i < 6; ++i) CHECK(all_close(fused.variables()[i], taped.variables()[i]));
}

TEST_CASE("the global norm of many gradients takes a few draws, and has a gradient", "[fit][grad]") {
  Gradients gradients;
  double squares = 0;
  for (int i = 0; i < 31; ++i) {
    const Tensor value = random_floats(i == 7 ? Shape{700, 9} : Shape{i, 1 + i % 5}, i);
    for (const double x : Array{value}.values) squares += x * x;
    gradients.push_back({Variable{zeros_like(value)}, i % 2 == 0 ? value : value * 1});
  }
  const auto draws = draws_by_program([&] { SGD{{1}}.clip_and_step(gradients, {.global_norm = 2}); });
  CHECK(draws.at("SumOfSquaresProgram") == 3);
  CHECK_FALSE(draws.contains("MultiplyProgram"));
  for (const auto& [variable, value] : gradients) CHECK(all_close(variable, value * (-2 / std::sqrt(squares))));
  const auto clipped = [&](const Tensors& in) {
    return clip_gradients({{gradients[2].variable, in[0]}}, {.global_norm = 0.5F})[0].value;
  };
  CHECK(check_gradients(clipped, {gradients[2].value}));
}

}  // namespace
}  // namespace fragflow::test
