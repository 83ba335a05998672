#pragma once

#include <string_view>

#include "fragflow/image.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct ResizeAttrs {
  Extent2 size;
  ResizeOptions options;
};
extern const OpDef kResizeBilinear;
extern const OpDef kResizeNearest;

/// The shape of NHWC `images` at another size, which it checks. Any length may be unknown.
Shape with_image_size(const Shape& images, std::string_view size_name, const Extent2& size);

}  // namespace fragflow
