#include <cmath>
#include <numeric>

#include "fragflow/fragflow.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

/// RGBA pixels in which every byte from 0 to 255 occurs.
struct ByteImage {
  static constexpr int kWidth = 11;
  static constexpr int kHeight = 7;

  ByteImage() : bytes(kWidth * kHeight * 4) {
    for (std::size_t i = 0; i < bytes.size(); ++i) values.values[i] = bytes[i] = i * 37 % 256;
  }

  std::vector<std::uint8_t> bytes;
  Array values{{kHeight, kWidth, 4}};
};

/// Linear interpolation with the outer edges lined up, along both axes.
double bilinear_at(const Array& image, double y, double x, int channel) {
  const auto at = [&](int row, int column) {
    return image[{std::clamp(row, 0, image.shape[0] - 1), std::clamp(column, 0, image.shape[1] - 1), channel}];
  };
  const int top = static_cast<int>(std::floor(y - 0.5));
  const int left = static_cast<int>(std::floor(x - 0.5));
  const double across = x - 0.5 - left;
  return std::lerp(std::lerp(at(top, left), at(top, left + 1), across),
                   std::lerp(at(top + 1, left), at(top + 1, left + 1), across), y - 0.5 - top);
}

TEST_CASE("8-bit and sRGB textures go to a tensor and back byte for byte", "[gl][interop]") {
  const HostContext host{GENERATE(from_range(host_apis()))};
  const Backend backend{host.adopting()};
  const ByteImage image;
  for (const GLenum format : {GL_RGBA8, GL_SRGB8_ALPHA8}) {
    CAPTURE(format);
    const GlTexture source = host.texture(format, image.kWidth, image.kHeight, image.bytes.data());
    const Tensor tensor = from_texture(backend, source, {.channels = "rgba", .high = 255});
    CHECK(matches(tensor, image.values, {.atol = 1e-3}));
    const GlTexture target = host.texture(format, image.kWidth, image.kHeight);
    to_texture(tensor, target, {.high = 255});
    CHECK(host.read(target) == image.values.values);
  }
}

TEST_CASE("float textures keep values outside 0 to 1, and a NaN stays in its pixel", "[gl][interop]") {
  const HostContext host;
  const Backend backend{host.adopting()};
  const std::vector<float> pixels{-1000.5F, 2, 0.25F, 7, NAN, 1, 2, 3};
  const std::vector<double> expected{pixels.begin(), pixels.end()};
  for (const GLenum format : {GL_RGBA32F, GL_RGBA16F}) {
    const GlTexture texture = host.texture(format, 2, 1, pixels.data());
    CHECK(matches(from_texture(backend, texture, {.channels = "rgba"}), {1, 2, 4}, expected));
    CHECK(Array{from_texture(backend, texture, {.size = {{1, 4}}})}[{0, 0, 0}] == -1000.5);
  }
}

TEST_CASE("from_texture crops, flips, resizes, reorders and scales", "[gl][interop]") {
  const HostContext host;
  const Backend backend{host.adopting()};
  const ByteImage image;
  const GlTexture texture = host.texture(GL_RGBA8, image.kWidth, image.kHeight, image.bytes.data());
  const TextureRegion region{.x = 2, .y = 1, .width = 8, .height = 5};
  for (const bool flip : {false, true}) {
    // Blue, grey and alpha, from -1 to 1.
    Array cropped{{5, 8, 3}};
    for_each_index(cropped.shape, [&](const std::vector<int>& at) {
      const auto byte = [&](int c) { return image.values[{1 + (flip ? 4 - at[0] : at[0]), 2 + at[1], c}]; };
      cropped[at] =
          std::array{byte(2), 0.299 * byte(0) + 0.587 * byte(1) + 0.114 * byte(2), byte(3)}[at[2]] / 127.5 - 1;
    });
    FromTextureOptions options{.region = region, .channels = "bya", .low = -1, .high = 1, .flip = flip};
    CHECK(matches(from_texture(backend, texture, options), cropped));

    options.size = {{9, 3}};
    Array smooth{{9, 3, 3}};
    Array nearest{smooth.shape};
    for_each_index(smooth.shape, [&](const std::vector<int>& at) {
      const double y = (at[0] + 0.5) * 5 / 9;
      const double x = (at[1] + 0.5) * 8 / 3;
      smooth[at] = bilinear_at(cropped, y, x, at[2]);
      nearest[at] = cropped[{static_cast<int>(y), static_cast<int>(x), at[2]}];
    });
    CHECK(matches(from_texture(backend, texture, options), smooth));
    options.interpolation = Interpolation::nearest;
    CHECK(matches(from_texture(backend, texture, options), nearest));
  }
}

