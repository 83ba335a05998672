// Runs a network on each frame of a video, texture in and texture out, and shows before and after.
//
// The frames are a moving view of a picture (drop one on the window), or raw video:
//   ffmpeg -re -i FILM -s 320x240 -pix_fmt rgb24 -f rawvideo - | video --stdin --width 320 --height 240
// The network is a segmenter or an upscaler from --model, or else a small upscaler that learns from the picture.

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <stdexcept>

#include "fragflow/fragflow.h"
#include "samples/common/canvas.h"
#include "samples/common/fashion_mnist.h"
#include "samples/common/image_model.h"
#include "samples/desktop/backdrop.h"
#include "samples/desktop/footage.h"

namespace {

using namespace fragflow;

struct Settings {
  std::string model;
  int steps = 300;
  samples::FootageSettings footage{160, 160};
  samples::WindowSettings window;
};

/// Takes a frame to the picture to show.
using Filter = std::function<Tensor(const InputFrame& frame)>;

/// Stands in for a photograph: garments with their names.
Tensor garment_sheet(const Backend& gpu) {
  constexpr int kCell = 112;
  constexpr int kCells = 4;
  using samples::FashionMnist;
  const FashionMnist test = FashionMnist::test();
  samples::Canvas canvas{kCells * kCell, kCells * kCell};
  for (int i = 0; i < std::min(kCells * kCells, test.size()); ++i) {
    const int x = i % kCells * kCell + 12;
    const int y = i / kCells * kCell + 12;
    canvas.draw_picture(x, y, test.image(i), FashionMnist::kSide, 2);
    canvas.draw_text(x, y + 64, std::string{FashionMnist::kClasses[test.label(i)]},
                     i % 3 == 0 ? canvas.kGreen : canvas.kWhite);
  }
  return canvas.tensor(gpu);
}

/// Learns to double an image's size, from halved patches of the picture. It adds detail to a bilinear enlargement.
Filter learnt_upscaler(const Backend& gpu, const GlTexture& picture, int steps) {
  const std::vector<Variable> weights{Variable{he_normal(gpu, {3, 3, 3, 16})}, Variable{gpu.zeros({16})},
                                      Variable{gpu.zeros({3, 3, 16, 12})}};
  const auto upscale = [weights](const Tensor& x) {
    const Tensor features = relu(conv2d(x - 0.5F, weights[0], {.pad = Padding::same()}) + weights[1]);
    const Tensor detail = depth_to_space(conv2d(features, weights[2], {.pad = Padding::same()}), 2);
    return resize_bilinear(x, {2 * x.shape()[1], 2 * x.shape()[2]}, {.half_pixel_centers = true}) + detail;
  };

  constexpr int kPatch = 96;
  const int side = std::min({kPatch, picture.width, picture.height});
  const Adam adam{{.learning_rate = cosine_decay(0.005, steps)}};
  const Backend::Scope scope{gpu};
  std::minstd_rand random;
  const auto place = [&](int length) { return std::uniform_int_distribution{0, length - side}(random); };
  for (int step = 0; step < steps; ++step) {
    const TextureRegion region{place(picture.width), place(picture.height), side, side};
    const Tensor sharp = expand_dims(from_texture(gpu, picture, {.size = {{kPatch, kPatch}}, .region = region}));
    const Tensor halved = avg_pool(sharp, {.filter_size = 2, .strides = 2});
    adam.minimize([&] { return mean_squared_error(sharp, upscale(halved)); }, weights);
  }
  return [=](const InputFrame& frame) { return upscale(samples::whole_picture(frame)); };
}

/// The model takes RGB from 0 to 1. It gives an RGB picture, or a mask with the foreground in its last channel.
Filter model_filter(const samples::ImageModel& model) {
  return [=](const InputFrame& frame) {
    const Shape& shape = model.shape();
    const Extent2 size{shape[1] > 0 ? shape[1] : frame.height(), shape[2] > 0 ? shape[2] : frame.width()};
    Tensor output = model(FrameView{frame, {.size = size}}.pixels({.antialias = true}));
    if (output.shape()[3] > 3) {
      throw std::runtime_error{"the model gives " + to_string(output.shape()) + ", expected a picture or a mask"};
    }
    if (output.shape()[3] == 3) return output;
    const Tensor image = samples::whole_picture(frame);
    const Tensor mask = samples::refined_mask(image, slice(output, {0, 0, 0, output.shape()[3] - 1}));
    return samples::with_blurred_background(image, mask);
  };
}

void play(const samples::Setup& setup, const Settings& settings) {
  constexpr int kPanelSide = 480;
  const samples::FootageSettings& source = settings.footage;
  const double scale = 1.0 * kPanelSide / std::max(source.width, source.height);
  const TextureRegion before{0, 0, static_cast<int>(std::ceil(source.width * scale)),
                             static_cast<int>(std::ceil(source.height * scale))};
  const TextureRegion after{before.width + 8, 0, before.width, before.height};
  samples::Window window{"fragflow: before and after", after.x + after.width, after.height, settings.window};
  const samples::Surface screen{after.x + after.width, after.height};
  const Backend gpu{samples::Window::adopting(setup.backend)};

  samples::Footage footage{gpu, source};
  const bool needs_picture = !source.from_stdin || settings.model.empty();  // To move over, or to learn from.
  if (needs_picture) footage.set_picture(source.picture.empty() ? garment_sheet(gpu) : load_image(gpu, source.picture));
  window.on_drop = [&](const std::filesystem::path& path) { footage.set_picture(load_image(gpu, path)); };
  const Filter filter = settings.model.empty() ? learnt_upscaler(gpu, footage.picture(), settings.steps)
                                               : model_filter(samples::ImageModel{Model::load(gpu, settings.model)});
  window.run(gpu, screen, [&] {
    const std::optional<InputFrame> frame = footage.next();
    if (!frame) return false;
    const Backend::Scope scope{gpu};
    to_texture(samples::whole_picture(*frame), screen.texture(), {.region = before});
    to_texture(filter(*frame), screen.texture(), {.region = after});
    footage.count_frame();
    return true;
  });
  footage.report();
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  const std::vector<samples::Flag> flags = settings.window.flags(settings.footage.flags({
      {"--model", &settings.model, "A segmenter or upscaler"},
      {"--steps", &settings.steps, "Training steps of the upscaler that runs without --model"},
  }));
  return samples::run_sample(argc, argv, "Filters video with a network.", flags,
                             [&](const samples::Setup& setup) { play(setup, settings); });
}
