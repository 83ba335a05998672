#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/models/layer_kinds.h"

// Convolutions and pools.

namespace fragflow::test::layer_kinds {
namespace {

Shape followed_by(Index dims, const Index& more) {
  dims.insert(dims.end(), more.begin(), more.end());
  return dims;
}

Index with_channel(Index at, int channel) {
  at.back() = channel;
  return at;
}

int span_of(int size, const Slide& slide) { return (size - 1) * slide.dilation + 1; }

Shape slid_shape(Shape shape, const Index& size, const Slide& slide, int channels) {
  for (int axis = 0; axis < std::ssize(size); ++axis) {
    const int starts = shape[axis + 1] - (slide.padding == "valid" ? span_of(size[axis], slide) - 1 : 0);
    shape[axis + 1] = (starts + slide.stride - 1) / slide.stride;
  }
  return with_channel(shape.dims(), channels);
}

/// Visits each place of the result, with each place of its window that lies within the input.
void for_each_tap(const Shape& input, const Shape& result, const Index& size, const Slide& slide,
                  const std::function<void(const Index& to, const Index& tap, const Index& from)>& visit) {
  for_each_index(result, [&](const Index& to) {
    for_each_index(size, [&](const Index& tap) {
      Index from = to;
      for (int axis = 1; axis <= std::ssize(size); ++axis) {
        const int span = span_of(size[axis - 1], slide);
        const int lacking = std::max((result[axis] - 1) * slide.stride + span - input[axis], 0);
        const int before = slide.padding == "causal" ? span - 1 : slide.padding == "same" ? lacking / 2 : 0;
        from[axis] = to[axis] * slide.stride + tap[axis - 1] * slide.dilation - before;
        if (from[axis] < 0 || from[axis] >= input[axis]) return;
      }
      visit(to, tap, from);
    });
  });
}

/// The rows of the layers with this many spatial axes. All share one input of four channels, and one window.
class WindowRows {
 public:
  explicit WindowRows(int axes)
      : axes_{axes},
        size_{axes == 1   ? Index{3}
              : axes == 2 ? Index{3, 2}
                          : Index{3, 2, 1}},
        x_{scattered(axes == 1   ? Shape{2, 6, 4}
                     : axes == 2 ? Shape{1, 6, 3, 4}
                                 : Shape{1, 6, 3, 2, 4})} {}

  Row convolution(const Slide& slide) const {
    const Array kernel = scattered(followed_by(size_, {4 / slide.groups, 2}), 1);
    const Array y = mapped(convolved(x_, kernel, bias_, slide), [](double v) { return std::max(v, 0.0); });
    return row("Conv{}D", slide, {{"filters", 2}, {"groups", slide.groups}, {"activation", "relu"}}, y,
               {{"kernel", kernel}, {"bias", bias_}});
  }

  Row depthwise(Slide slide, bool is_separable) const {
    const Array kernel = scattered(followed_by(size_, {4, 2}), 1);
    slide.groups = 4;
    const Array y = convolved(x_, array_of(followed_by(size_, {1, 8}), kernel.values), Array{Shape{1}}, slide);
    if (!is_separable) {
      return row("DepthwiseConv{}D", slide, {{"depth_multiplier", 2}, {"use_bias", false}}, y,
                 {{"depthwise_kernel", kernel}});
    }
    const Array mix = scattered(followed_by(Index(axes_, 1), {8, 2}), 2);
    return row("SeparableConv{}D", slide, {{"depth_multiplier", 2}, {"filters", 2}}, convolved(y, mix, bias_),
               {{"depthwise_kernel", kernel}, {"pointwise_kernel", mix}, {"bias", bias_}});
  }

  /// The adjoint of the convolution of an input with the first of these lengths.
  Row transposed(const Slide& slide, Index lengths, LayerSettings settings = {}) const {
    const Array kernel = scattered(followed_by(size_, {2, 4}), 1);
    lengths.resize(axes_);
    lengths.push_back(2);
    Array y{followed_by({x_.shape[0]}, lengths)};
    for_each_index(y.shape, [&](const Index& at) { y[at] = bias_[{at.back()}]; });
    for_each_tap(y.shape, x_.shape, size_, slide, [&](const Index& to, const Index& tap, const Index& from) {
      for (const int f : {0, 1}) y[with_channel(from, f)] += x_[to] * kernel[followed_by(tap, {f, to.back()}).dims()];
    });
    settings.emplace("filters", 2);
    return row("Conv{}DTranspose", slide, settings, y, {{"kernel", kernel}, {"bias", bias_}});
  }

  /// Padding counts in neither a maximum nor a mean. With no `slide`, the layer has its defaults.
  Row pool(const std::string& kind, const Slide* slide) const {
    const Index size = slide != nullptr ? size_ : Index(axes_, 2);
    const Array y = pooled(kind, size, slide != nullptr ? *slide : Slide{.stride = 2});
    Spec layer{fmt::format("{}Pooling{}D", kind, axes_)};
    if (slide != nullptr)
      layer.settings = {{"pool_size", size}, {"strides", slide->stride}, {"padding", slide->padding}};
    return Row{layer, {x_}, {y}}.open(spatial_axes(), spatial_axes());
  }