TEST_CASE("to_texture stretches an image over a region, and leaves the rest", "[gl][interop]") {
  const HostContext host;
  const Backend backend{host.adopting()};
  const std::vector<float> background(6 * 9 * 4, -5);
  const GlTexture texture = host.texture(GL_RGBA32F, 9, 6, background.data());
  const Tensor image = random_floats({3, 2, 2}, 1, 2, 6, backend);
  to_texture(image, texture, {.region = {{1, 2, 7, 4}}, .channels = "br", .low = 2, .high = 6, .flip = true});

  const Array values{image};
  Array expected{{6, 9, 4}, -5};
  for_each_index({4, 7, 4}, [&](const std::vector<int>& at) {
    const auto channel = [&](int c) {
      return (bilinear_at(values, 3 - (at[0] + 0.5) * 3 / 4, (at[1] + 0.5) * 2 / 7, c) - 2) / 4;
    };
    expected[{2 + at[0], 1 + at[1], at[2]}] = std::array{channel(1), 0.0, channel(0), 1.0}[at[2]];
  });
  CHECK_THAT(host.read(texture, GL_FLOAT), Catch::Approx(expected.values).margin(1e-5));

  const GlTexture grey = host.texture(GL_RGBA8, 2, 1);
  to_texture(backend.tensor({1, 2}, {51, 300}), grey, {.high = 255});
  CHECK(host.read(grey) == std::vector<double>{51, 51, 51, 255, 255, 255, 255, 255});
}

TEST_CASE("bad textures and options are refused", "[gl][interop]") {
  const HostContext host;
  const Backend backend{host.adopting()};
  const GlTexture texture = host.texture(GL_RGBA8, 4, 3);
  const Tensor image = random_floats({3, 4, 3}, 1, 0, 1, backend);
  GlTexture volume{.width = 4, .height = 3};
  host.gl().GenTextures(1, &volume.name);
  host.gl().BindTexture(GL_TEXTURE_3D, volume.name);

  CHECK(refuses([&] { from_texture(gpu(), texture); }, {"from_texture", "adopt_context"}));
  const auto add_texture = [&](const Tensor& x, nn::Mode) { return x + from_texture(backend, texture); };
  CHECK(refuses([&] { trace_model(backend, {.shape = Shape{3}}, add_texture); }, {"from_texture", "traced"}));
  CHECK(refuses([&] { from_texture(backend, volume); }, {"GL_TEXTURE_2D"}));
  CHECK(refuses([&] { from_texture(backend, host.texture(GL_RGBA8UI, 4, 3)); }, {"integers"}));
  CHECK(refuses([&] { from_texture(backend, {texture.name}); }, {"0 x 0"}));
  CHECK(refuses([&] { from_texture(backend, texture, {.region = {{1, 0, 4, 3}}}); }, {"4 x 3 at (1, 0)"}));
  CHECK(refuses([&] { from_texture(backend, texture, {.size = {{0, 2}}}); }, {"size is [0,2]"}));
  CHECK(refuses([&] { from_texture(backend, texture, {.channels = "rgx"}); }, {"\"rgx\""}));
  CHECK(refuses([&] { to_texture(image, texture, {.high = 0}); }, {"to_texture", "high is 0"}));
  CHECK(refuses([&] { to_texture(image, texture, {.channels = "rg"}); }, {"\"rg\"", "3"}));
  CHECK(refuses([&] { to_texture(image, texture, {.channels = "yga"}); }, {"g twice"}));
  CHECK(refuses([&] { to_texture(reshape(image, {3, 2, 2, 3}), texture); }, {"[3,2,2,3]"}));
  if (host.gl().GetTexLevelParameteriv != nullptr) {
    CHECK(refuses([&] { to_texture(image, {texture.name, 3, 4}); }, {"is 4 x 3", "3 x 4"}));
  }
  to_texture(image, texture);
  CHECK(matches(from_texture(backend, texture), Array{image}, {.atol = 0.51 / 255}));
}

