#pragma once

#include <string>
#include <vector>

#include "runtime/models/layers/layer_writer.h"

namespace fragflow {

/// The window of a convolution or a pool over 1 to 3 axes, for tensors with their channels last.
struct LayerWindow {
  /// Reads `kernel_size`, `strides`, `dilation_rate` and `padding`.
  static LayerWindow of_convolution(const SettingsReader& settings, int axes);

  int axes() const { return static_cast<int>(size.size()); }
  /// The cells from the first tap to the last.
  int span(int axis) const;
  bool is_dilated() const { return dilations != std::vector<int>(axes(), 1); }
  Shape filter_shape(int in, int out) const;
  Shape output_shape(const Shape& input, int channels) const;
  /// TensorFlow's attributes. It has no ops over one axis, so there they are for images of one row.
  Attrs attrs() const;

  std::vector<int> size;
  std::vector<int> strides;
  std::vector<int> dilations;
  std::string padding;
};

}  // namespace fragflow