  Row global_pool(const std::string& kind, bool keeps_axes) const {
    Array y = pooled(kind, Index(x_.shape.begin() + 1, x_.shape.end() - 1), {});
    if (!keeps_axes) y = array_of({x_.shape[0], 4}, y.values);
    return Row{{fmt::format("Global{}Pooling{}D", kind, axes_), {{"keepdims", keeps_axes}}}, {x_}, {y}}.open(
        spatial_axes(), {});
  }

 private:
  Index spatial_axes() const {
    Index axes(axes_);
    std::iota(axes.begin(), axes.end(), 1);
    return axes;
  }

  Array pooled(const std::string& kind, const Index& size, const Slide& slide) const {
    Array y{slid_shape(x_.shape, size, slide, 4)};
    Array count{y.shape};
    for_each_tap(x_.shape, y.shape, size, slide, [&](const Index& to, const Index&, const Index& from) {
      const double seen = ++count[to];
      y[to] = kind == "Max" && seen > 1 ? std::max(y[to], x_[from]) : y[to] + (x_[from] - y[to]) / seen;
    });
    return y;
  }

  Row row(const char* kind, const Slide& slide, LayerSettings settings, const Array& y,
          const WeightValues& weights) const {
    settings.insert({{"kernel_size", size_},
                     {"strides", slide.stride},
                     {"dilation_rate", slide.dilation},
                     {"padding", slide.padding}});
    return Row{{fmt::format(fmt::runtime(kind), axes_), settings}, {x_}, {y}, weights}.open(spatial_axes(),
                                                                                            spatial_axes());
  }

  int axes_;
  Index size_;
  Array x_;
  Array bias_ = array_of({2}, {0.5, -0.25});
};

}  // namespace

Array convolved(const Array& x, const Array& kernel, const Array& bias, const Slide& slide) {
  const Index size(kernel.shape.begin(), kernel.shape.end() - 2);
  const int filters = kernel.shape[-1];
  const int channels = kernel.shape[-2];
  Array y{slid_shape(x.shape, size, slide, filters)};
  for (std::size_t i = 0; i < y.values.size(); ++i) y.values[i] = bias.values[i % bias.values.size()];
  for_each_tap(x.shape, y.shape, size, slide, [&](const Index& to, const Index& tap, const Index& from) {
    const int first = to.back() / (filters / slide.groups) * channels;
    for (int c = 0; c < channels; ++c) {
      y[to] += x[with_channel(from, first + c)] * kernel[followed_by(tap, {c, to.back()}).dims()];
    }
  });
  return y;
}

Rows window_rows() {
  const Slide strided{.stride = 2, .padding = "same"};
  const Slide dilated{.dilation = 2};
  Rows rows;
  for (const int axes : {1, 2, 3}) {
    const WindowRows of{axes};
    Rows either_order{of.convolution(strided), of.transposed(strided, {12, 6, 4})};
    rows.insert(rows.end(),
                {of.convolution(dilated), of.convolution({.groups = 2}), of.transposed({.stride = 2}, {13, 6, 4})});
    if (axes < 3) {
      either_order.insert(either_order.end(), {of.depthwise(strided, false), of.depthwise(strided, true)});
      rows.insert(rows.end(),
                  {of.depthwise(dilated, false), of.depthwise(dilated, true), of.transposed(dilated, {10, 5}),
                   of.transposed({.stride = 2}, {14, 7}, {{"output_padding", 1}})});
    }
    for (const char* kind : {"Max", "Average"}) {
      either_order.insert(either_order.end(), {of.pool(kind, &strided), of.global_pool(kind, false)});
      rows.insert(rows.end(), {of.pool(kind, nullptr), of.global_pool(kind, true)});
    }
    for (const Row& row : either_order) rows.insert(rows.end(), {row, row.channels_first()});
  }

  const WindowRows line{1};
  const Array gapped = array_of({1, 3, 2}, {-2, 1, 0, 0, -4, 7});
  // A convolution ends a mask, and a maximum takes no notice of one.
  const Row unmasking{{"Conv1D", {{"filters", 2}, {"kernel_size", 1}, {"use_bias", false}}},
                      {gapped},
                      {array_of({1, 3, 2}, {1, 0, 0, 0, 17, 20})},
                      {{"kernel", counting({1, 2, 2})}}};
  rows.insert(rows.end(),
              {line.convolution({.dilation = 2, .padding = "causal"}), line.depthwise({.padding = "causal"}, true),
               line.transposed(strided, {11}, {{"output_padding", 0}}), unmasking.keeping({0, 1, 2}),
               Row{{"GlobalMaxPooling1D"}, {gapped}, {array_of({1, 2}, {0, 7})}}.masked(),
               Row{{"GlobalAveragePooling1D"}, {gapped}, {array_of({1, 2}, {-3, 4})}}.masked().open({1}, {})});
  return rows;
}

TEST_CASE("convolutions and pools equal their sums on the host", "[model][layer-kinds]") { check_rows(window_rows()); }

}  // namespace fragflow::test::layer_kinds
