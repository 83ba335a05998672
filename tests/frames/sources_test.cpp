#include <bit>

#include "fragflow/fragflow.h"
#include "gl/egl.h"
#include "tests/support/frame_reference.h"
#include "tests/support/host_context.h"

namespace fragflow::test {
namespace {

GlTexture plane_texture(const HostContext& host, const BytePlane& plane) {
  const Shape& shape = plane.values.shape;
  const gl::Functions& gl = host.gl();
  GlTexture texture{.width = shape[1], .height = shape[0]};
  gl.GenTextures(1, &texture.name);
  gl.BindTexture(GL_TEXTURE_2D, texture.name);
  gl.PixelStorei(GL_UNPACK_ALIGNMENT, 1);
  gl.TexImage2D(GL_TEXTURE_2D, 0, shape[2] == 1 ? GL_R8 : GL_RG8, shape[1], shape[0], 0, shape[2] == 1 ? GL_RED : GL_RG,
                GL_UNSIGNED_BYTE, plane.bytes.data());
  return texture;
}

/// As a camera's would be, it is backed by an EGL image.
GlTexture external_view_of(const HostContext& host, const GlTexture& flat) {
  const gl::Egl egl{options().egl_library};
  const gl::Functions& gl = host.gl();
  gl.BindTexture(GL_TEXTURE_2D, flat.name);
  gl.TexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
  const auto create = reinterpret_cast<PFNEGLCREATEIMAGEPROC>(egl.GetProcAddress("eglCreateImageKHR"));
  const std::array<EGLAttrib, 3> attributes{EGL_NONE};
  EGLImage image = create(egl.GetCurrentDisplay(), egl.GetCurrentContext(), EGL_GL_TEXTURE_2D,
                          std::bit_cast<EGLClientBuffer>(std::uintptr_t{flat.name}), attributes.data());
  REQUIRE(image != EGL_NO_IMAGE);
  GlTexture external = flat;
  gl.GenTextures(1, &external.name);
  gl.BindTexture(GL_TEXTURE_EXTERNAL_OES, external.name);
  gl.EGLImageTargetTexture2DOES(GL_TEXTURE_EXTERNAL_OES, image);
  reinterpret_cast<PFNEGLDESTROYIMAGEPROC>(egl.GetProcAddress("eglDestroyImageKHR"))(egl.GetCurrentDisplay(), image);
  return external;
}

BytePlane channel_plane(const BytePlane& pairs, int channel) {
  BytePlane plane{pairs.values.shape[1], pairs.values.shape[0], 1, 0};
  for (std::size_t i = 0; i < plane.bytes.size(); ++i) plane.bytes[i] = pairs.bytes[2 * i + channel];
  return plane;
}

/// The rows with padding between them, and none after the last.
std::vector<std::uint8_t> with_stride(const BytePlane& plane, int stride) {
  const int length = plane.values.shape[1] * plane.values.shape[2];
  std::vector<std::uint8_t> bytes(stride * (plane.values.shape[0] - 1) + length, 0xAB);
  for (std::size_t i = 0; i < plane.bytes.size(); ++i) bytes[i / length * stride + i % length] = plane.bytes[i];
  return bytes;
}

Tensor colour_of_yuv(const std::array<std::uint8_t, 3>& yuv, const YuvEncoding& encoding) {
  const std::span bytes{yuv};
  return squeeze(
      pixels_of(InputFrame::upload(gpu(), {FrameFormat::nv12, 1, 1, {{bytes.first(1)}, {bytes.last(2)}}, encoding})));
}

TEST_CASE("the standards' colour bars decode to their colours", "[frames]") {
  using Bars = std::vector<std::array<std::uint8_t, 3>>;
  // Black, blue, green, cyan, red, magenta, yellow and white, as they are stored in 8 bits.
  const auto [matrix, bars] = GENERATE(table<YuvMatrix, Bars>({{YuvMatrix::bt601, Bars{{16, 128, 128},
                                                                                       {41, 240, 110},
                                                                                       {145, 54, 34},
                                                                                       {170, 166, 16},
                                                                                       {81, 90, 240},
                                                                                       {106, 202, 222},
                                                                                       {210, 16, 146},
                                                                                       {235, 128, 128}}},
                                                               {YuvMatrix::bt709, Bars{{16, 128, 128},
                                                                                       {32, 240, 118},
                                                                                       {173, 42, 26},
                                                                                       {188, 154, 16},
                                                                                       {63, 102, 240},
                                                                                       {78, 214, 230},
                                                                                       {219, 16, 138},
                                                                                       {235, 128, 128}}}}));
  for (int bar = 0; bar < 8; ++bar) {
    CAPTURE(bar);
    const auto level = [&](int bit) { return (bar & bit) != 0 ? 255.0 : 0.0; };
    CHECK(matches(colour_of_yuv(bars[bar], {matrix}), {3}, {level(4), level(2), level(1)}, {.atol = 1.5}));
  }
}

TEST_CASE("YUV is the inverse of the standards' equations, in both ranges", "[frames]") {
  // The weights of red, green and blue in Y, and the divisors of B - Y and R - Y.
  const auto [matrix, k] =
      GENERATE(table<YuvMatrix, std::array<double, 5>>({{YuvMatrix::bt601, {0.299, 0.587, 0.114, 1.772, 1.402}},
                                                        {YuvMatrix::bt709, {0.2126, 0.7152, 0.0722, 1.8556, 1.5748}}}));
  const bool is_full = GENERATE(false, true);
  for (const std::array<std::uint8_t, 3> yuv :
       {std::array<std::uint8_t, 3>{120, 100, 160}, {90, 150, 110}, {200, 120, 140}}) {
    const std::vector<double> rgb = Array{colour_of_yuv(yuv, {matrix, is_full}) / 255}.values;
    const double y = k[0] * rgb[0] + k[1] * rgb[1] + k[2] * rgb[2];
    CHECK((is_full ? 255 * y : 16 + 219 * y) == Approx(yuv[0]).margin(1e-3));
    CHECK(128 + (is_full ? 255 : 224) * (rgb[2] - y) / k[3] == Approx(yuv[1]).margin(1e-3));
    CHECK(128 + (is_full ? 255 : 224) * (rgb[0] - y) / k[4] == Approx(yuv[2]).margin(1e-3));
  }
  CHECK(matches(colour_of_yuv({255, 128, 128}, {matrix, is_full}), {3}, {255, 255, 255}));
  CHECK(matches(colour_of_yuv({0, 128, 128}, {matrix, is_full}), {3}, {0, 0, 0}));
}

TEST_CASE("NV12 and I420 give one picture, from textures and from memory, at odd sizes too", "[frames][gl]") {
  const HostContext host{GENERATE(from_range(host_apis()))};
  const Backend backend{host.adopting()};
  const BytePlane y{9, 5, 1, 1};
  const BytePlane cb_cr{5, 3, 2, 2};
  const BytePlane cb = channel_plane(cb_cr, 0);
  const BytePlane cr = channel_plane(cb_cr, 1);
  Array expected{{1, 5, 9, 3}};
  for_each_index(expected.shape, [&](const std::vector<int>& at) {
    const auto chroma = [&](int c) {
      return triangle_filtered(cb_cr.values, {(at[2] + 0.5) / 2, (at[1] + 0.5) / 2}, c) - 128;
    };
    const std::array offsets{1.402 * chroma(1), -0.344136 * chroma(0) - 0.714136 * chroma(1), 1.772 * chroma(0)};
    expected[at] = std::clamp(y.values[{at[1], at[2], 0}] + offsets[at[3]], 0.0, 255.0);
  });
  const YuvEncoding jpeg{.full_range = true};
  const auto texture = [&](const BytePlane& plane) { return plane_texture(host, plane); };
  for (const InputFrame& frame :
       {InputFrame::nv12(backend, texture(y), texture(cb_cr), jpeg),
        InputFrame::i420(backend, texture(y), texture(cb), texture(cr), jpeg),
        InputFrame::upload(backend,
                           {FrameFormat::nv12, 9, 5, {{with_stride(y, 16), 16}, {with_stride(cb_cr, 11), 11}}, jpeg}),
        InputFrame::upload(backend,
                           {FrameFormat::i420, 9, 5, {{y.bytes}, {cb.bytes}, {with_stride(cr, 7), 7}}, jpeg})}) {
    CHECK(matches(pixels_of(frame), expected, {.atol = 0.01}));
    const FrameView by_tensor{frame, {.size = {5, 9}, .region = backend.tensor({5}, {4.5F, 2.5F, 9.0F, 5.0F, 0.0F})}};
    CHECK(matches(by_tensor.pixels(as_bytes()), expected, {.atol = 0.01}));
  }
}

TEST_CASE("packed pixels in memory keep their bytes, whatever their stride", "[frames]") {
  const auto [format, order] = GENERATE(table<FrameFormat, std::string>({{FrameFormat::grey, "g"},
                                                                         {FrameFormat::rgb, "rgb"},
                                                                         {FrameFormat::bgr, "bgr"},
                                                                         {FrameFormat::rgba, "rgba"},
                                                                         {FrameFormat::bgra, "bgra"}}));
  const auto channels = static_cast<int>(order.size());
  const BytePlane plane{7, 3, channels, 3};
  for (const int stride : {7 * channels, 7 * channels + 1, 64}) {
    const InputFrame frame = InputFrame::upload(gpu(), {format, 7, 3, {{with_stride(plane, stride), stride}}});
    CHECK(matches(squeeze(pixels_of(frame, as_bytes(order)), {0}), plane.values, {.rtol = 0, .atol = 0}));
  }
}

TEST_CASE("a frame of an RGB or sRGB texture follows its stored bytes", "[frames][gl]") {
  const HostContext host;
  const Backend backend{host.adopting()};
  const BytePlane plane{6, 4, 4, 4};
  for (const GLenum format : {GL_RGBA8, GL_SRGB8_ALPHA8}) {
    const GlTexture texture = host.texture(format, 6, 4);
    const InputFrame frame = InputFrame::rgb(backend, texture);
    host.gl().TexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, 6, 4, GL_RGBA, GL_UNSIGNED_BYTE, plane.bytes.data());
    CHECK(matches(squeeze(pixels_of(frame, as_bytes("rgba")), {0}), plane.values, {.atol = 1e-3}));
  }
}

TEST_CASE("a 1280 x 720 NV12 frame, turned and letterboxed, becomes a normalised input in one draw", "[frames][gl]") {
  const HostContext host;
  const Backend backend{host.adopting()};
  BytePlane y{1280, 720, 1, 0};
  BytePlane cb_cr{640, 360, 2, 0};
  // White on the left, which the turn takes to the top, and black on the right.
  for (std::size_t i = 0; i < y.bytes.size(); ++i) y.bytes[i] = i % 1280 < 640 ? 235 : 16;
  std::ranges::fill(cb_cr.bytes, 128);
  const InputFrame frame =
      InputFrame::nv12(backend, plane_texture(host, y), plane_texture(host, cb_cr), {YuvMatrix::bt709});
  const Statistics before = backend.statistics();
  const Tensor input = FrameView{frame, {.size = 256, .quarter_turns = 1, .fit = FrameFit::letterbox}}.pixels(
      {.normalization = {{127.5F}, {127.5F}}, .fill = 127.5F});
  CHECK(backend.statistics().draws == before.draws + 1);
  CHECK(backend.statistics().uploads == before.uploads);
  Array expected{{1, 256, 256, 3}};
  for_each_index(expected.shape, [&](const std::vector<int>& at) {
    expected[at] = at[2] < 56 || at[2] >= 200 ? 0 : at[1] < 128 ? 1 : -1;
  });
  CHECK(matches(input, expected));
}

TEST_CASE("an external texture is read through its transform, or refused by a driver without them", "[frames][gl]") {
  const HostContext host{GENERATE(from_range(host_apis()))};
  const gl::Functions& gl = host.gl();
  const Backend backend{host.adopting()};
  const BytePlane plane{6, 4, 4, 5};
  const GlTexture flat = host.texture(GL_RGBA8, 6, 4, plane.bytes.data());
  if (!gl.has_extension("GL_OES_EGL_image_external_essl3")) {
    CHECK(refuses([&] { InputFrame::external(backend, flat); },
                  {"InputFrame::external", "GL_OES_EGL_image_external_essl3"}, ErrorCode::unimplemented));
    return;
  }
  const GlTexture external = external_view_of(host, flat);
  GLuint theirs = 0;
  gl.GenTextures(1, &theirs);
  gl.ActiveTexture(GL_TEXTURE1);
  gl.BindTexture(GL_TEXTURE_EXTERNAL_OES, theirs);
  CHECK(matches(squeeze(pixels_of(InputFrame::external(backend, external), as_bytes("rgba")), {0}), plane.values,
                {.atol = 1e-3}));
  CHECK(gl.integer(GL_TEXTURE_BINDING_EXTERNAL_OES) == static_cast<GLint>(theirs));

  // s = 1/2 + t'/2 and t = 1 - s': the right half, turned.
  const InputFrame turned =
      InputFrame::external(backend, {external.name, 4, 3}, {{0, -1, 0, 0, 0.5F, 0, 0, 0, 0, 0, 1, 0, 0.5F, 1, 0, 1}});
  Array expected{{1, 3, 4, 3}};
  for_each_index(expected.shape, [&](const std::vector<int>& at) {
    expected[at] = plane.values[{3 - at[2], 3 + at[1], at[3]}];
  });
  CHECK(matches(pixels_of(turned), expected, {.atol = 1e-3}));
  CHECK(refuses([&] { InputFrame::external(backend, flat); }, {"is no GL_TEXTURE_EXTERNAL_OES"}));
  CHECK(refuses([&] { InputFrame::rgb(backend, external); }, {"is no GL_TEXTURE_2D"}));
  CHECK(refuses([&] { InputFrame::external(backend, external, {{NAN}}); }, {"transform is [nan,0,"}));
}

TEST_CASE("bad planes are refused, and the backend goes on", "[frames][gl][errors]") {
  const HostContext host;
  const Backend backend{host.adopting()};
  const BytePlane luma{6, 4, 1, 1};
  const GlTexture y = plane_texture(host, luma);
  const GlTexture single = plane_texture(host, {3, 2, 1, 1});
  const GlTexture pairs = plane_texture(host, {3, 2, 2, 1});
  CHECK(refuses([&] { InputFrame::nv12(backend, y, y); },
                {"InputFrame::nv12", "plane 1 is given as 6 x 4", "expected 3 x 2"}));
  CHECK(refuses([&] { InputFrame::i420(backend, y, single, y); }, {"InputFrame::i420", "plane 2"}));
  CHECK(refuses([&] { InputFrame::nv12(backend, y, single); }, {"no green", "GL_RG8"}));
  CHECK(refuses([&] { InputFrame::nv12(backend, y, host.texture(GL_SRGB8_ALPHA8, 3, 2)); }, {"sRGB"}));
  CHECK(refuses([&] { InputFrame::nv12(backend, y, {12345, 3, 2}); }, {"12345 names no texture"}));
  CHECK(refuses([&] { InputFrame::rgb(backend, {y.name, 0, 4}); }, {"0 x 4"}));
  CHECK(refuses([&] { InputFrame::rgb(gpu(), y); }, {"adopt_context"}));
  const GlTexture two_alike = host.texture(GL_RGBA8, 3, 2);
  constexpr GLenum kLuminanceAlpha = 0x190A;
  host.gl().TexImage2D(GL_TEXTURE_2D, 0, kLuminanceAlpha, 3, 2, 0, kLuminanceAlpha, GL_UNSIGNED_BYTE, nullptr);
  CHECK(refuses([&] { InputFrame::nv12(backend, y, two_alike); }, {"no green"}));

  const auto uploading = [&](const HostPixels& pixels) {
    return [&backend, pixels] { InputFrame::upload(backend, pixels); };
  };
  CHECK(refuses(uploading({FrameFormat::nv12, 6, 4, {{luma.bytes}}}), {"InputFrame::upload", "1 planes, expected 2"}));
  CHECK(refuses(uploading({FrameFormat::rgb, 6, 4, {{luma.bytes}}}), {"plane 0 has 24 bytes, expected at least 72"}));
  CHECK(refuses(uploading({FrameFormat::grey, 6, 4, {{luma.bytes, 7}}}), {"expected at least 27"}));
  CHECK(refuses(uploading({FrameFormat::grey, 6, 4, {{luma.bytes, -6}}}), {"stride of -6"}));
  CHECK(refuses(uploading({FrameFormat::grey, 1 << 16, 1, {{luma.bytes}}}), {"65536"}, ErrorCode::resource_exhausted));

  const InputFrame frame = InputFrame::nv12(backend, y, pairs);
  CHECK(pixels_of(frame).shape() == Shape{1, 4, 6, 3});
  host.gl().DeleteTextures(1, &pairs.name);
  CHECK(refuses([&] { pixels_of(frame); }, {"FrameView::pixels", "names no texture"}));
}

}  // namespace
}  // namespace fragflow::test
