#include <fmt/core.h>

#include <algorithm>
#include <ostream>

#include "base/errors.h"
#include "base/paths.h"
#include "fragflow/elementwise.h"
#include "fragflow/layers.h"
#include "tools/commands.h"
#include "tools/stopwatch.h"

namespace fragflow::tools {
namespace {

constexpr int kSlicedRuns = 21;
constexpr double kBudgetShare = 0.1;

Layer convolution(const char* kind, int filters, int size, int strides) {
  return Layer{
      kind,
      {{"filters", filters}, {"kernel_size", size}, {"strides", strides}, {"padding", "same"}, {"activation", "relu"}}};
}

/// Many small draws, a few large ones, and a loop.
std::vector<std::pair<std::string, Model>> own_models(const Backend& gpu) {
  std::vector<Layer> mobile{convolution("Conv2D", 32, 3, 2)};
  for (const int filters : {64, 128, 256, 512}) {
    for (const int strides : {2, 1}) mobile.push_back(convolution("SeparableConv2D", filters, 3, strides));
  }
  return {
      {"separable convolutions", sequential(gpu, {.shape = Shape{1, 384, 384, 3}}, mobile)},
      {"one large convolution", sequential(gpu, {.shape = Shape{1, 256, 256, 64}}, {convolution("Conv2D", 64, 5, 2)})},
      {"LSTM of 100 steps", sequential(gpu, {.shape = Shape{1, 100, 128}}, {Layer{"LSTM", {{"units", 256}}}})}};
}

Tensors random_inputs(const Model& model) {
  Tensors inputs;
  for (const auto& [name, dtype, declared] : model.inputs()) {
    Shape shape = declared.value_or(Shape{-1, -1});
    if (shape.rank() > 0 && shape[0] < 0) shape[0] = 1;
    if (std::ranges::count(shape, -1) > 0)
      throw invalid_argument("input {} has no fixed shape, expected one to time", name);
    inputs.push_back(cast(model.backend().random_uniform(shape, {.high = 2, .seed = 1}), dtype));
  }
  return inputs;
}

void report_slices(const std::string& name, const Model& model, std::ostream& out) {
  const Backend gpu = model.backend();
  const Tensors inputs = random_inputs(model);
  const auto run_whole = [&] {
    model.run(inputs);
    gpu.finish();
  };
  run_whole();
  const double whole = seconds_of(run_whole, kSlicedRuns);
  const std::chrono::duration<double> budget{kBudgetShare * whole};

  std::vector<double> counts;
  std::vector<double> longest;
  for (int round = -1; round < kSlicedRuns; ++round) {
    const PendingRun run = model.start(inputs);
    std::vector<double> slices;
    while (!run.done()) {
      slices.push_back(seconds_of([&] {
        run.advance(budget);
        gpu.finish();
      }));
    }
    if (round < 0) continue;  // The first run times the draws.
    counts.push_back(static_cast<double>(slices.size()));
    longest.push_back(std::ranges::max(slices) / budget.count());
  }
  out << fmt::format("{:<40.40}{:10.1f}{:8.0f}{:10.2f}{:10.2f}\n", name, whole * 1e3, median_of(counts),
                     median_of(longest), std::ranges::max(longest))
      << std::flush;
}

}  // namespace

void run_slices_bench(const Backend& backend, const std::vector<FilePath>& files, std::ostream& out) {
  const Backend::Scope scope{backend};
  out << fmt::format(
      "{}\nEach budget is a tenth of the whole run. The last columns are a run's longest slice, in budgets, over {} "
      "runs.\n\n{:<40}{:>10}{:>8}{:>10}{:>10}\n",
      backend.device().renderer, kSlicedRuns, "model", "whole, ms", "slices", "median", "worst");
  for (const FilePath& file : files) report_slices(to_utf8(file.filename()), Model::load(backend, file), out);
  if (!files.empty()) return;
  for (const auto& [name, model] : own_models(backend)) report_slices(name, model, out);
}

}  // namespace fragflow::tools