TEST_CASE("a read-back gives the values of any dtype and layout", "[gl][interop]") {
  const Backend& backend = GENERATE(false, true) ? small_gpu() : gpu();
  const Tensor x = random_floats({150, 130}, 1, -1, 1, backend);
  for (const Tensor& tensor : {x, matmul(x, random_floats({130, 9}, 2, -1, 1, backend)), backend.zeros({0, 3})}) {
    const std::vector<float> expected = tensor.to_vector();
    const Readback pending{tensor};
    backend.finish();
    CHECK(pending.ready());
    CHECK(pending.to_vector() == expected);
  }
  const Readback count{backend.scalar(std::int32_t{2'000'000'001})};
  CHECK(count.item<std::int32_t>() == 2'000'000'001);
  CHECK(refuses([&] { count.item<float>(); }, {"int32", "float32"}));
}

TEST_CASE("a read-back reads no pixels once it has started", "[gl][interop]") {
  const HostContext host;
  FaultyDriver driver{host};
  const Backend backend{driver.adopting()};
  const Readback pending{backend.tensor({3}, {1.0F, 2.0F, 3.0F})};
  CHECK(driver.calls["glBufferData"] == 1);
  driver.calls.clear();
  CHECK(pending.to_vector() == std::vector{1.0F, 2.0F, 3.0F});
  CHECK(driver.calls["glReadPixels"] + driver.calls["glFinish"] == 0);
}

TEST_CASE("after its first frame, a filter compiles, allocates and reads nothing", "[gl][interop]") {
  const HostContext host;
  FaultyDriver driver{host};
  BackendOptions unchecked = driver.adopting();
  unchecked.checked = false;
  const Backend backend{unchecked};
  const ByteImage image;
  const GlTexture source = host.texture(GL_RGBA8, image.kWidth, image.kHeight, image.bytes.data());
  const GlTexture target = host.texture(GL_RGBA8, 16, 16);
  const Tensor weights = random_floats({3, 3, 3, 4}, 1, -1, 1, backend);
  const auto frame = [&](int shift) {
    const Backend::Scope scope{backend};
    const Tensor pixels = from_texture(backend, source, {.size = {{8, 8}}, .region = {{shift, 0, 6, 7}}});
    to_texture(sigmoid(conv2d(expand_dims(pixels, 0), weights)), target);
  };
  frame(0);
  driver.calls.clear();
  for (int shift = 1; shift <= 5; ++shift) frame(shift);
  CHECK(driver.calls["draw"] >= 5 * 4);
  for (const char* call : {"glShaderSource", "glProgramBinary", "glTexStorage3D", "glGenFramebuffers", "glBufferData",
                           "glTexSubImage3D", "glReadPixels", "glFinish"}) {
    CAPTURE(call);
    CHECK(driver.calls[call] == 0);
  }

  const Backend::Scope scope{backend};
  const Tensor warm = sigmoid(weights);
  sigmoid(warm);
  driver.calls.clear();
  sigmoid(warm);
  CHECK(driver.calls == std::map<std::string_view, int>{{"draw", 1}});
}

}  // namespace
}  // namespace fragflow::test
