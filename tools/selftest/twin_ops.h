#pragma once

#include <array>
#include <vector>

#include "fragflow/conv_info.h"
#include "fragflow/matmul.h"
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

Twin matmul(const Twin& a, const Twin& b, MatMulOptions options = {});
Twin resize_bilinear(const Twin& images, int height, int width);
Twin resize_nearest_neighbor(const Twin& images, int height, int width);

/// A window over a volume. An image takes the last two axes of each extent.
struct Walk {
  Extent3 size = 1;
  Extent3 stride = 1;
  Extent3 dilation = 1;
  /// The padding before and after each of the input's own axes. Without any, it is "same".
  std::vector<std::array<int, 2>> sides{};
};

Twin conv(const Twin& x, const Twin& filter, const Walk& walk);
Twin depthwise_conv2d(const Twin& x, const Twin& filter, const Walk& walk);
Twin dilation2d(const Twin& x, const Twin& filter, const Walk& walk);
Twin max_pool(const Twin& x, const Walk& walk);
Twin avg_pool(const Twin& x, const Walk& walk);

}  // namespace fragflow::twin
