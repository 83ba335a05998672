#pragma once

#include <string>
#include <vector>

#include "runtime/backend/host_tensor.h"
#include "runtime/formats/tflite/schema.h"

// The values of a file's constants. Those of a quantised one are real numbers.

namespace fragflow::tflite {

/// Throws unless the tensor's type, shape and scales are ones that a tensor can have.
void check_constant(const TensorInfo& tensor);

HostTensor decode_constant(const TensorInfo& tensor);

/// The values on the GPU, where axis `i` is axis `order[i]` of the file's. With no order, the axes stay as they are.
Tensor upload_constant(const Backend& backend, const TensorInfo& tensor, const std::vector<int>& order = {});

/// The bytes that a sparse constant would have if it were dense.
std::string densify(const TensorInfo& tensor);

}  // namespace fragflow::tflite
