#pragma once

#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/ops/window.h"

namespace fragflow {

/// For `OnnxRow::with_filter`: input `input` is a convolution's filter, and comes as `[taps..., in / group, out]`.
decltype(OnnxRow::filter) convolution_filter(int input);

/// A convolution with a node's attributes, in 1 to 3 dimensions.
class OnnxConvolution {
 public:
  explicit OnnxConvolution(const OnnxNode& node);

  /// All are float32. `x` and the result have their channels first, the filter is as `convolution_filter` leaves it,
  /// and the bias is a vector.
  Tensor operator()(const Tensor& x, const Tensor& filter, const Tensor& bias = {}) const;

  /// Checks a filter against `x`, and gives the windows.
  SlidingAxes slide(const Tensor& x, const Tensor& filter) const;
  int groups() const { return groups_; }

 private:
  OnnxWindow window_;
  int groups_;
};

}  // namespace fragflow
