#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/pool.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/ops/window.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/views.h"

// The usual pools are one op. The others gather their taps and reduce them, an axis at a time.

namespace fragflow {
namespace {

OnnxWindow onnx_pool_window(const OnnxNode& node) {
  OnnxWindow window{node};
  window.kernel_shape = node.get<std::vector<int>>("kernel_shape");
  window.ceil_mode = node.get("ceil_mode", false);
  return window;
}

SlidingAxes pool_axes(const OnnxWindow& window, const Tensor& x) {
  return window.slide(spatial_shape("X", x), window.kernel_shape);
}

bool is_usual_pool(const SlidingAxes& axes) {
  return axes.size() <= 3 && std::ranges::all_of(axes, [](const SlidingAxis& axis) { return axis.dilation == 1; });
}

template <int N>
PoolOptions<N> sliding_pool_options(const SlidingAxes& axes) {
  return {extent_of<N>(axes, &SlidingAxis::taps), extent_of<N>(axes, &SlidingAxis::stride), padding_of(axes)};
}

Tensor usual_pool(const Tensor& x, const SlidingAxes& axes, decltype(&max_pool) of_images,
                  decltype(&max_pool3d) of_volumes) {
  return from_image(axes.size() == 3 ? of_volumes(to_image(x), sliding_pool_options<3>(axes))
                                     : of_images(to_image(x), sliding_pool_options<2>(axes)),
                    x.rank());
}

Tensor window_sums(Tensor x, const SlidingAxes& axes) {
  for (int i = 0; i < std::ssize(axes); ++i) x = sum(window_taps(x, i + 2, axes[i]), i + 2);
  return x;
}

/// The greatest values, and if `places` gives each cell a number, the least number among the cells that hold them.
Tensors maxima_by_taps(Tensor x, Tensor places, const SlidingAxes& axes) {
  constexpr int kNowhere = std::numeric_limits<int>::max();
  for (int i = 0; i < std::ssize(axes); ++i) {
    const int axis = i + 2;
    const Tensor taps = window_taps(x, axis, axes[i], -std::numeric_limits<double>::infinity());
    x = max(taps, axis);
    if (!places.defined()) continue;
    const Tensor wins = logical_or(taps == expand_dims(x, axis), is_nan(taps));
    places = min(where(wins, window_taps(places, axis, axes[i], kNowhere), kNowhere), axis);
  }
  return {x, places};
}

Tensor row_major_places(const Backend& backend, const Shape& shape) {
  return reshape(backend.arange(0, static_cast<double>(shape.elements()), 1, DType::int32), shape);
}

/// Turns row-major places into those of a tensor with its spatial axes reversed.
Tensor column_major_places(const Tensor& places, const Tensor& x) {
  std::vector<int> lengths = x.shape().dims();
  std::vector<int> axes = axes_from(0, x);
  std::reverse(lengths.begin() + 2, lengths.end());
  std::reverse(axes.begin() + 2, axes.end());
  return gather(reshape(transpose(row_major_places(x.backend(), lengths), axes), {-1}), places);
}

OnnxOp make_max_pool(const OnnxNode& node) {
  return [window = onnx_pool_window(node), by_columns = node.get("storage_order", false),
          gives_places = node.wants(1)](const OpInputs& in) {
    const SlidingAxes axes = pool_axes(window, in[0]);
    // Its integers have 8 bits.
    const bool is_float = in[0].dtype() == DType::float32;
    const Tensor x = is_float ? in[0] : cast(in[0], DType::float32);
    Tensors results(2);
    if (gives_places || !is_usual_pool(axes)) {
      results = maxima_by_taps(x, gives_places ? row_major_places(in.backend, x.shape()) : Tensor{}, axes);
    }
    if (is_usual_pool(axes)) results[0] = usual_pool(x, axes, max_pool, max_pool3d);
    if (!is_float) results[0] = cast(results[0], in[0].dtype());
    if (gives_places && by_columns) results[1] = column_major_places(results[1], x);
    return results;
  };
}

OnnxOp make_average_pool(const OnnxNode& node) {
  return [window = onnx_pool_window(node), counts_padding = node.get("count_include_pad", false)](const OpInputs& in) {
    Tensor x = in[0];
    SlidingAxes axes = pool_axes(window, x);
    // Padding that counts becomes cells. What `ceil_mode` adds never counts.
    Paddings zeros(x.rank());
    for (int i = 0; counts_padding && i < std::ssize(axes); ++i) {
      zeros[i + 2] = {std::exchange(axes[i].before, 0), std::exchange(axes[i].after, 0)};
    }
    if (zeros != Paddings(x.rank())) x = pad(x, zeros);
    for (int i = 0; i < std::ssize(axes); ++i) axes[i].cells = x.shape()[i + 2];
    if (is_usual_pool(axes)) return usual_pool(x, axes, avg_pool, avg_pool3d);
    return window_sums(x, axes) / window_sums(in.backend.ones(with_rank(spatial_shape("X", x), x.rank())), axes);
  };
}

double pool_power(const OnnxNode& node) {
  const double power = node.opset < 2 ? double{node.get("p", 2.0F)} : node.get("p", 2);
  if (!(power > 0)) throw invalid_argument("p is {}, expected more than 0", power);
  return power;
}

Tensor max_unpool(const OpInputs& in, const OnnxWindow& window) {
  const Tensor& x = in[0];
  expect_shape("I", in[1], x.shape());
  SlidingAxes axes = window.axes_for(window.kernel_shape);
  expect_one_per_axis("kernel_shape", axes.size(), spatial_shape("X", x).rank());
  Shape shape = x.shape();
  for (int i = 0; i < std::ssize(axes); ++i) {
    axes[i].windows = shape[i + 2];
    shape[i + 2] = checked_length("the output's length", axes[i].reach() - axes[i].before - axes[i].after);
  }
  if (in.has(2)) shape = in.ints(2, x.rank());
  check_shape("the output's shape", shape);
  const int count = span_of(x.shape(), 0, x.rank());
  const Tensor zeros = in.backend.zeros({span_of(shape, 0, shape.rank())});
  return reshape(tensor_scatter_update(zeros, reshape(in[1], {count, 1}), reshape(x, {count})), shape);
}

}  // namespace

void add_pool_ops(OnnxTable& table) {
  table.add_with_attrs("MaxPool", 1, make_max_pool).typed_by([](const OnnxNode& node) {
    return std::vector{node.type(0), OnnxType::int64};
  });
  table.add_with_attrs("AveragePool", 1, make_average_pool);
  table.add_with_attrs("LpPool", 1, [](const OnnxNode& node) -> OnnxOp {
    return [window = onnx_pool_window(node), power = pool_power(node)](const OpInputs& in) {
      return pow(window_sums(pow(abs(widen(in[0])), power), pool_axes(window, in[0])), 1 / power);
    };
  });
  table.add_with_attrs("MaxUnpool", {2, 3}, [](const OnnxNode& node) -> OnnxOp {
    return [window = onnx_pool_window(node)](const OpInputs& in) { return max_unpool(in, window); };
  });

  table.add("GlobalAveragePool", 1, [](const OpInputs& in) { return mean(in[0], axes_from(2, in[0]), true); });
  table.add("GlobalMaxPool", 1, [](const OpInputs& in) { return max(in[0], axes_from(2, in[0]), true); });
  table.add_with_attrs("GlobalLpPool", 1, [](const OnnxNode& node) -> OnnxOp {
    return [power = pool_power(node)](const OpInputs& in) {
      return pow(sum(pow(abs(widen(in[0])), power), axes_from(2, in[0]), true), 1 / power);
    };
  });
}

}  // namespace fragflow
