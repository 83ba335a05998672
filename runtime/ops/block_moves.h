#pragma once

#include <vector>

#include "fragflow/shaping.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct DepthBlockAttrs {
  int block_size = 0;
  DataFormat data_format = DataFormat::channels_last;
};
void fields(AttrReader& in, DepthBlockAttrs& attrs);
extern const OpDef kDepthToSpace;
extern const OpDef kSpaceToDepth;

struct SpaceToBatchAttrs {
  std::vector<int> block_shape;
  Paddings margins;  ///< The paddings, or the crops.
};
void fields(AttrReader& in, SpaceToBatchAttrs& attrs);
extern const OpDef kSpaceToBatch;

struct BatchToSpaceAttrs : SpaceToBatchAttrs {};
void fields(AttrReader& in, BatchToSpaceAttrs& attrs);
extern const OpDef kBatchToSpace;

/// The cells under each position of a window over NHWC images, as `[batch, rows, columns, taps * channels]`. The taps
/// are in row-major order, and padding gives zeros. TensorFlow's `rates` are the window's dilations.
Tensor extract_image_patches(const Tensor& x, const Window<2>& window);

}  // namespace fragflow
