// Trains a depthwise-separable network with average pooling on Fashion-MNIST, and draws its predictions.
// Kill it and start it again: it goes on from its last checkpoint.

#include <fmt/core.h>

#include <algorithm>

#include "fragflow/fragflow.h"
#include "samples/common/accuracy.h"
#include "samples/common/canvas.h"
#include "samples/common/fashion_mnist.h"
#include "samples/common/garment_network.h"
#include "samples/common/progress_bar.h"
#include "samples/common/sample.h"

namespace {

using namespace fragflow;
using samples::Canvas;
using samples::FashionMnist;

struct Settings {
  int steps = 2000;
  int batch_size = 64;
  int checkpoint_every = 100;
  bool restart = false;
  double min_accuracy = 0;
};

void train(const Backend& gpu, const Model& network, const Settings& settings, const std::filesystem::path& folder) {
  const FashionMnist data = FashionMnist::training();
  const Adam adam{{.learning_rate = cosine_decay(0.01, settings.steps)}};
  const std::filesystem::path checkpoint = folder / "checkpoint.safetensors";
  if (!settings.restart && exists(checkpoint)) {
    load_checkpoint(checkpoint, network.variables(), adam);
    fmt::print("Resuming after step {} from {}\n", adam.steps(), checkpoint.string());
  }

  const std::int64_t first_step = adam.steps();
  samples::ShuffledBatches batches{data.size(), settings.batch_size};
  samples::ProgressBar progress{settings.steps, settings.batch_size, "images", first_step};
  std::int64_t early_peak = 0;
  while (adam.steps() < settings.steps) {
    const auto [loss, gradients] = samples::loss_and_gradients(network, data, batches.at(adam.steps()));
    adam.step(gradients);
    progress.step(loss);
    if (adam.steps() % settings.checkpoint_every == 0) save_checkpoint(checkpoint, network.variables(), adam);
    if (adam.steps() <= first_step + 2) early_peak = gpu.statistics().peak_bytes;
  }
  save_checkpoint(folder / "weights.safetensors", network.variables());
  remove(checkpoint);
  if (adam.steps() == first_step) return;

  const Statistics trained = gpu.statistics();
  fmt::print("GPU memory: a peak of {} bytes by the second step, and {} more by the last\n", early_peak,
             trained.peak_bytes - early_peak);
  const int other_size = std::min(settings.batch_size * 3 / 4 + 3, data.size());
  samples::loss_and_gradients(network, data, samples::consecutive(0, other_size));
  fmt::print("Shaders: {} for training, and {} more for a batch of {}\n", trained.programs_compiled,
             gpu.statistics().programs_compiled - trained.programs_compiled, other_size);
}

std::vector<std::int32_t> predict(const Backend& gpu, const Model& network, const FashionMnist& data) {
  constexpr int kBatchSize = 100;
  std::vector<std::int32_t> classes;
  for (int first = 0; first < data.size(); first += kBatchSize) {
    const Tensor images = data.images(gpu, samples::consecutive(first, std::min(kBatchSize, data.size() - first)));
    for (const int predicted : argmax(network(images), -1).to_vector<std::int32_t>()) classes.push_back(predicted);
  }
  return classes;
}

/// The first test images with their predictions. A wrong one is red, with the right answer below it.
Canvas draw_predictions(const FashionMnist& data, const std::vector<std::int32_t>& predictions) {
  constexpr int kColumns = 8;
  constexpr int kRows = 4;
  constexpr int kScale = 4;
  constexpr int kGap = 8;
  constexpr int kPicture = FashionMnist::kSide * kScale;
  constexpr int kCellHeight = kPicture + 2 * Canvas::kLine + kGap;
  Canvas canvas{kGap + kColumns * (kPicture + kGap), kGap + kRows * kCellHeight};
  for (int i = 0; i < std::min(kColumns * kRows, data.size()); ++i) {
    const int x = kGap + i % kColumns * (kPicture + kGap);
    const int y = kGap + i / kColumns * kCellHeight;
    const bool is_right = predictions[i] == data.label(i);
    canvas.draw_picture(x, y, data.image(i), FashionMnist::kSide, kScale);
    canvas.draw_text(x, y + kPicture + 4, std::string{FashionMnist::kClasses[predictions[i]]},
                     is_right ? Canvas::kGreen : Canvas::kRed);
    if (!is_right) {
      canvas.draw_text(x, y + kPicture + 4 + Canvas::kLine, fmt::format("({})", FashionMnist::kClasses[data.label(i)]));
    }
  }
  return canvas;
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  const std::vector<samples::Flag> flags = {
      {"--steps", &settings.steps, "Training steps in all"},
      {"--batch-size", &settings.batch_size, "Images in a step"},
      {"--checkpoint-every", &settings.checkpoint_every, "Steps between checkpoints"},
      {"--restart", &settings.restart, "Ignore the checkpoint of an unfinished run"},
      {"--min-accuracy", &settings.min_accuracy, "Fail below this percentage"},
  };
  return samples::run_sample(argc, argv, "Learns to name garments.", flags, [&](const samples::Setup& setup) {
    const Backend gpu{setup.backend};
    const Model network = samples::garment_network(gpu);
    train(gpu, network, settings, setup.output);

    const FashionMnist test = FashionMnist::test();
    const std::vector<std::int32_t> predictions = predict(gpu, network, test);
    draw_predictions(test, predictions).save(gpu, setup.output / "predictions.png");
    const Tensor labels = test.labels(gpu, samples::consecutive(0, test.size()));
    samples::report_accuracy(predictions, labels.to_vector<std::int32_t>(), "test images", settings.min_accuracy);
  });
}
