/// @file
/// From a camera's frame to a model's input, and from the model's results back to the frame.
///
/// Coordinates are in pixels: x along a row, and y from the first row on. The first pixel's centre is (0.5, 0.5).

#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "fragflow/interop.h"
#include "fragflow/model.h"

namespace fragflow {
struct FrameSource;
}  // namespace fragflow

FRAGFLOW_API_BEGIN
namespace fragflow {

/// The standard whose coefficients relate Y, Cb and Cr to red, green and blue.
enum class YuvMatrix { bt601, bt709 };

/// What the bytes of a YUV frame mean.
struct YuvEncoding {
  YuvMatrix matrix = YuvMatrix::bt601;  ///< Cameras mostly use BT.601, and HD video BT.709.
  bool full_range = false;              ///< Whether black and white are 0 and 255, and not 16 and 235.
};

/// How 8-bit pixels lie in host memory. Chroma has half the width and height, rounded up.
enum class FrameFormat {
  grey,  ///< One plane.
  rgb,   ///< One plane.
  bgr,   ///< One plane, as in OpenCV.
  rgba,  ///< One plane.
  bgra,  ///< One plane.
  nv12,  ///< A plane of Y, and one of pairs of Cb and Cr.
  i420,  ///< Planes of Y, Cb and Cr.
};

/// Rows of pixels in host memory.
struct PixelPlane {
  std::span<const std::uint8_t> bytes;  ///< From the start of the first row to at least the end of the last.
  int stride = 0;                       ///< The bytes from one row to the next. 0 is for rows without padding.
};

/// A frame in host memory.
struct HostPixels {
  FrameFormat format = FrameFormat::rgb;  ///< It sets the number of planes.
  int width = 0;                          ///< In pixels.
  int height = 0;                         ///< In pixels.
  std::vector<PixelPlane> planes{};       ///< In the format's order.
  YuvEncoding encoding{};                 ///< For `nv12` and `i420`.
};

/// A picture that shaders can read. One that is made of textures only refers to them, and follows their contents.
class InputFrame {
 public:
  /// A texture as `from_texture` takes it.
  static InputFrame rgb(const Backend& backend, const GlTexture& texture);
  /// A texture with Y in red, and one of half the size with Cb and Cr in red and green.
  static InputFrame nv12(const Backend& backend, const GlTexture& y, const GlTexture& cb_cr,
                         const YuvEncoding& encoding = {});
  /// A texture with Y in red, and two of half the size with Cb and Cr in red.
  static InputFrame i420(const Backend& backend, const GlTexture& y, const GlTexture& cb, const GlTexture& cr,
                         const YuvEncoding& encoding = {});
  /// A `GL_TEXTURE_EXTERNAL_OES`. The point (x, y) is read at `transform * (x / width, y / height, 0, 1)`, with the
  /// matrix in GL's column-major order. By default that is the identity.
  static InputFrame external(const Backend& backend, const GlTexture& texture,
                             const std::optional<std::array<float, 16>>& transform = {});
  /// Copies the bytes to the GPU as they are. It needs no adopted context.
  static InputFrame upload(const Backend& backend, const HostPixels& pixels);

  /// The pixels of a row.
  int width() const;
  /// The number of rows.
  int height() const;

 private:
  friend class FrameView;
  explicit InputFrame(std::shared_ptr<const FrameSource> source) : source_{std::move(source)} {}
  const FrameSource& source() const;

  std::shared_ptr<const FrameSource> source_;
};

/// A rectangle of a frame, which may be turned and may reach beyond the edges.
struct FrameRegion {
  float center_x = 0;  ///< In the frame's pixels.
  float center_y = 0;  ///< In the frame's pixels.
  float width = 0;     ///< Along its own x axis.
  float height = 0;    ///< Along its own y axis.
  float radians = 0;   ///< The direction of its x axis: `atan2(dy, dx)` of a line that the view should show level.
};

/// How a region fills a view with other proportions.
enum class FrameFit {
  stretch,    ///< It is distorted.
  letterbox,  ///< All of it shows, centred between two bars.
  cover,      ///< Its middle fills the view.
};

/// Options of `FrameView`, in the order in which they apply.
struct FrameViewOptions {
  Extent2 size;  ///< The view's height and width.
  /// By default, the whole frame. A tensor has the five numbers of a `FrameRegion`, as `[5]` or `[regions, 5]`.
  std::variant<std::monostate, FrameRegion, Tensor> region{};
  bool flip = false;                 ///< Starts from the last row, the top of a frame that GL rendered.
  int quarter_turns = 0;             ///< Turns the picture clockwise. Any number will do.
  bool mirror = false;               ///< Swaps left and right.
  FrameFit fit = FrameFit::stretch;  ///< How the result fills the view.
};

/// Options of `FrameView::pixels`. Colours count from 0 to 255 here, whatever the source.
struct PixelOptions {
  std::string channels = "rgb";                        ///< 1 to 4 of `r`, `g`, `b`, `a` and `y` (grey).
  InputNormalization normalization{{0}, {255}};        ///< Each value is `(colour - mean) / deviation`.
  float fill = 0;                                      ///< The colour of the bars, and of all beyond the frame.
  DataFormat data_format = DataFormat::channels_last;  ///< Where the channels lie.
  DType dtype = DType::float32;                        ///< int32 rounds, for a quantised model.
  /// Averages all the pixels that a shrunk one covers, with a triangle filter. Otherwise it blends the nearest four.
  bool antialias = false;
};

/// A frame as a model sees it: cropped, turned and resized. Each method is one draw, reads nothing back, and has no
/// gradient. With several regions, the first axis of each argument and result has an item for each.
///
/// A region in a tensor is not checked. If it is not finite, or has no area, its pixels are `fill`, its points and
/// boxes are NaN, and its mask is 0.
class FrameView {
 public:
  /// Checks the options, and draws nothing.
  FrameView(InputFrame frame, FrameViewOptions options);

  /// The model's input: `[regions, height, width, channels]`, or with the channels first.
  Tensor pixels(const PixelOptions& options = {}) const;

  /// Takes points from the view's pixels to the frame's. The last axis is x and y; any further values stay as they are.
  Tensor points_to_frame(const Tensor& points) const;
  /// Takes boxes `{y1, x1, y2, x2}` from the view's pixels to the frame's. Each becomes the upright box around its
  /// corners.
  Tensor boxes_to_frame(const Tensor& boxes) const;
  /// Lays a mask of any size over the view, and resamples it to the frame's size, with 0 where the view does not reach.
  /// It is `[height, width]`, `[height, width, channels]` or `[regions, height, width, channels]`.
  Tensor mask_to_frame(const Tensor& mask) const;

 private:
  InputFrame frame_;
  FrameViewOptions options_;
};

}  // namespace fragflow
FRAGFLOW_API_END
