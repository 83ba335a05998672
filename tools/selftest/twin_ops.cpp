#include "tools/selftest/twin_ops.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "base/shapes.h"
#include "fragflow/fragflow.h"

namespace fragflow::twin {
namespace {

using Index = std::vector<int>;
using Line = std::vector<Number>;

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index at(shape.rank());
  for (std::int64_t left = shape.elements(); left > 0; --left) {
    visit(at);
    for (int axis = shape.rank() - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
  }
}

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
  for_each_index(shape, [&](const Index& at) { result.values.push_back(value(at)); });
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
  for_each_index({span_of(x.shape, 0, axis), inner}, [&](const Index& at) {
    for (int i = 0; i < x.shape[axis]; ++i) line[i] = x.values[(at[0] * x.shape[axis] + i) * inner + at[1]];
    for (int i = 0; i < length; ++i) result.values[(at[0] * length + i) * inner + at[1]] = value(line, i);
  });
  return result;
}

Number total(std::span<const Number> line) { return std::accumulate(line.begin(), line.end(), Number{}); }

Number average(const Line& line) { return total(line) / static_cast<double>(line.size()); }

/// Gives each output the `(tap, cell)` pairs of its window that lie inside the input; a cell is an index of `x`.
using Taps = std::vector<std::pair<int, Index>>;
Twin map_windows(const Tensor& tensor, const Twin& x, const Walk& walk, int channels,
                 const std::function<Number(const Taps& taps, int channel)>& value) {
  const int axes = x.shape.rank() - 2;
  Twin result{tensor, with_length(x.shape, -1, channels), {}};
  for (int a = 1; a <= axes; ++a) result.shape[a] = ceil_div(x.shape[a], walk.stride);
  for_each_index(with_length(result.shape, -1, 1), [&](const Index& out) {
    Taps taps;
    int tap = 0;
    for_each_index(Index(axes, walk.size), [&](const Index& offset) {
      Index cell = out;
      bool inside = true;
      for (int a = 1; a <= axes; ++a) {
        const int reach = (result.shape[a] - 1) * walk.stride + (walk.size - 1) * walk.dilation + 1;
        cell[a] = out[a] * walk.stride + offset[a - 1] * walk.dilation - std::max(reach - x.shape[a], 0) / 2;
        inside &= cell[a] >= 0 && cell[a] < x.shape[a];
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
ConvOptions<N> conv_options(const Walk& walk) {
  return {.strides = walk.stride, .pad = Padding::same(), .dilations = walk.dilation};
}

template <int N>
PoolOptions<N> pool_options(const Walk& walk) {
  return {.filter_size = walk.size, .strides = walk.stride, .pad = Padding::same()};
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
  return map_lines(fragflow::sum(x.tensor, axis, true), x, axis, 1, [](const Line& line, int) { return total(line); });
}

Twin mean(const Twin& x, int axis) {
  return map_lines(fragflow::mean(x.tensor, axis, true), x, axis, 1,
                   [](const Line& line, int) { return average(line); });
}

Twin max(const Twin& x, int axis) {
  return map_lines(fragflow::max(x.tensor, axis, true), x, axis, 1, [](Line ties, int) {
    const Number greatest = *std::max_element(ties.begin(), ties.end());
    std::erase_if(ties, [&](const Number& a) { return a < greatest; });
    return average(ties);
  });
}

Twin cumsum(const Twin& x, int axis) {
  return map_lines(
      fragflow::cumsum(x.tensor, axis), x, axis, x.shape[axis],
      [so_far = Number{}](const Line& line, int i) mutable { return so_far = i == 0 ? line[0] : so_far + line[i]; });
}

Twin softmax(const Twin& x, int axis) {
  const Twin powers = map_values({}, x, exp_of);
  const Twin totals = map_lines({}, powers, axis, 1, [](const Line& line, int) { return total(line); });
  return generate(fragflow::softmax(x.tensor, axis), x.shape,
                  [&](const Index& at) { return element(powers, at) / element(totals, at); });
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
  const Twin rows{{}, {span_of(x.shape, 0, x.shape.rank() - 1), x.shape[-1]}, x.values};
  const Twin means = map_lines({}, rows, 0, 1, [](const Line& line, int) { return average(line); });
  const Twin scales = map_lines({}, rows, 0, 1, [](const Line& line, int) {
    const Number center = average(line);
    Line squares;
    for (const Number& a : line) squares.push_back((a - center) * (a - center));
    return power_of(average(squares) + BatchNormOptions{}.epsilon, -0.5);
  });
  return generate(fragflow::batch_norm_training(x.tensor).y, x.shape, [&](const Index& at) {
    return (element(x, at) - means.values[at.back()]) * scales.values[at.back()];
  });
}

Twin matmul(const Twin& a, const Twin& b) {
  const int columns = b.shape[1];
  return map_lines(fragflow::matmul(a.tensor, b.tensor), a, a.shape.rank() - 1, columns, [&](const Line& row, int i) {
    Number product;
    for (std::size_t k = 0; k < row.size(); ++k) product += row[k] * b.values[k * columns + i];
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
                     [&](const Taps& taps, int c) { return average(window_values(x, taps, c)); });
}

}  // namespace fragflow::twin
