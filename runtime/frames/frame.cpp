#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/errors.h"
#include "base/handles.h"
#include "base/shapes.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/tensors.h"
#include "runtime/frames/frame_source.h"

namespace fragflow {
namespace {

/// A float places a point of such a frame to within a 256th of a pixel.
constexpr int kMaxFrameSide = 1 << 15;

void check_frame_size(int width, int height) {
  if (width < 1 || height < 1)
    throw invalid_argument("the frame is given as {} x {}, expected at least 1 x 1", width, height);
  if (std::max(width, height) > kMaxFrameSide) {
    throw resource_exhausted("the frame is {} x {}, past the limit of {} on a side", width, height, kMaxFrameSide);
  }
}

int plane_side(int side, int plane) { return plane == 0 ? side : ceil_div(side, 2); }

std::shared_ptr<const FrameSource> texture_source(std::string_view caller, const Backend& backend,
                                                  std::vector<GlTexture> planes, const PixelSource& pixels) try {
  const auto [name, width, height] = planes[0];
  check_frame_size(width, height);
  for (int plane = 1; plane < std::ssize(planes); ++plane) {
    if (planes[plane].width == plane_side(width, plane) && planes[plane].height == plane_side(height, plane)) continue;
    throw invalid_argument("plane {} is given as {} x {}, expected {} x {} for a frame of {} x {}", plane,
                           planes[plane].width, planes[plane].height, plane_side(width, plane),
                           plane_side(height, plane), width, height);
  }
  if (!std::ranges::all_of(pixels.transform, [](float value) { return std::isfinite(value); })) {
    throw invalid_argument("transform is [{}], expected finite values", fmt::join(pixels.transform, ","));
  }
  auto source = std::make_shared<const FrameSource>(FrameSource{backend, width, height, pixels, std::move(planes)});
  const Backend::Scope scope{backend};
  source->bind();
  return source;
} catch (const Error& error) {
  throw within(caller, error);
}

/// A plane in host memory, checked.
struct PlaneRows {
  PlaneRows(const HostPixels& pixels, int plane)
      : first{pixels.planes[plane].bytes.data()},
        count{plane_side(pixels.height, plane)},
        length{std::int64_t{plane_side(pixels.width, plane)} * pixel_bytes(pixels.format, plane)},
        stride{pixels.planes[plane].stride == 0 ? length : pixels.planes[plane].stride} {
    if (stride < length)
      throw invalid_argument("plane {} has a stride of {}, expected 0 or at least {}", plane, stride, length);
    const std::size_t size = pixels.planes[plane].bytes.size();
    if (const std::int64_t needed = (count - 1) * stride + length; std::cmp_less(size, needed)) {
      throw invalid_argument("plane {} has {} bytes, expected at least {} for {} rows of {} with a stride of {}", plane,
                             size, needed, count, length, stride);
    }
  }

  const std::uint8_t* first;
  int count;
  std::int64_t length;
  std::int64_t stride;
};

}  // namespace

PixelSource FrameSource::bind() const {
  PixelSource bound = pixels;
  for (int plane = 0; plane < std::ssize(textures); ++plane) {
    const auto [name, columns, rows] = textures[plane];
    const gl::HostFormat format = Engine::of(backend).context.bind_host_texture(
        {name, columns, rows, pixels.place == PixelSource::Place::external, plane});
    if (format.is_srgb && textures.size() > 1) {
      throw invalid_argument("texture {} of plane {} is sRGB, expected a format such as GL_R8", name, plane);
    }
    // GL_LUMINANCE_ALPHA would give Cb twice.
    if (pixels.format == FrameFormat::nv12 && plane == 1 && !format.has_green) {
      throw invalid_argument("texture {} of plane 1 has no green for Cr, expected a format such as GL_RG8", name);
    }
    bound.is_srgb = format.is_srgb;
  }
  return bound;
}

InputFrame InputFrame::rgb(const Backend& backend, const GlTexture& texture) {
  return InputFrame{texture_source("InputFrame::rgb", backend, {texture}, {})};
}

InputFrame InputFrame::nv12(const Backend& backend, const GlTexture& y, const GlTexture& cb_cr,
                            const YuvEncoding& encoding) {
  return InputFrame{
      texture_source("InputFrame::nv12", backend, {y, cb_cr}, {.format = FrameFormat::nv12, .encoding = encoding})};
}

InputFrame InputFrame::i420(const Backend& backend, const GlTexture& y, const GlTexture& cb, const GlTexture& cr,
                            const YuvEncoding& encoding) {
  return InputFrame{
      texture_source("InputFrame::i420", backend, {y, cb, cr}, {.format = FrameFormat::i420, .encoding = encoding})};
}

InputFrame InputFrame::external(const Backend& backend, const GlTexture& texture,
                                const std::optional<std::array<float, 16>>& transform) {
  constexpr std::array<float, 16> kUnchanged{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  return InputFrame{
      texture_source("InputFrame::external", backend, {texture},
                     {.place = PixelSource::Place::external, .transform = transform.value_or(kUnchanged)})};
}

InputFrame InputFrame::upload(const Backend& backend, const HostPixels& pixels) try {
  check_frame_size(pixels.width, pixels.height);
  if (std::ssize(pixels.planes) != planes_of(pixels.format)) {
    throw invalid_argument("there are {} planes, expected {} for the format", pixels.planes.size(),
                           planes_of(pixels.format));
  }
  FrameSource source{backend, pixels.width, pixels.height, {PixelSource::Place::bytes, pixels.format, pixels.encoding}};
  std::vector<PlaneRows> planes;
  int size = 0;
  for (int plane = 0; plane < planes_of(pixels.format); ++plane) {
    const PlaneRows& rows = planes.emplace_back(pixels, plane);
    source.pixels.plane_starts[plane] = size;
    size = checked_length("the number of bytes", size + 4 * ceil_div(rows.count * rows.length, 4));
  }
  std::vector<std::uint8_t> packed(size);
  for (int plane = 0; const auto& [first, count, length, stride] : planes) {
    std::uint8_t* start = &packed[source.pixels.plane_starts[plane++]];
    for (int row = 0; row < count; ++row) std::memcpy(start + row * length, first + row * stride, length);
  }
  source.bytes = upload_words(backend, {size / 4}, DType::int32, packed.data(), Width::full);
  return InputFrame{std::make_shared<const FrameSource>(std::move(source))};
} catch (const Error& error) {
  throw within("InputFrame::upload", error);
}

const FrameSource& InputFrame::source() const { return held_by(source_, "an InputFrame"); }

int InputFrame::width() const { return source().width; }

int InputFrame::height() const { return source().height; }

}  // namespace fragflow
