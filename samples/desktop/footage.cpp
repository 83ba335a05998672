#include "samples/desktop/footage.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace samples {
namespace {

using namespace fragflow;

/// The part of a picture that a slowly circling camera sees.
TextureRegion moving_view(const GlTexture& picture, const GlTexture& frame, int time) {
  const double scale = 0.72 * std::min(1.0 * picture.width / frame.width, 1.0 * picture.height / frame.height);
  const int width = std::max(1, static_cast<int>(frame.width * scale));
  const int height = std::max(1, static_cast<int>(frame.height * scale));
  return {static_cast<int>((picture.width - width) * (1 + std::sin(time / 50.0)) / 2),
          static_cast<int>((picture.height - height) * (1 - std::cos(time / 50.0)) / 2), width, height};
}

/// A format by FFmpeg's name, and the bytes of each of its planes.
std::pair<FrameFormat, std::vector<std::size_t>> raw_layout(const FootageSettings& settings) {
  const std::size_t pixels = std::size_t{1} * settings.width * settings.height;
  const std::size_t chroma = std::size_t{1} * ((settings.width + 1) / 2) * ((settings.height + 1) / 2);
  if (settings.format == "rgb24") return {FrameFormat::rgb, {3 * pixels}};
  if (settings.format == "nv12") return {FrameFormat::nv12, {pixels, 2 * chroma}};
  if (settings.format == "yuv420p") return {FrameFormat::i420, {pixels, chroma, chroma}};
  throw std::runtime_error{fmt::format("--format is {}, expected rgb24, nv12 or yuv420p", settings.format)};
}

}  // namespace

std::vector<Flag> FootageSettings::flags(std::vector<Flag> others) {
  others.insert(others.end(), {{"--picture", &picture, "An image file to move over"},
                               {"--stdin", &from_stdin, "Read raw frames from standard input"},
                               {"--format", &format, "Theirs: rgb24, nv12 or yuv420p"},
                               {"--bt709", &is_bt709, "Their YUV is BT.709, and not BT.601"},
                               {"--width", &width, "The width of a frame"},
                               {"--height", &height, "The height of a frame"}});
  return others;
}

Footage::Footage(Backend gpu, FootageSettings settings)
    : gpu_{std::move(gpu)}, settings_{std::move(settings)}, view_{settings_.width, settings_.height} {}

void Footage::set_picture(const Tensor& image) {
  constexpr int kLargestSide = 2048;
  const double scale = std::min(1.0, 1.0 * kLargestSide / std::max(image.shape()[0], image.shape()[1]));
  const auto side = [&](int axis) { return std::max(1, static_cast<int>(image.shape()[axis] * scale)); };
  picture_ = std::make_unique<Surface>(side(1), side(0));
  to_texture(image, picture_->texture());
}

std::optional<InputFrame> Footage::next() {
  if (settings_.from_stdin) return read();
  view_.copy(*picture_, moving_view(picture(), view_.texture(), frames_), view_.whole());
  return InputFrame::rgb(gpu_, view_.texture());
}

std::optional<InputFrame> Footage::read() {
  const auto [format, sizes] = raw_layout(settings_);
  bytes_.resize(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}));
  const std::size_t count = std::fread(bytes_.data(), 1, bytes_.size(), stdin);
  if (count == 0) return {};
  if (count < bytes_.size()) {
    throw std::runtime_error{fmt::format(
        "the video ends {} bytes into a frame of {}; check --width, --height and --format", count, bytes_.size())};
  }
  HostPixels pixels{format, settings_.width, settings_.height};
  pixels.encoding.matrix = settings_.is_bt709 ? YuvMatrix::bt709 : YuvMatrix::bt601;
  std::span<const std::uint8_t> rest = bytes_;
  for (const std::size_t size : sizes) pixels.planes.push_back({std::exchange(rest, rest.subspan(size)).first(size)});
  return InputFrame::upload(gpu_, pixels);
}

void Footage::count_frame() {
  last_ = gpu_.statistics();
  if (frames_++ == 0) first_ = last_;
}

void Footage::report() const {
  fmt::print("{} frames. After the first: {} shaders compiled, {} textures allocated, {} read-backs\n", frames_,
             last_.programs_compiled - first_.programs_compiled, last_.textures_created - first_.textures_created,
             last_.readbacks - first_.readbacks);
}

Tensor whole_picture(const InputFrame& frame) {
  return FrameView{frame, {.size = {frame.height(), frame.width()}}}.pixels();
}

}  // namespace samples
