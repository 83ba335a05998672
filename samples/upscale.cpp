// Upscales a photograph with a published super-resolution model, and writes it beside a bilinear enlargement.
// By default `samples/run upscale` fetches UpscalerJS's ESRGAN (MIT licence), with the photograph in its package.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "fragflow/fragflow.h"
#include "samples/common/image_model.h"
#include "samples/common/sample.h"

namespace {

using namespace fragflow;

/// How many pixels of its neighbours a tile sees, so that no seam shows.
constexpr int kMargin = 16;

/// Applies `enlarge` to overlapping strips along an axis, and joins the results without the overlaps. `fixed`
/// is the length that the model needs along it, or -1.
Tensor in_strips(const Tensor& image, int axis, int strip, int fixed,
                 const std::function<Tensor(const Tensor&)>& enlarge) {
  const auto part_of = [axis](const Tensor& x, int begin, int end) {
    return split_sizes(x, {begin, end - begin, -1}, axis)[1];
  };
  const int length = image.shape()[axis];
  if (length < fixed)
    throw std::runtime_error{fmt::format("the model needs {} pixels along a side of {}", fixed, length)};
  const int margin = fixed < 0 ? kMargin : std::min(kMargin, fixed / 4);
  strip = fixed < 0 ? std::min(strip, length) : fixed - 2 * margin;
  Tensors parts;
  for (int begin = 0; begin < length; begin += strip) {
    const int end = std::min(begin + strip, length);
    const int first = std::clamp(begin - margin, 0, length - std::max(fixed, 0));
    const int last = fixed < 0 ? std::min(end + margin, length) : first + fixed;
    const Tensor large = enlarge(part_of(image, first, last));
    const int scale = large.shape()[axis] / (last - first);
    if (scale == 0)
      throw std::runtime_error{"the model gives " + to_string(large.shape()) + ", which is no enlargement"};
    parts.push_back(part_of(large, (begin - first) * scale, (end - first) * scale));
  }
  return concat(parts, axis);
}

}  // namespace

int main(int argc, char** argv) {
  std::string model_path;
  std::string picture_path;
  int tile = 256;
  const std::vector<samples::Flag> flags = {
      {"--model", &model_path, "An upscaler for RGB from 0 to 1"},
      {"--picture", &picture_path, "A PNG or JPEG file; by default ../assets/fixture.png from the model's folder"},
      {"--tile", &tile, "The side of the pieces that the model sees, which bounds its memory"}};
  return samples::run_sample(argc, argv, "Upscales a photograph.", flags, [&](const samples::Setup& setup) {
    if (model_path.empty()) throw std::runtime_error{"give --model, or let `samples/run upscale` fetch one"};
    if (picture_path.empty()) picture_path = (FilePath{model_path}.parent_path() / "../assets/fixture.png").string();
    const Backend gpu{setup.backend};
    const samples::ImageModel model{Model::load(gpu, model_path)};
    const Tensor picture = expand_dims(load_image(gpu, picture_path, {.channels = model.shape()[3] == 1 ? 1 : 3}));

    const auto start = std::chrono::steady_clock::now();
    const Tensor large = in_strips(picture, 1, tile, model.shape()[1], [&](const Tensor& rows) {
      return in_strips(rows, 2, tile, model.shape()[2], model);
    });
    gpu.finish();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    const Extent2 size{large.shape()[1], large.shape()[2]};
    fmt::print("{} x {} to {} x {} in {:.2f} s\n", picture.shape()[2], picture.shape()[1], size[1], size[0],
               seconds.count());

    const Tensor plain = resize_bilinear(picture, size, {.half_pixel_centers = true});
    save_image(setup.output / "upscaled.png", large);
    save_image(setup.output / "comparison.png", concat({plain, large}, 2));
    fmt::print("Wrote upscaled.png and comparison.png (bilinear, then the model) in {}\n", setup.output.string());
  });
}
