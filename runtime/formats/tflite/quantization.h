#pragma once

#include "fragflow/tensor.h"
#include "runtime/formats/tflite/schema.h"

// Inside a graph, a quantised tensor holds its real values as floats. Stored integers are only for the world outside.

namespace fragflow::tflite {

/// The real values of stored integers.
Tensor real_values(const Tensor& stored, const Quantization& levels);
/// The integers that are nearest to real values, within their type's range.
Tensor stored_values(const Tensor& real, const Quantization& levels);
/// Real values, brought within those that the type can stand for. A converter relies on it in place of an activation.
Tensor saturated(const Tensor& real, const Quantization& levels);

}  // namespace fragflow::tflite
