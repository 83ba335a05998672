#pragma once

#include "runtime/formats/keras/settings_reader.h"
#include "runtime/graph/lengths.h"
#include "runtime/ops/resize.h"

// What the layers that resize share. Images have their channels last.

namespace fragflow {

/// One of the methods of `tf.image.resize`.
struct Resizer {
  /// Reads `interpolation`.
  static Resizer read(const SettingsReader& settings, const char* fallback, bool antialias = false);

  Tensor operator()(const Tensor& images, const Length& height, const Length& width) const;

  const OpDef* op = &kResizeBilinear;
  ResampleFilter filter{};
};

/// The largest central part of the images that has the proportions of `target`, and with `is_capped` is no larger.
Tensor proportional_crop(const Tensor& images, const Extent2& target, bool is_capped = false);

}  // namespace fragflow
