#pragma once

#include <string_view>

#include "fragflow/image.h"
#include "programs/resample.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct ResizeAttrs {
  Extent2 size;
  ResizeOptions options;
  /// Only for `kResizeFiltered`.
  ResampleFilter filter{};
};
extern const OpDef kResizeBilinear;
extern const OpDef kResizeNearest;
extern const OpDef kResizeBicubic;
extern const OpDef kResizeFiltered;

/// TensorFlow's ResizeBicubic, to float32. One image may come without its batch axis.
Tensor resize_bicubic(const Tensor& images, const Extent2& size, const ResizeOptions& options = {});
/// The same with half-pixel centres and any filter, as `tf.image.resize`. Antialiased, its "bilinear" is `triangle` and
/// its "bicubic" is `keys_cubic`.
Tensor resize_filtered(const Tensor& images, const Extent2& size, const ResampleFilter& filter);

/// The shape of NHWC `images` at another size, which it checks. Any length may be unknown.
Shape with_image_size(const Shape& images, std::string_view size_name, const Extent2& size);

}  // namespace fragflow
