#include "tools/selftest/twin_ops.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "base/shapes.h"
#include "fragflow/fragflow.h"
#include "tools/selftest/groups.h"

namespace fragflow::twin {
namespace {

using Index = std::vector<int>;

/// The element at an index, with broadcasting.
const Number& element(const Twin& x, const Index& at) {
  std::size_t offset = 0;
  auto coordinate = at.end() - x.shape.rank();
  for (const int length : x.shape) offset = offset * length + *coordinate++ % length;
  return x.values[offset];
}

Index moved_to(Index at, int axis, int coordinate) {
  at[axis] = coordinate;
  return at;
}

Twin generate(const Tensor& tensor, const Shape& shape, const std::function<Number(const Index&)>& value) {
  Twin result{tensor, shape, {}};
  for_each_coordinate(shape, [&](const Index& at) { result.values.push_back(value(at)); });
  return result;
}

Twin map_values(const Tensor& tensor, const Twin& x, const std::function<Number(const Number&)>& function) {
  return generate(tensor, x.shape, [&](const Index& at) { return function(element(x, at)); });
}

/// Element `i` of each line along the axis, which has a new length, comes from that line of `x`.
Twin map_lines(const Tensor& tensor, const Twin& x, int axis, int length,
               const std::function<Number(const Line& line, int i)>& value) {
  Twin result{tensor, with_length(x.shape, axis, length), {}};
  result.values.resize(result.shape.elements());
  const int inner = span_of(x.shape, axis + 1, x.shape.rank());
  Line line(x.shape[axis]);
  for_each_coordinate({span_of(x.shape, 0, axis), inner}, [&](const Index& at) {
    for (int i = 0; i < x.shape[axis]; ++i) line[i] = x.values[(at[0] * x.shape[axis] + i) * inner + at[1]];
    for (int i = 0; i < length; ++i) result.values[(at[0] * length + i) * inner + at[1]] = value(line, i);
  });
  return result;
}

Twin beside(const Tensor& tensor, Twin host) {
  host.tensor = tensor;
  return host;
}

/// Gives each output the `(tap, cell)` pairs of its window that lie inside the input; a cell is an index of `x`.
using Taps = std::vector<std::pair<int, Index>>;
Twin map_windows(const Tensor& tensor, const Twin& x, const Walk& walk, int channels,
                 const std::function<Number(const Taps& taps, int channel)>& value) {
  const int axes = x.shape.rank() - 2;
  Twin result{tensor, with_length(x.shape, -1, channels), {}};
  const Index size(walk.size.end() - axes, walk.size.end());
  const Index stride(walk.stride.end() - axes, walk.stride.end());
  const Index dilation(walk.dilation.end() - axes, walk.dilation.end());
  Index before(axes);
  for (int a = 0; a < axes; ++a) {
    const int length = x.shape[a + 1];
    const int span = (size[a] - 1) * dilation[a] + 1;
    const int same = std::max((ceil_div(length, stride[a]) - 1) * stride[a] + span - length, 0);
    const std::array sides = walk.sides.empty() ? std::array{same / 2, same - same / 2} : walk.sides[a];
    before[a] = sides[0];
    result.shape[a + 1] = (sides[0] + length + sides[1] - span) / stride[a] + 1;
  }
  for_each_coordinate(with_length(result.shape, -1, 1), [&](const Index& out) {
    Taps taps;
    int tap = 0;
    for_each_coordinate(size, [&](const Index& offset) {
      Index cell = out;
      bool inside = true;
      for (int a = 0; a < axes; ++a) {
        cell[a + 1] = out[a + 1] * stride[a] + offset[a] * dilation[a] - before[a];
        inside &= cell[a + 1] >= 0 && cell[a + 1] < x.shape[a + 1];
      }
      if (inside) taps.emplace_back(tap, cell);
      ++tap;
    });
    for (int channel = 0; channel < channels; ++channel) result.values.push_back(value(taps, channel));
  });
  return result;
}

const Number& in_channel(const Twin& x, const Index& cell, int channel) {
  return element(x, moved_to(cell, x.shape.rank() - 1, channel));
}

Line window_values(const Twin& x, const Taps& taps, int channel) {
  Line line;
  for (const auto& [tap, cell] : taps) line.push_back(in_channel(x, cell, channel));
  return line;
}

template <int N>
Extent<N> last_axes(const Extent3& extent) {
  Extent<N> last;
  std::copy(extent.end() - N, extent.end(), last.begin());
  return last;
}

Padding padding_of_walk(const Walk& walk) { return walk.sides.empty() ? Padding::same() : Padding::sides(walk.sides); }

template <int N>
ConvOptions<N> conv_options(const Walk& walk) {
  return {.strides = last_axes<N>(walk.stride), .pad = padding_of_walk(walk), .dilations = last_axes<N>(walk.dilation)};
}

template <int N>
PoolOptions<N> pool_options(const Walk& walk) {
  return {.filter_size = last_axes<N>(walk.size), .strides = last_axes<N>(walk.stride), .pad = padding_of_walk(walk)};
}

}  // namespace

Twin tanh(const Twin& x) {
  return map_values(fragflow::tanh(x.tensor), x, [](const Number& a) { return 1 - 2 / (exp_of(2 * a) + 1); });
}

Twin sin(const Twin& x) {
  return map_values(fragflow::sin(x.tensor), x,
                    [](const Number& a) { return derived(std::sin(a.value), a, std::cos(a.value)); });
}

Twin sigmoid(const Twin& x) {
  return map_values(fragflow::sigmoid(x.tensor), x, [](const Number& a) { return 1 / (1 + exp_of(0 - a)); });
}

Twin relu(const Twin& x) {
  return map_values(fragflow::relu(x.tensor), x, [](const Number& a) { return std::max(Number{}, a); });
}

Twin add(const Twin& a, const Twin& b) {
  return generate(a.tensor + b.tensor, broadcast_shapes(a.shape, b.shape),
                  [&](const Index& at) { return element(a, at) + element(b, at); });
}

Twin multiply(const Twin& a, const Twin& b) {
  return generate(a.tensor * b.tensor, broadcast_shapes(a.shape, b.shape),
                  [&](const Index& at) { return element(a, at) * element(b, at); });
}

Twin reshape(const Twin& x, const Shape& shape) { return {fragflow::reshape(x.tensor, shape), shape, x.values}; }

Twin transpose(const Twin& x, const std::vector<int>& perm) {
  Shape shape = x.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = x.shape[perm[axis]];
  return generate(fragflow::transpose(x.tensor, perm), shape, [&](const Index& at) {
    Index from = at;
    for (std::size_t axis = 0; axis < at.size(); ++axis) from[perm[axis]] = at[axis];
    return element(x, from);
  });
}

Twin reverse(const Twin& x, int axis) {
  return map_lines(fragflow::reverse(x.tensor, {axis}), x, axis, x.shape[axis],
                   [](const Line& line, int i) { return line.rbegin()[i]; });
}

Twin slice(const Twin& x, int axis, int begin, int size) {
  const Tensor y =
      fragflow::slice(x.tensor, moved_to(Index(x.shape.rank()), axis, begin), moved_to(x.shape.dims(), axis, size));
  return map_lines(y, x, axis, size, [&](const Line& line, int i) { return line[begin + i]; });
}

Twin pad(const Twin& x, int axis, int before, int after) {
  Paddings paddings(x.shape.rank());
  paddings[axis] = {before, after};
  return map_lines(
      fragflow::pad(x.tensor, paddings), x, axis, before + x.shape[axis] + after,
      [&](const Line& line, int i) { return i >= before && i - before < std::ssize(line) ? line[i - before] : 0; });
}

Twin tile(const Twin& x, int axis, int reps) {
  return map_lines(fragflow::tile(x.tensor, moved_to(Index(x.shape.rank(), 1), axis, reps)), x, axis,
                   x.shape[axis] * reps, [](const Line& line, int i) { return line[i % line.size()]; });
}

Twin concat(const Twin& a, const Twin& b, int axis) {
  const int seam = a.shape[axis];
  return generate(fragflow::concat({a.tensor, b.tensor}, axis), with_length(a.shape, axis, seam + b.shape[axis]),
                  [&](const Index& at) {
                    return at[axis] < seam ? element(a, at) : element(b, moved_to(at, axis, at[axis] - seam));
                  });
}

Twin gather(const Twin& x, const std::vector<int>& indices, int axis) {
  const auto count = static_cast<int>(indices.size());
  const Tensor y = fragflow::gather(x.tensor, x.tensor.backend().tensor({count}, indices), {.axis = axis});
  return map_lines(y, x, axis, count, [&](const Line& line, int i) { return line[indices[i]]; });
}

Twin sort(const Twin& x, int axis) {
  return map_lines(fragflow::sort(x.tensor, {.axis = axis}), x, axis, x.shape[axis], [](Line line, int i) {
    std::stable_sort(line.begin(), line.end());
    return line[i];
  });
}

Twin sum(const Twin& x, int axis) {
  return beside(fragflow::sum(x.tensor, axis, true), reduce_groups(x, {axis}, sum_of));
}

Twin mean(const Twin& x, int axis) {
  return beside(fragflow::mean(x.tensor, axis, true), reduce_groups(x, {axis}, mean_of));
}

Twin max(const Twin& x, int axis) {
  return beside(fragflow::max(x.tensor, axis, true), reduce_groups(x, {axis}, max_of));
}

Twin cumsum(const Twin& x, int axis) {
  return map_lines(
      fragflow::cumsum(x.tensor, axis), x, axis, x.shape[axis],
      [so_far = Number{}](const Line& line, int i) mutable { return so_far = i == 0 ? line[0] : so_far + line[i]; });
}

Twin softmax(const Twin& x, int axis) {
  const Twin totals = reduce_groups(x, {axis}, logsumexp_of);
  return generate(fragflow::softmax(x.tensor, axis), x.shape,
                  [&](const Index& at) { return exp_of(element(x, at) - element(totals, at)); });
}

Twin cosine_transform(const Twin& x) {
  const int n = x.shape[-1];
  return map_lines(real(rfft(x.tensor)), x, x.shape.rank() - 1, n / 2 + 1, [&](const Line& line, int k) {
    Number term;
    for (int j = 0; j < n; ++j) term += line[j] * std::cos(2 * std::numbers::pi * j * k / n);
    return term;
  });
}

Twin local_response_normalization(const Twin& x, int radius) {
  const Tensor y = fragflow::local_response_normalization(x.tensor, {.depth_radius = radius});
  return map_lines(y, x, x.shape.rank() - 1, x.shape[-1], [&](const Line& line, int i) {
    Number norm = 1;
    for (int j = std::max(i - radius, 0); j <= std::min(i + radius, x.shape[-1] - 1); ++j) norm += line[j] * line[j];
    return line[i] * power_of(norm, -0.5);
  });
}

Twin batch_norm_training(const Twin& x) {
  Index others(x.shape.rank() - 1);
  std::iota(others.begin(), others.end(), 0);
  return beside(fragflow::batch_norm_training(x.tensor).y, map_groups(x, others, standardize));
}

Twin matmul(const Twin& a, const Twin& b, MatMulOptions options) {
  const auto batch_of = [](const Twin& m) { return Shape{Index(m.shape.begin(), m.shape.end() - 2)}; };
  const Shape sides{a.shape[options.transpose_a ? -1 : -2], b.shape[options.transpose_b ? -2 : -1]};
  Index shape = broadcast_shapes(batch_of(a), batch_of(b)).dims();
  shape.insert(shape.end(), sides.begin(), sides.end());
  return generate(fragflow::matmul(a.tensor, b.tensor, options), shape, [&](const Index& at) {
    Index from = at;
    const auto item = [&](const Twin& m, int row, int column, bool is_transposed) {
      from.end()[-2] = is_transposed ? column : row;
      from.back() = is_transposed ? row : column;
      return element(m, from);
    };
    Number product;
    for (int k = 0; k < a.shape[options.transpose_a ? -2 : -1]; ++k) {
      product += item(a, at.end()[-2], k, options.transpose_a) * item(b, k, at.back(), options.transpose_b);
    }
    return product;
  });
}

Twin resize_bilinear(const Twin& images, int height, int width) {
  const auto interpolate = [](int length) {
    return [length](const Line& line, int i) {
      const double at = static_cast<double>(i * line.size()) / length;
      const auto below = static_cast<std::size_t>(at);
      return line[below] + (line[std::min(below + 1, line.size() - 1)] - line[below]) * (at - std::floor(at));
    };
  };
  return map_lines(fragflow::resize_bilinear(images.tensor, {height, width}),
                   map_lines({}, images, 1, height, interpolate(height)), 2, width, interpolate(width));
}

Twin resize_nearest_neighbor(const Twin& images, int height, int width) {
  const Shape& from = images.shape;
  return generate(fragflow::resize_nearest_neighbor(images.tensor, {height, width}), {from[0], height, width, from[3]},
                  [&](const Index& at) {
                    return element(images, {at[0], at[1] * from[1] / height, at[2] * from[2] / width, at[3]});
                  });
}

Twin conv(const Twin& x, const Twin& filter, const Walk& walk) {
  const Tensor y = x.shape.rank() == 4 ? conv2d(x.tensor, filter.tensor, conv_options<2>(walk))
                                       : conv3d(x.tensor, filter.tensor, conv_options<3>(walk));
  const int in = x.shape[-1];
  const int out = filter.shape[-1];
  return map_windows(y, x, walk, out, [&](const Taps& taps, int m) {
    Number result;
    for (const auto& [tap, cell] : taps) {
      const Number* pixel = &element(x, cell);
      for (int c = 0; c < in; ++c) result += pixel[c] * filter.values[(tap * in + c) * out + m];
    }
    return result;
  });
}

Twin depthwise_conv2d(const Twin& x, const Twin& filter, const Walk& walk) {
  const Tensor y = fragflow::depthwise_conv2d(x.tensor, filter.tensor, conv_options<2>(walk));
  const int multiplier = filter.shape[-1];
  const int out = x.shape[-1] * multiplier;
  return map_windows(y, x, walk, out, [&](const Taps& taps, int m) {
    Number result;
    for (const auto& [tap, cell] : taps) result += in_channel(x, cell, m / multiplier) * filter.values[tap * out + m];
    return result;
  });
}

Twin dilation2d(const Twin& x, const Twin& filter, const Walk& walk) {
  const Tensor y = fragflow::dilation2d(x.tensor, filter.tensor, conv_options<2>(walk));
  return map_windows(y, x, walk, x.shape[-1], [&](const Taps& taps, int c) {
    Line sums;
    for (const auto& [tap, cell] : taps) sums.push_back(in_channel(x, cell, c) + filter.values[tap * x.shape[-1] + c]);
    return *std::max_element(sums.begin(), sums.end());
  });
}

Twin max_pool(const Twin& x, const Walk& walk) {
  const Tensor y = x.shape.rank() == 4 ? fragflow::max_pool(x.tensor, pool_options<2>(walk))
                                       : max_pool3d(x.tensor, pool_options<3>(walk));
  return map_windows(y, x, walk, x.shape[-1], [&](const Taps& taps, int c) {
    const Line window = window_values(x, taps, c);
    return *std::max_element(window.begin(), window.end());
  });
}

Twin avg_pool(const Twin& x, const Walk& walk) {
  const Tensor y = x.shape.rank() == 4 ? fragflow::avg_pool(x.tensor, pool_options<2>(walk))
                                       : avg_pool3d(x.tensor, pool_options<3>(walk));
  return map_windows(y, x, walk, x.shape[-1],
                     [&](const Taps& taps, int c) { return mean_of(window_values(x, taps, c)); });
}

}  // namespace fragflow::twin
