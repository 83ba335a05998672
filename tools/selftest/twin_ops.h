#pragma once

#include <vector>

#include "tools/selftest/twin.h"

// Each runs the public op of its name on the tensor, and that op's definition on the host. Axes count from 0.

namespace fragflow::twin {

Twin tanh(const Twin& x);
Twin sin(const Twin& x);
Twin sigmoid(const Twin& x);
Twin relu(const Twin& x);
Twin add(const Twin& a, const Twin& b);
Twin multiply(const Twin& a, const Twin& b);

Twin reshape(const Twin& x, const Shape& shape);
Twin transpose(const Twin& x, const std::vector<int>& perm);
Twin reverse(const Twin& x, int axis);
Twin slice(const Twin& x, int axis, int begin, int size);
Twin pad(const Twin& x, int axis, int before, int after);
Twin tile(const Twin& x, int axis, int reps);
Twin concat(const Twin& a, const Twin& b, int axis);
Twin gather(const Twin& x, const std::vector<int>& indices, int axis);
Twin sort(const Twin& x, int axis);

/// Reductions keep their axis.
Twin sum(const Twin& x, int axis);
Twin mean(const Twin& x, int axis);
Twin max(const Twin& x, int axis);
Twin cumsum(const Twin& x, int axis);
Twin softmax(const Twin& x, int axis);
/// The real parts of `rfft`.
Twin cosine_transform(const Twin& x);
Twin local_response_normalization(const Twin& x, int radius);
Twin batch_norm_training(const Twin& x);

/// `b` is a matrix.
Twin matmul(const Twin& a, const Twin& b);
Twin resize_bilinear(const Twin& images, int height, int width);
Twin resize_nearest_neighbor(const Twin& images, int height, int width);

/// A window that is the same on each axis of an image or a volume, with "same" padding.
struct Walk {
  int size = 1;
  int stride = 1;
  int dilation = 1;
};

Twin conv(const Twin& x, const Twin& filter, const Walk& walk);
Twin depthwise_conv2d(const Twin& x, const Twin& filter, const Walk& walk);
Twin dilation2d(const Twin& x, const Twin& filter, const Walk& walk);
Twin max_pool(const Twin& x, const Walk& walk);
Twin avg_pool(const Twin& x, const Walk& walk);

}  // namespace fragflow::twin
