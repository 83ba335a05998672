#pragma once

#include <string>
#include <vector>

#include "fragflow/conv.h"
#include "runtime/formats/keras/settings_reader.h"

namespace fragflow {

/// The window of a convolution or a pool over 1 to 3 axes. It moves over images or volumes with their channels last,
/// where a sequence is an image of one row.
struct LayerWindow {
  /// Reads `kernel_size`, `strides`, `dilation_rate` and `padding`.
  static LayerWindow of_convolution(const SettingsReader& settings, int axes);

  int axes() const { return static_cast<int>(size.size()); }
  /// The cells from the first tap to the last.
  int span(int axis) const;
  Shape filter_shape(int in, int out) const;
  Tensor convolve(const Tensor& x, const Tensor& filter) const;

  std::vector<int> size;
  std::vector<int> strides;
  std::vector<int> dilations;
  std::string padding;
};

}  // namespace fragflow
