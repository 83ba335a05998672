#include "samples/desktop/backdrop.h"

#include "fragflow/fragflow.h"

namespace samples {
namespace {

using namespace fragflow;

Extent2 size_of(const Tensor& image) { return {image.shape()[1], image.shape()[2]}; }

Tensor resized(const Tensor& image, const Extent2& size) {
  return resize_bilinear(image, size, {.half_pixel_centers = true});
}

Tensor local_mean(const Tensor& x, int radius) {
  const Tensor rows = avg_pool(x, {.filter_size = {1, 2 * radius + 1}, .pad = Padding::same()});
  return avg_pool(rows, {.filter_size = {2 * radius + 1, 1}, .pad = Padding::same()});
}

/// From the local means of (r, g, b, 1) times (r, g, b, mask), the least-squares fit of mask = a . rgb + b.
Tensor fitted_planes(const Tensor& moments) {
  const auto [height, width] = std::pair{moments.shape()[1], moments.shape()[2]};
  const GPGPUProgram program{{.name = "FitPlanesProgram",
                              .inputs = {"moments"},
                              .output = {.shape = {1, height, width, 4}, .block = 1, .full_precision = true},
                              .uniforms = {{"damping", 0.0005}},
                              .pieces = {R"glsl(
    void main() {
      ivec4 at = block_origin();
      mat4 m = mat4(moments_texel(0, at.y, at.z, 0), moments_texel(0, at.y, at.z, 1), moments_texel(0, at.y, at.z, 2),
                    moments_texel(0, at.y, at.z, 3));
      vec3 colour = m[3].rgb;
      float mask = m[3].a;
      mat3 spread = mat3(m) - outerProduct(colour, colour) + mat3($damping);
      vec3 a = inverse(spread) * (vec3(m[0].a, m[1].a, m[2].a) - colour * mask);
      store(vec4(a, mask - dot(a, colour)));
    })glsl"}}};
  return moments.backend().run(program, {moments});
}

Tensor with_ones(const Tensor& image) { return pad(image, {{0, 0}, {0, 0}, {0, 0}, {0, 1}}, 1); }

Tensor sharpened(const Tensor& mask, float low, float high) {
  const Tensor t = clip((mask - low) / (high - low), 0, 1);
  return t * t * (3 - 2 * t);
}

}  // namespace

// A guided filter (He, Sun and Tang): in each window the mask is taken to be a linear function of the colour. The
// functions are fitted at the mask's size, and applied at the image's.
Tensor refined_mask(const Tensor& image, const Tensor& mask) {
  const int radius = std::max(1, mask.shape()[1] / 32);
  const Tensor guide = resized(image, size_of(mask));
  const Tensor sure = sharpened(mask, 0.5F, 0.95F);
  const Tensor products = expand_dims(with_ones(guide), 4) * expand_dims(concat({guide, sure}, 3), 3);
  const Tensor moments = local_mean(reshape(products, {1, mask.shape()[1], mask.shape()[2], 16}), radius);
  const Tensor planes = resized(local_mean(fitted_planes(moments), radius), size_of(image));
  return sharpened(sum(planes * with_ones(image), 3, true), 0.35F, 0.65F);
}

// Only the background is blurred, and divided by its share, or the person's colours would glow around them.
Tensor with_blurred_background(const Tensor& image, const Tensor& mask) {
  const int cell = std::max(1, std::max(image.shape()[1], image.shape()[2]) / 64);
  const Tensor coarse =
      avg_pool(with_ones(image) * (1 - mask), {.filter_size = cell, .strides = cell, .pad = Padding::same()});
  const Tensors blurred = split_sizes(local_mean(local_mean(coarse, 2), 2), {3, 1}, 3);
  const Tensor background = resized(0.6F * blurred[0] / (blurred[1] + 1e-4F), size_of(image));
  return background + (image - background) * mask;
}

}  // namespace samples
