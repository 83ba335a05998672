#include <thread>

#include "fragflow/fragflow.h"
#include "runtime/backend/draw_times.h"
#include "tests/models/foreign_models.h"
#include "tests/models/model_support.h"
#include "tests/support/faulty_driver.h"

namespace fragflow::test {
namespace {

using namespace std::chrono_literals;

/// Gives the number of slices. With no budget, each is as small as it can be.
int run_to_end(
    const PendingRun& run, Milliseconds budget = 0ms, const std::function<void()>& between = [] {}) {
  int slices = 1;
  for (; !run.advance(budget); ++slices) between();
  return slices;
}

CheckResult are_identical(const Tensors& actual, const Tensors& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (CheckResult result = matches(actual[i], Array{expected[i]}, {.rtol = 0, .atol = 0}); !result) return result;
  }
  return {};
}

Model spread_convnet(const Backend& backend) {
  return sequential(backend, {.shape = Shape{-1, 48, 48, 8}},
                    {Layer{"Conv2D", {{"filters", 24}, {"kernel_size", 3}, {"activation", "relu"}}},
                     Layer{"BatchNormalization"}, Layer{"MaxPooling2D"}, Layer{"Dropout", {{"rate", 0.5}}},
                     Layer{"Flatten"}, Layer{"Dense", {{"units", 5}, {"activation", "softmax"}}}});
}

/// It doubles x while its sum is below 100, and gives the places of the large values, and x.
Model data_driven_model() {
  const OnnxBuilder body = OnnxBuilder{}
                               .input("round")
                               .input("more")
                               .input("value")
                               .node("Add", {"value", "value"}, {"next"})
                               .node("ReduceSum", {"next"}, {"total"}, {{"keepdims", 0}})
                               .node("Less", {"total", "limit"}, {"again"})
                               .output("again")
                               .output("next");
  return OnnxBuilder{}
      .input("x")
      .initializer(onnx_floats("limit", {}, {100}))
      .initializer(onnx_floats("large", {}, {20}))
      .initializer(onnx_ints("yes", {}, {1}, OnnxType::boolean))
      .node("Loop", {"", "yes", "x"}, {"grown"}, {{"body", body}})
      .node("Greater", {"grown", "large"}, {"is_large"})
      .node("NonZero", {"is_large"}, {"found"})
      .node("Neg", {"found"}, {"places"})
      .output("places")
      .output("grown")
      .load();
}

TEST_CASE("a spread run gives the bits of a whole one, with its draws cut and other work between", "[spread]") {
  const int kind = GENERATE(0, 1, 2);
  if (kind == 2 && !has_compute()) return;
  const Backend backend = kind == 0 ? gpu() : kind == 1 ? small_gpu() : tuned_gpu("amd", Stage::compute);
  const Model model = spread_convnet(backend);
  const Tensor x = random_floats({2, 48, 48, 8}, 1, -1, 1, backend);
  const auto other_work = [&] { (x + 1) * 2; };
  const PendingRun first = model.start({x});
  CHECK_FALSE(first.done());
  run_to_end(first, 0ms, other_work);
  Tensors whole;
  const std::int64_t draws = work_done_by([&] { whole = model.run(Tensors{x}); }, backend).draws;
  CHECK(are_identical(first.outputs(), whole));
  CHECK(first.advance(0ms));

  const PendingRun second = model.start({x});
  int slices = 0;
  CHECK(work_done_by([&] { slices = run_to_end(second); }, backend).draws == draws);
  CHECK(slices > 30 + draws);
  CHECK(are_identical(second.outputs(), whole));
  const PendingRun third = model.start({x});
  CHECK(run_to_end(third, 1h) == 1);
  CHECK(are_identical(third.outputs(), whole));
}

TEST_CASE("loops, branches and ops that read back are spread too", "[spread]") {
  const Model recurrent =
      sequential(gpu(), {.shape = Shape{-1, 40, 3}}, {Layer{"LSTM", {{"units", 4}, {"return_sequences", true}}}});
  const auto [model, x] = GENERATE_COPY(table<Model, Tensor>(
      {{recurrent, random_floats({2, 40, 3}, 1)}, {data_driven_model(), gpu().tensor({3}, {0.001F, 0.03F, 0.02F})}}));
  const PendingRun run = model.start({x});
  run_to_end(run);
  CHECK(are_identical(run.outputs(), model.run(Tensors{x})));
  const PendingRun again = model.start({x});
  std::int64_t most_draws = 0;
  while (!again.done()) most_draws = std::max(most_draws, work_done_by([&] { again.advance(0ms); }).draws);
  CHECK(most_draws == 1);
  CHECK(are_identical(again.outputs(), run.outputs()));
}

TEST_CASE("a run that is dropped or overtaken at any point spoils nothing", "[spread]") {
  const Tensor x = random_floats({1, 3, 6, 6}, 3);
  const Tensors expected = load_from_memory(onnx_classifier()).run(Tensors{x});
  for (int slices = 0;; ++slices) {
    CAPTURE(slices);
    // A new model has yet to rearrange its weights, which outlive the run that does so.
    const Model model = load_from_memory(onnx_classifier());
    std::optional<PendingRun> run = model.start({x});
    for (int slice = 0; slice < slices; ++slice) run->advance(0ms);
    if (run->done()) break;
    if (slices % 3 == 0) std::thread{[&] { run.reset(); }}.join();
    if (slices % 3 == 1) {
      const PendingRun other = model.start({x});
      run_to_end(other);
      CHECK(are_identical(other.outputs(), expected));
    }
    CHECK(are_identical(model.run(Tensors{x}), expected));
    if (!run) continue;
    run_to_end(*run);
    CHECK(are_identical(run->outputs(), expected));
  }
}

TEST_CASE("a spread run has the weights of its start, and changes state only at its end", "[spread]") {
  const Model model = spread_convnet(gpu());
  const Tensor x = random_floats({1, 48, 48, 8}, 1);
  const Tensors before = model.run(Tensors{x});
  const PendingRun run = model.start({x});
  for (const Variable& variable : model.variables()) variable.assign(variable.value() * 2 + 0.1F);
  run_to_end(run, 1ms);
  CHECK(are_identical(run.outputs(), before));

  const Model counter = load_from_memory(tflite_counter());
  const Tensor one = gpu().ones({1, 1});
  counter.start({one}).advance(0ms);
  run_to_end(counter.start_preparing({{1, 1}}));
  run_to_end(counter.start({one}));
  CHECK(counter(one).item() == 2);

  gpu().set_seed(7);
  const Tensors dropped = model.run(Tensors{x}, {.training = true});
  gpu().set_seed(7);
  run_to_end(model.start_preparing({x.shape()}, {.training = true}), 5ms);
  const PendingRun training = model.start({x}, {.training = true});
  run_to_end(training, 5ms);
  CHECK(are_identical(training.outputs(), dropped));
}

TEST_CASE("preparing compiles one shader at a time, and later runs compile, allocate and wait for nothing",
          "[spread][gl]") {
  const HostContext host;
  FaultyDriver driver{host};
  BackendOptions options = driver.adopting();
  options.disk_cache = false;
  const Backend backend{options};
  const Model model = spread_convnet(backend);
  const Tensor x = random_floats({1, 48, 48, 8}, 1, -1, 1, backend);
  const auto other_work = [&] { max_pool(relu(x), {.filter_size = 2}); };
  other_work();

  const PendingRun preparing = model.start_preparing({x.shape()});
  std::int64_t most = 0;
  while (!preparing.done())
    most = std::max(most, work_done_by([&] { preparing.advance(0ms); }, backend).programs_compiled);
  CHECK(most == 1);
  CHECK(preparing.outputs().at(0).shape() == Shape{1, 5});

  const std::int64_t compiled = backend.statistics().programs_compiled;
  driver.calls.clear();
  // The rearranged weights have kept some of the pool's textures.
  run_to_end(model.start({x}), 1h);
  const std::int64_t created = backend.statistics().textures_created;
  for (const Milliseconds budget : {0.0ms, 0.3ms, 2.0ms, 100.0ms}) run_to_end(model.start({x}), budget, other_work);
  CHECK(backend.statistics().programs_compiled == compiled);
  CHECK(backend.statistics().textures_created == created);
  CHECK(driver.calls["glFinish"] + driver.calls["glReadPixels"] == 0);
}

TEST_CASE("a spread run takes no more memory than a whole one", "[spread]") {
  const auto peak_of = [](bool is_spread) {
    const Backend backend{options()};
    std::vector<Layer> layers;
    for (int i = 0; i < 12; ++i)
      layers.emplace_back("AveragePooling2D", LayerSettings{{"strides", 1}, {"padding", "same"}});
    const Model model = sequential(backend, {.shape = Shape{-1, 64, 64, 4}}, layers);
    const Tensor x = backend.ones({1, 64, 64, 4});
    is_spread ? void(run_to_end(model.start({x}), 1h)) : void(model(x));
    return backend.statistics().peak_bytes;
  };
  CHECK(peak_of(true) == peak_of(false));
}

TEST_CASE("a spread run's errors come at its start, or from every advance", "[spread][errors]") {
  const Model model = OnnxBuilder{}.input("a").input("b").node("MatMul", {"a", "b"}, {"y"}).output("y").load();
  const Tensor x = gpu().ones({2, 3});
  CHECK(refuses([&] { model.start({x}); }, {"1 inputs, expected 2"}));
  CHECK(refuses([&] { model.start_preparing({{2, 3}}); }, {"1 shapes, expected 2"}));
  const PendingRun run = model.start({x, x});
  CHECK(refuses([&] { run.outputs(); }, {"advance"}));
  CHECK(refuses([&] { run.advance(Milliseconds{NAN}); }, {"budget is NaN"}));
  for (int attempt = 0; attempt < 2; ++attempt) CHECK(refuses([&] { run_to_end(run); }, {"node y", "[2,3]"}));
  const Variable w{x};
  CHECK(refuses(
      [&] {
        value_and_grad([&] { return model.start({w, x}).outputs()[0]; }, {w});
      },
      {"no gradient"}, ErrorCode::unimplemented));
  CHECK(matches(x + x, Array{{2, 3}, 2}));
}

TEST_CASE("a draw's time is bounded by its timed pieces", "[spread]") {
  DrawTime time;
  CHECK(time.piece_to_time(4, 1000, 10ms) == 4);
  time.add(4, 0.25ms, 1000, 10ms);
  CHECK_FALSE(time.is_known());
  CHECK(time.piece_to_time(4, 1000, 10ms) == 32);
  time.add(32, 1ms, 1000, 10ms);
  CHECK(time.piece_to_time(4, 1000, 10ms) == 128);
  time.add(128, 2ms, 1000, 10ms);
  CHECK(time.is_known());
  CHECK(time.of(8) == 0.5ms);
  CHECK(time.of(100) == 2ms);
  CHECK(time.of(640) == 10ms);
  CHECK(time.largest_within(10ms, 1000) == 640);
  CHECK(time.largest_within(10ms, 50) == 50);
  CHECK(time.largest_within(1.5ms, 1000) == 48);
  CHECK(time.largest_within(0.1ms, 1000) == 0);
}

}  // namespace
}  // namespace fragflow::test
