#pragma once

#include "fragflow/tensor.h"

// Tensors here are `[1, height, width, channels]`, from 0 to 1.

namespace samples {

/// Takes a segmenter's coarse mask to the size of the image, with its edges on the image's.
fragflow::Tensor refined_mask(const fragflow::Tensor& image, const fragflow::Tensor& mask);

/// Keeps what the mask covers, in front of a dim blur of the rest.
fragflow::Tensor with_blurred_background(const fragflow::Tensor& image, const fragflow::Tensor& mask);

}  // namespace samples
