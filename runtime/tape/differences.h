#pragma once

#include <vector>

#include "fragflow/testing.h"

namespace fragflow {

/// A tensor's values, with the two parts of each complex one side by side. Waits for the GPU.
std::vector<double> read_as_doubles(const Tensor& tensor);

/// An expected NaN or infinity is matched only by the same.
bool within_tolerance(double actual, double expected, const Tolerance& tolerance);

/// For each element of two tensors with one shape and dtype, whether `all_close` finds them to differ there.
std::vector<bool> differing_elements(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

}  // namespace fragflow
