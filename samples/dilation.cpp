// Recovers an unknown structuring element from pairs of images, before and after a greyscale dilation, by descending
// the gradient of Dilation2D. It draws what it found, and fails unless that matches the hidden element.

#include <fmt/core.h>

#include <stdexcept>

#include "fragflow/fragflow.h"
#include "samples/common/canvas.h"
#include "samples/common/fashion_mnist.h"
#include "samples/common/progress_bar.h"
#include "samples/common/sample.h"

namespace {

using namespace fragflow;
using samples::Canvas;
using samples::FashionMnist;

constexpr int kWindow = 5;
constexpr int kBatchSize = 16;
constexpr float kDepth = 0.5F;
constexpr float kTolerance = 0.01F;

/// The letter F, which no mirror or turn leaves as it is, in shades from `-kDepth` to 0.
Tensor hidden_element(const Backend& gpu) {
  // clang-format off
  const std::vector<float> heights = {0, 9, 8, 7, 6,
                                      1, 9, 0, 1, 0,
                                      0, 9, 7, 5, 1,
                                      1, 8, 0, 1, 0,
                                      0, 6, 1, 0, 2};
  // clang-format on
  return (gpu.tensor({kWindow, kWindow, 1}, heights) / 9 - 1) * kDepth;
}

Tensor dilate(const Tensor& images, const Tensor& element) {
  return dilation2d(images, element, {.pad = Padding::same()});
}

/// The learner sees only what goes into `process`, and what comes out.
Tensor recover_element(const Backend& gpu, const FashionMnist& data, int steps,
                       const std::function<Tensor(const Tensor&)>& process) {
  // Only a tap that wins somewhere gets a gradient, so all start high.
  const Variable element{gpu.zeros({kWindow, kWindow, 1})};
  const Adam adam{{.learning_rate = cosine_decay(0.02, steps)}};
  samples::ShuffledBatches batches{data.size(), kBatchSize};
  samples::ProgressBar progress{steps, kBatchSize, "pairs"};
  while (adam.steps() < steps) {
    // In a smooth picture the low taps inside the element hardly ever win. Speckle gives each its turn.
    const Tensor garments = data.images(gpu, batches.at(adam.steps()));
    const Tensor before = garments * pow(gpu.random_uniform(garments.shape()), 4);
    const Tensor after = process(before);
    progress.step(adam.minimize([&] { return mean_squared_error(after, dilate(before, element)); }, {element}));
  }
  return element;
}

Canvas draw_elements(const Tensor& image, const Tensor& hidden, const Tensor& recovered) {
  constexpr int kGap = 10;
  constexpr int kPicture = FashionMnist::kSide * kWindow;
  const std::vector<std::pair<std::string, Tensor>> panels = {{"before", image},
                                                              {"after", dilate(image, hidden)},
                                                              {"hidden", hidden / kDepth + 1},
                                                              {"recovered", recovered / kDepth + 1}};
  Canvas canvas{kGap + static_cast<int>(panels.size()) * (kPicture + kGap), 2 * kGap + kPicture + Canvas::kLine};
  int x = kGap;
  for (const auto& [caption, levels] : panels) {
    const int width = levels.shape()[-2];
    canvas.draw_picture(x, kGap, levels.to_vector(), width, kPicture / width);
    canvas.draw_text(x, kGap + kPicture + 6, caption);
    x += kPicture + kGap;
  }
  return canvas;
}

}  // namespace

int main(int argc, char** argv) {
  int steps = 400;
  const std::vector<samples::Flag> flags = {{"--steps", &steps, "Training steps"}};
  return samples::run_sample(argc, argv, "Recovers a structuring element.", flags, [&](const samples::Setup& setup) {
    const Backend gpu{setup.backend};
    const FashionMnist data = FashionMnist::test();
    const Tensor hidden = hidden_element(gpu);
    const Tensor recovered = recover_element(gpu, data, steps, [&](const Tensor& x) { return dilate(x, hidden); });

    draw_elements(data.images(gpu, std::vector{0}), hidden, recovered).save(gpu, setup.output / "element.png");
    const float error = max(abs(recovered - hidden)).item();
    fmt::print("Largest error in the element, whose values span {}: {:.2g}\n", kDepth, error);
    if (!(error <= kTolerance)) throw std::runtime_error{fmt::format("the error is above {}", kTolerance)};
  });
}
