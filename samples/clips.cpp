// Trains a 3D network to tell which way a garment moves in a short clip, and draws its predictions.

#include <fmt/core.h>

#include <array>
#include <random>

#include "fragflow/fragflow.h"
#include "samples/common/accuracy.h"
#include "samples/common/canvas.h"
#include "samples/common/fashion_mnist.h"
#include "samples/common/progress_bar.h"
#include "samples/common/sample.h"

namespace {

using namespace fragflow;
using samples::Canvas;
using samples::FashionMnist;

constexpr int kFrames = 6;
constexpr int kSide = 20;
constexpr int kFramePixels = kSide * kSide;
constexpr int kBatchSize = 32;

struct Direction {
  std::string_view name;
  int down;
  int right;
};

constexpr std::array<Direction, 8> kDirections = {{{"up", -1, 0},
                                                   {"up right", -1, 1},
                                                   {"right", 0, 1},
                                                   {"down right", 1, 1},
                                                   {"down", 1, 0},
                                                   {"down left", 1, -1},
                                                   {"left", 0, -1},
                                                   {"up left", -1, -1}}};

struct Clips {
  Tensor upload(const Backend& gpu) const {
    return gpu.tensor({static_cast<int>(directions.size()), kFrames, kSide, kSide, 1}, pixels);
  }

  std::vector<float> pixels;
  std::vector<std::int32_t> directions;
};

/// Garments at half size that move a pixel a frame. They start anywhere and wrap around the edges, so that no single
/// frame gives the direction away.
Clips make_clips(const FashionMnist& data, int count, std::mt19937& random) {
  const auto below = [&](std::size_t bound) { return static_cast<int>(random() % bound); };
  Clips clips{std::vector<float>(static_cast<std::size_t>(count) * kFrames * kFramePixels), {}};
  auto frame = clips.pixels.begin();
  for (int clip = 0; clip < count; ++clip) {
    const std::vector<float> image = data.image(below(data.size()));
    clips.directions.push_back(below(kDirections.size()));
    const Direction& direction = kDirections[clips.directions.back()];
    const int top = kSide + below(kSide);
    const int left = kSide + below(kSide);
    for (int time = 0; time < kFrames; ++time, frame += kFramePixels) {
      for (int i = 0; i < std::ssize(image); ++i) {
        const int row = (top + time * direction.down + i / FashionMnist::kSide / 2) % kSide;
        const int column = (left + time * direction.right + i % FashionMnist::kSide / 2) % kSide;
        frame[row * kSide + column] += image[i] / 4;
      }
    }
  }
  return clips;
}

struct Network {
  explicit Network(const Backend& gpu)
      : first{he_normal(gpu, {3, 3, 3, 1, 8})},
        first_bias{gpu.zeros({8})},
        second{he_normal(gpu, {3, 3, 3, 8, 16})},
        second_bias{gpu.zeros({16})},
        head{glorot_uniform(gpu, {16, static_cast<int>(kDirections.size())})} {}

  /// A logit for each direction.
  Tensor operator()(const Tensor& clips) const {
    Tensor x = conv3d(clips, first);                                                         // 4 x 18 x 18 x 8
    x = relu(max_pool3d(x, {.filter_size = {1, 2, 2}, .strides = {1, 2, 2}}) + first_bias);  // 4 x 9 x 9 x 8
    x = max_pool3d(conv3d(x, second), {.filter_size = {2, 7, 7}});                           // 1 x 1 x 1 x 16
    return matmul(relu(reshape(x, {-1, 16}) + second_bias), head);
  }

  std::vector<Variable> variables() const { return {first, first_bias, second, second_bias, head}; }

  Variable first, first_bias, second, second_bias, head;
};

void train(const Backend& gpu, const Network& network, int steps) {
  const FashionMnist data = FashionMnist::training();
  const Adam adam{{.learning_rate = cosine_decay(0.01, steps)}};
  std::mt19937 random{1};
  samples::ProgressBar progress{steps, kBatchSize, "clips"};
  while (adam.steps() < steps) {
    const Clips clips = make_clips(data, kBatchSize, random);
    const Tensor pixels = clips.upload(gpu);
    const Tensor labels = gpu.tensor({kBatchSize}, clips.directions);
    progress.step(
        adam.minimize([&] { return sparse_softmax_crossentropy(labels, network(pixels)); }, network.variables()));
  }
}

/// A row of frames for each of the first clips, and its prediction: green if that is right.
Canvas draw_predictions(const Clips& clips, const std::vector<std::int32_t>& predictions) {
  constexpr int kRows = 6;
  constexpr int kScale = 4;
  constexpr int kGap = 8;
  constexpr int kCell = kSide * kScale + kGap;
  Canvas canvas{kGap + kFrames * kCell + 130, kGap + kRows * kCell};
  for (int row = 0; row < kRows; ++row) {
    for (int time = 0; time < kFrames; ++time) {
      const auto frame = std::span{clips.pixels}.subspan((row * kFrames + time) * kFramePixels, kFramePixels);
      canvas.draw_picture(kGap + time * kCell, kGap + row * kCell, frame, kSide, kScale);
    }
    canvas.draw_text(kGap + kFrames * kCell, row * kCell + kCell / 2, std::string{kDirections[predictions[row]].name},
                     predictions[row] == clips.directions[row] ? Canvas::kGreen : Canvas::kRed);
  }
  return canvas;
}

}  // namespace

int main(int argc, char** argv) {
  int steps = 400;
  double min_accuracy = 0;
  const std::vector<samples::Flag> flags = {
      {"--steps", &steps, "Training steps"},
      {"--min-accuracy", &min_accuracy, "Fail below this percentage"},
  };
  return samples::run_sample(argc, argv, "Learns which way a garment moves.", flags, [&](const samples::Setup& setup) {
    const Backend gpu{setup.backend};
    const Network network{gpu};
    train(gpu, network, steps);

    std::mt19937 random{2};
    const Clips unseen = make_clips(FashionMnist::test(), 1000, random);
    const auto predictions = argmax(network(unseen.upload(gpu)), -1).to_vector<std::int32_t>();
    draw_predictions(unseen, predictions).save(gpu, setup.output / "predictions.png");
    samples::report_accuracy(predictions, unseen.directions, "clips of unseen garments", min_accuracy);
  });
}
