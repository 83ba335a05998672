// Runs a network on each frame of a video, texture in and texture out, and shows before and after.
//
// The frames are a moving view of a picture (drop one on the window), or raw video:
//   ffmpeg -re -i FILM -s 320x240 -pix_fmt rgb24 -f rawvideo - | video --stdin --width 320 --height 240
// The network is a segmenter or an upscaler from --model, or else a small upscaler that learns from the picture.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <optional>
#include <random>
#include <stdexcept>

#include "fragflow/fragflow.h"
#include "samples/common/canvas.h"
#include "samples/common/fashion_mnist.h"
#include "samples/common/image_model.h"
#include "samples/desktop/window.h"

namespace {

using namespace fragflow;
using samples::Surface;

struct Settings {
  std::string model;
  std::string picture;
  bool from_stdin = false;
  int width = 160;
  int height = 160;
  int steps = 300;
  samples::WindowSettings window;
};

/// Takes a frame's texture to the picture to show.
using Filter = std::function<Tensor(const GlTexture& frame)>;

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

std::unique_ptr<Surface> picture_surface(const Tensor& image) {
  constexpr int kLargestSide = 2048;
  const double scale = std::min(1.0, 1.0 * kLargestSide / std::max(image.shape()[0], image.shape()[1]));
  const auto side = [&](int axis) { return std::max(1, static_cast<int>(image.shape()[axis] * scale)); };
  auto surface = std::make_unique<Surface>(side(1), side(0));
  to_texture(image, surface->texture());
  return surface;
}

/// The part of a picture that a slowly circling camera sees.
TextureRegion moving_view(const GlTexture& picture, const GlTexture& frame, int time) {
  const double scale = 0.72 * std::min(1.0 * picture.width / frame.width, 1.0 * picture.height / frame.height);
  const int width = std::max(1, static_cast<int>(frame.width * scale));
  const int height = std::max(1, static_cast<int>(frame.height * scale));
  return {static_cast<int>((picture.width - width) * (1 + std::sin(time / 50.0)) / 2),
          static_cast<int>((picture.height - height) * (1 - std::cos(time / 50.0)) / 2), width, height};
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
  return [=](const GlTexture& frame) { return upscale(expand_dims(from_texture(gpu, frame))); };
}

/// Keeps what the mask covers, in front of a dim blur of the rest.
Tensor with_blurred_background(const Tensor& image, const Tensor& mask) {
  const Extent<2> size{image.shape()[1], image.shape()[2]};
  const Tensor coarse = avg_pool(image, {.filter_size = 32, .strides = 16, .pad = Padding::same()});
  const Tensor background = resize_bilinear(coarse * 0.5F, size, {.half_pixel_centers = true});
  return background + (image - background) * resize_bilinear(mask, size, {.half_pixel_centers = true});
}

/// The model takes RGB from 0 to 1. It gives an RGB picture, or a mask with the foreground in its last channel.
Filter model_filter(const samples::ImageModel& model) {
  const Backend gpu = model.model().backend();
  const Shape& shape = model.shape();
  FromTextureOptions options;
  if (shape[1] > 0 && shape[2] > 0) options.size = {{shape[1], shape[2]}};
  return [=](const GlTexture& frame) {
    Tensor output = model(expand_dims(from_texture(gpu, frame, options)));
    if (output.shape()[3] > 3) {
      throw std::runtime_error{"the model gives " + to_string(output.shape()) + ", expected a picture or a mask"};
    }
    if (output.shape()[3] == 3) return output;
    const Tensor mask = slice(output, {0, 0, 0, output.shape()[3] - 1});
    return with_blurred_background(expand_dims(from_texture(gpu, frame)), mask);
  };
}

/// Reads the next frame from standard input, unless that has ended.
bool read_frame(const Surface& frame, std::vector<unsigned char>& rgb) {
  rgb.resize(std::size_t{3} * frame.texture().width * frame.texture().height);
  const std::size_t count = std::fread(rgb.data(), 1, rgb.size(), stdin);
  if (count == 0) return false;
  if (count < rgb.size()) {
    throw std::runtime_error{
        fmt::format("the video ends {} bytes into a frame of {}; check --width and --height", count, rgb.size())};
  }
  frame.upload(rgb);
  return true;
}

void play(const samples::Setup& setup, const Settings& settings) {
  constexpr int kPanelSide = 480;
  const double scale = 1.0 * kPanelSide / std::max(settings.width, settings.height);
  const TextureRegion before{0, 0, static_cast<int>(std::ceil(settings.width * scale)),
                             static_cast<int>(std::ceil(settings.height * scale))};
  const TextureRegion after{before.width + 8, 0, before.width, before.height};
  samples::Window window{"fragflow: before and after", after.x + after.width, after.height, settings.window};
  const Surface screen{after.x + after.width, after.height};
  const Surface frame{settings.width, settings.height};
  const Backend gpu{samples::Window::adopting(setup.backend)};

  auto picture = picture_surface(settings.picture.empty() ? garment_sheet(gpu) : load_image(gpu, settings.picture));
  window.on_drop = [&](const std::filesystem::path& path) { picture = picture_surface(load_image(gpu, path)); };
  const Filter filter = settings.model.empty() ? learnt_upscaler(gpu, picture->texture(), settings.steps)
                                               : model_filter(samples::ImageModel{Model::load(gpu, settings.model)});

  int frames = 0;
  Statistics first;
  Statistics last;
  std::vector<unsigned char> rgb;
  window.run(gpu, screen, [&] {
    if (!settings.from_stdin) {
      frame.copy(*picture, moving_view(picture->texture(), frame.texture(), frames), frame.whole());
    } else if (!read_frame(frame, rgb)) {
      return false;
    }
    screen.copy(frame, frame.whole(), before);

    const Backend::Scope scope{gpu};
    to_texture(filter(frame.texture()), screen.texture(), {.region = after});
    last = gpu.statistics();
    if (frames++ == 0) first = last;
    return true;
  });
  fmt::print("{} frames. After the first: {} shaders compiled, {} textures allocated, {} read-backs\n", frames,
             last.programs_compiled - first.programs_compiled, last.textures_created - first.textures_created,
             last.readbacks - first.readbacks);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  const std::vector<samples::Flag> flags = settings.window.flags({
      {"--model", &settings.model, "A segmenter or upscaler"},
      {"--picture", &settings.picture, "A PNG, JPEG or BMP file to move over"},
      {"--stdin", &settings.from_stdin, "Read raw RGB24 frames from standard input"},
      {"--width", &settings.width, "The width of a frame"},
      {"--height", &settings.height, "The height of a frame"},
      {"--steps", &settings.steps, "Training steps of the upscaler that runs without --model"},
  });
  return samples::run_sample(argc, argv, "Filters video with a network.", flags,
                             [&](const samples::Setup& setup) { play(setup, settings); });
}
