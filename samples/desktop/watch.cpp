// Watch a network learn: the loss, the first layer's filters, and test images with their predictions.
// No frame waits for the GPU. The filters go straight into a texture, and numbers come back a few frames late.

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <optional>

#include "fragflow/fragflow.h"
#include "samples/common/canvas.h"
#include "samples/common/garment_network.h"
#include "samples/desktop/window.h"

namespace {

using namespace fragflow;
using samples::Canvas;
using samples::FashionMnist;

constexpr int kWidth = 1000;
constexpr int kHeight = 500;
constexpr int kBatchSize = 64;
constexpr int kFramesPerPrediction = 5;
constexpr TextureRegion kCurve{16, 48, 451, 240};
constexpr TextureRegion kFilters{16, 334, 451, 121};
constexpr int kColumns = 5;
constexpr int kRows = 3;

/// One run from fresh weights, with what has arrived of its results.
struct Training {
  explicit Training(const Backend& gpu) : network{samples::garment_network(gpu)} {}

  void collect() {
    for (; !pending_losses.empty() && pending_losses.front().ready(); pending_losses.pop_front()) {
      losses.push_back(pending_losses.front().item());
    }
    if (!pending_predictions || !pending_predictions->ready()) return;
    predictions = pending_predictions->to_vector<std::int32_t>();
    pending_predictions.reset();
    has_news = true;
  }

  Model network;
  Adam adam{{.learning_rate = exponential_decay(0.01, 1000, 0.3)}};
  std::deque<Readback> pending_losses;
  std::optional<Readback> pending_predictions;
  std::vector<float> losses;
  std::vector<std::int32_t> predictions;
  bool has_news = true;
};

void draw_losses(Canvas& canvas, const std::vector<float>& losses) {
  constexpr float kHighest = 2.5F;  // Guessing among ten classes costs ln 10.
  const auto [x, y, width, height] = kCurve;
  canvas.fill(x, y, x + width, y + height, {0.07F, 0.08F, 0.1F});
  const auto row_of = [&](float loss) {
    return static_cast<int>((kCurve.height - 2) * (1 - std::min(kHighest, loss) / kHighest));
  };
  for (const int level : {1, 2}) {
    const int row = y + row_of(static_cast<float>(level));
    canvas.fill(x, row, x + width, row + 1, {0.25F, 0.26F, 0.3F});
    canvas.draw_text(x + width - 16, row + 4, std::to_string(level), {0.5F, 0.5F, 0.55F});
  }
  if (losses.empty()) return;
  canvas.draw_text(x, y - 28, fmt::format("Step {}, loss {:.3f}", losses.size(), losses.back()));
  const auto row_at = [&](int column) { return row_of(losses[column * (losses.size() - 1) / (kCurve.width - 1)]); };
  for (int column = 1; column < width; ++column) {
    const auto [top, bottom] = std::minmax({row_at(column - 1), row_at(column)});
    canvas.fill(x + column - 1, y + top, x + column + 1, y + bottom + 2, {0.4F, 0.7F, 1});
  }
}

void draw_test_images(Canvas& canvas, const FashionMnist& test, const std::vector<std::int32_t>& predictions) {
  constexpr int kScale = 3;
  constexpr int kLeft = 492;
  canvas.draw_text(kLeft, 20, "Test images");
  for (int i = 0; i < std::ssize(predictions); ++i) {
    const int x = kLeft + i % kColumns * 100;
    const int y = kCurve.y + i / kColumns * 143;
    canvas.draw_picture(x, y, test.image(i), FashionMnist::kSide, kScale);
    canvas.draw_text(x, y + FashionMnist::kSide * kScale + 8, std::string{FashionMnist::kClasses[predictions[i]]},
                     predictions[i] == test.label(i) ? Canvas::kGreen : Canvas::kRed);
  }
}

/// The 16 filters of 4 x 4 in two rows, with a black border round each.
void draw_filters(const Tensor& filters, const GlTexture& screen) {
  constexpr float kRange = 1;
  const Tensor tiles = pad(reshape(filters, {4, 4, 2, 8}), {{1, 0}, {1, 0}, {0, 0}, {0, 0}}, -kRange);
  const Tensor sheet = pad(reshape(transpose(tiles, {2, 0, 3, 1}), {10, 40}), {{0, 1}, {0, 1}}, -kRange);
  to_texture(sheet, screen,
             {.region = kFilters, .low = -kRange, .high = kRange, .interpolation = Interpolation::nearest});
}

void watch(const samples::Setup& setup, const samples::WindowSettings& settings) {
  const FashionMnist data = FashionMnist::training();
  const FashionMnist test = FashionMnist::test();
  samples::ShuffledBatches batches{data.size(), kBatchSize};
  samples::Window window{"fragflow: watch a network learn", kWidth, kHeight, settings};
  const samples::Surface screen{kWidth, kHeight};
  const Backend gpu{samples::Window::adopting(setup.backend)};
  const Tensor shown = test.images(gpu, samples::consecutive(0, std::min(kColumns * kRows, test.size())));
  Training training{gpu};

  bool paused = false;
  window.on_key = [&](char key) {
    if (key == ' ') paused = !paused;
    if (key == 'R') training = Training{gpu};
    if (key == 'S') {
      const std::filesystem::path path = setup.output / "checkpoint.safetensors";
      save_checkpoint(path, training.network.variables(), training.adam);
      fmt::print("Wrote {} after step {}\n", path.string(), training.adam.steps());
    }
  };

  int frame = 0;
  window.run(gpu, screen, [&] {
    const Backend::Scope scope{gpu};
    if (!paused) {
      const auto [loss, gradients] =
          samples::loss_and_gradients(training.network, data, batches.at(training.adam.steps()));
      training.adam.step(gradients);
      training.pending_losses.emplace_back(loss);
    }
    if (frame++ % kFramesPerPrediction == 0 && !training.pending_predictions) {
      training.pending_predictions.emplace(argmax(training.network(shown), -1));
    }
    training.collect();
    if (std::exchange(training.has_news, false)) {
      Canvas canvas{kWidth, kHeight};
      draw_losses(canvas, training.losses);
      draw_test_images(canvas, test, training.predictions);
      canvas.draw_text(kFilters.x, kFilters.y - 28, "The first layer's filters");
      canvas.draw_text(kFilters.x, kHeight - 30,
                       paused ? "Space: go on   R: reset   S: save" : "Space: pause   R: reset   S: save");
      to_texture(canvas.tensor(gpu), screen.texture());
    }
    draw_filters(training.network.variable("stem/kernel"), screen.texture());
    return true;
  });
  if (training.losses.empty()) return;
  fmt::print("The loss went from {:.3f} to {:.3f} in {} steps\n", training.losses.front(), training.losses.back(),
             training.losses.size());
}

}  // namespace

int main(int argc, char** argv) {
  samples::WindowSettings settings;
  return samples::run_sample(argc, argv, "Trains on Fashion-MNIST in a window.", settings.flags({}),
                             [&](const samples::Setup& setup) { watch(setup, settings); });
}
