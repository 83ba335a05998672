#pragma once

#include "runtime/formats/onnx/ops/op_table.h"

// A quantised tensor stands for `(x - zero_point) * scale`. Scales and zero points broadcast, and a zero point may be
// undefined.

namespace fragflow {

/// `x - zero_point`, as floats.
Tensor onnx_centered(const Tensor& x, const Tensor& zero_point);
/// Values in units of a scale, as integers of a type: halves go to the even one, and the sum with the zero point
/// saturates.
Tensor onnx_levels(const Tensor& scaled, const Tensor& zero_point, OnnxType type);

/// The op `DynamicQuantizeLinear` on the first input.
Tensors onnx_dynamic_quantize(const OpInputs& in);

/// An input that is a scale or a zero point, or undefined. One element is a scalar, and a vector is laid along an axis
/// of `shape`.
Tensor onnx_per_axis(const OpInputs& in, int index, const Shape& shape, int axis);
/// The same, if it must be one element.
Tensor onnx_per_tensor(const OpInputs& in, int index);

/// Throws unless it is an integer type of at most `most_bits`.
OnnxType expect_onnx_quantized(std::string_view name, OnnxType type, int most_bits = 8);

/// The convolutions and matrix products, which `add_quantization_ops` adds.
void add_quantized_products(OnnxTable& table);

}  // namespace fragflow
