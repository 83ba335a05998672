#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/indexing.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "programs/resize.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/interpolation.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/ops/window.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/views.h"
#include "runtime/ops/windows.h"

// Where each output cell lies in the source follows from the shapes, and is worked out on the host. Images whose cells
// lie where one of our own resizes puts them take that op. Anything else gathers its taps, an axis at a time.

namespace fragflow {
namespace {

struct ScaledAxis {
  int size = 0;
  int length = 0;
  float scale = 1;
  /// The region of interest, as fractions of the source.
  float start = 0;
  float end = 1;

  bool changes() const { return length != size || scale != 1 || start != 0 || end != 1; }
};

class OnnxResize {
 public:
  explicit OnnxResize(const OnnxNode& node)
      : mode_{node.choice("mode", {"nearest", "linear", "bilinear", "cubic"})}, type_{node.type(0)} {
    if (node.op == "Upsample" && node.opset < 9) scales_ = node.get<std::vector<float>>("scales");
    if (node.op == "Upsample" || node.opset < 11) return;
    scales_input_ = 2;
    mapping_ = node.choice("coordinate_transformation_mode",
                           {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                            "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ = node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    aspect_ = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    axes_ = node.find<std::vector<int>>("axes");
    cubic_slope_ = node.get("cubic_coeff_a", -0.75F);
    outside_value_ = node.get("extrapolation_value", 0.0F);
    excludes_outside_ = node.get("exclude_outside", false);
    antialiases_ = node.get("antialias", false);
  }

  Tensor operator()(const OpInputs& in) const {
    std::vector<ScaledAxis> axes = scaled_axes(in);
    if (std::ranges::none_of(axes, &ScaledAxis::changes)) return in[0];
    const bool moves_channels = axes.size() > 2 && !axes[1].changes();
    const DataFormat format = moves_channels ? DataFormat::channels_first : DataFormat::channels_last;
    if (moves_channels) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
    Tensor y = resize(to_channels_last(in[0], format), axes);
    if (y.dtype() != in[0].dtype()) y = cast(within_type(round(y)), in[0].dtype());
    return from_channels_last(y, format);
  }

 private:
  bool is_nearest() const { return mode_ == "nearest"; }
  bool crops() const { return mapping_ == "tf_crop_and_resize"; }

  /// A cubic overshoots.
  Tensor within_type(const Tensor& y) const {
    const double range = std::exp2(bits_of(type_));
    return is_signed(type_) ? clip(y, -range / 2, range / 2 - 1) : clip(y, 0, range - 1);
  }

  std::vector<ScaledAxis> scaled_axes(const OpInputs& in) const {
    const Tensor& x = in[0];
    std::vector<ScaledAxis> all;
    for (const int size : x.shape()) all.push_back({size, size});
    std::vector<ScaledAxis*> named;
    for (const int axis : axes_.value_or(axes_from(0, x)))
      named.push_back(&all[normalize_axis("axes", axis, x.rank())]);
    const auto count = static_cast<int>(named.size());

    // An empty tensor stands for an absent input.
    const auto is_given = [&](int input) { return in.has(input) && in[input].elements() > 0; };
    if (is_given(3) == (is_given(scales_input_) || !scales_.empty())) {
      throw invalid_argument("{} of scales and sizes are given, expected one", is_given(3) ? "both" : "none");
    }
    if (is_given(3)) {
      fit_sizes(named, in.ints(3, count));
    } else {
      fit_scales(named,
                 scales_.empty() ? in.numbers(scales_input_) : std::vector<double>{scales_.begin(), scales_.end()});
    }
    if (crops() && is_given(1)) {
      expect_shape("roi", in[1], {2 * count});
      const std::vector<double> region = in.numbers(1);
      for (int i = 0; i < count; ++i) {
        named[i]->start = static_cast<float>(region[i]);
        named[i]->end = static_cast<float>(region[count + i]);
      }
    }
    return all;
  }

  static int scaled_length(float length) {
    constexpr float kPastAnyLength = 1e10F;
    return checked_length("the output's length", static_cast<std::int64_t>(std::min(kPastAnyLength, length)));
  }

  static void fit_scales(const std::vector<ScaledAxis*>& axes, const std::vector<double>& scales) {
    expect_one_per_axis("scales", scales.size(), static_cast<int>(axes.size()));
    for (std::size_t i = 0; i < axes.size(); ++i) {
      if (!(scales[i] > 0)) throw invalid_argument("scales holds {}, expected more than 0", scales[i]);
      axes[i]->scale = static_cast<float>(scales[i]);
      if (scales[i] != 1) axes[i]->length = scaled_length(static_cast<float>(axes[i]->size) * axes[i]->scale);
    }
  }

  void fit_sizes(const std::vector<ScaledAxis*>& axes, const std::vector<int>& sizes) const {
    std::vector<float> scales;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      ScaledAxis& axis = *axes[i];
      expect_at_least("sizes", sizes[i], 0);
      if (axis.size == 0 && sizes[i] > 0)
        throw invalid_argument("sizes holds {} for an empty axis, expected 0", sizes[i]);
      axis.length = sizes[i];
      if (axis.size > 0) axis.scale = static_cast<float>(axis.length) / static_cast<float>(axis.size);
      scales.push_back(axis.scale);
    }
    if (aspect_ == "stretch") return;
    const float common = aspect_ == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
    for (ScaledAxis* axis : axes) {
      axis->scale = common;
      axis->length = scaled_length(std::round(common * static_cast<float>(axis->size)));
    }
  }

  /// In float32, as in ONNX Runtime, since the nearest cell can depend on the rounding.
  float source_position(const ScaledAxis& axis, int index) const {
    const auto at = static_cast<float>(index);
    const auto size = static_cast<float>(axis.size);
    const auto length = static_cast<float>(axis.length);
    if (!axis.changes()) return at;
    if (mapping_ == "asymmetric") return at / axis.scale;
    if (mapping_ == "tf_half_pixel_for_nn") return (at + 0.5F) / axis.scale;
    if (crops() && axis.length == 1) return 0.5F * (axis.start + axis.end) * (size - 1);
    if (crops()) return axis.start * (size - 1) + at * (axis.end - axis.start) * (size - 1) / (length - 1);
    if (axis.length == 1 && (mapping_ == "align_corners" || mapping_ == "pytorch_half_pixel")) return 0;
    if (mapping_ == "align_corners") return at * (size - 1) / (length - 1);
    const float margin = mapping_ == "half_pixel_symmetric" ? size / 2 * (1 - length / (axis.scale * size)) : 0;
    return margin + (at + 0.5F) / axis.scale - 0.5F;
  }

  int nearest_cell(const ScaledAxis& axis, int index) const {
    const double at = source_position(axis, index);
    const bool rounds_up = rounding_ == "ceil" || (rounding_.empty() && axis.scale < 1);
    const double cell = rounding_ == "round_prefer_floor"  ? std::ceil(at - 0.5)
                        : rounding_ == "round_prefer_ceil" ? std::floor(at + 0.5)
                        : rounds_up                        ? std::ceil(at)
                                                           : std::floor(at);
    return static_cast<int>(std::max(0.0, std::min(cell, axis.size - 1.0)));
  }

  /// Whether our resize with these options reads the same cells, by the same weights but for rounding.
  bool is_like(const ScaledAxis& axis, const ResizeOptions& options) const {
    const ResizedAxis ours{axis.size, axis.length, options.align_corners, options.half_pixel_centers};
    const auto last = static_cast<float>(axis.size - 1);
    const auto agrees = [&](int i) {
      const float at = (static_cast<float>(i) + ours.centre) * ours.scale;
      if (is_nearest()) {
        return static_cast<int>(std::min(ours.aligned ? std::round(at) : at, last)) == nearest_cell(axis, i);
      }
      const float wanted = std::clamp(source_position(axis, i), 0.0F, last);
      return std::abs(std::clamp(at - ours.centre, 0.0F, last) - wanted) <= 4e-7F * (wanted + 1);
    };
    for (int i = 0; i < axis.length; ++i) {
      if (!agrees(i)) return false;
    }
    return is_nearest() || !antialiases_ || axis.scale >= 1;
  }

  std::optional<ResizeOptions> image_options(const std::vector<ScaledAxis>& axes) const {
    if (axes.size() != 4 || axes[0].changes() || axes[3].changes() || mode_ == "cubic" || crops()) return {};
    for (const ResizeOptions options : {ResizeOptions{}, {.half_pixel_centers = true}, {.align_corners = true}}) {
      if (is_like(axes[1], options) && is_like(axes[2], options)) return options;
    }
    return {};
  }

  Tensor resize(Tensor x, const std::vector<ScaledAxis>& axes) const {
    Shape shape = x.shape();
    for (int i = 0; i < x.rank(); ++i) {
      if (axes[i].changes()) shape[i] = expect_host_entries("the positions", axes[i].length);
    }
    check_shape("the output's shape", shape);
    if (shape.elements() == 0) return x.backend().zeros(shape, x.dtype());
    if (const std::optional<ResizeOptions> options = image_options(axes)) {
      return (is_nearest() ? resize_nearest_neighbor : resize_bilinear)(x, {shape[1], shape[2]}, *options);
    }
    for (int i = 0; i < x.rank(); ++i) {
      if (axes[i].changes()) x = resize_axis(x, i, axes[i]);
    }
    return x;
  }

  Tensor resize_axis(const Tensor& x, int index, const ScaledAxis& axis) const {
    HostTensor table{.shape = {axis.length}};
    std::vector<int> cells;
    for (int i = 0; i < axis.length; ++i) {
      table.floats.push_back(source_position(axis, i));
      if (is_nearest()) cells.push_back(nearest_cell(axis, i));
    }
    const Tensor positions = widen(host_tensor(std::move(table), x));
    Tensor y = is_nearest() ? gather(x, host_tensor(HostTensor::list(std::move(cells)), x), {.axis = index})
                            : filter_axis(cast(x, DType::float32), index, axis, positions);
    if (!crops()) return y;
    const Tensor is_inside = logical_and(positions >= 0, positions <= axis.size - 1);
    return where(ending_at_axis(is_inside, index, x.rank()), y, outside_value_);
  }

  Tensor filter_axis(const Tensor& x, int index, const ScaledAxis& axis, const Tensor& positions) const {
    // Antialiasing widens the filter as the axis shrinks.
    const float narrowing = antialiases_ ? std::min(axis.scale, 1.0F) : 1;
    const int radius = scaled_length(std::ceil((mode_ == "cubic" ? 2.0F : 1.0F) / narrowing));
    const Tensor cells = floor(positions) + expand_dims(x.backend().arange(1 - radius, radius + 1.0), 1);
    const Tensor distances = abs(cells - positions) * narrowing;
    Tensor weights = mode_ == "cubic" ? cubic_weight(distances, cubic_slope_) : relu(1 - distances);
    const Tensor nearest = clip(cells, 0, axis.size - 1);
    if (excludes_outside_) weights = where(cells == nearest, weights, 0);
    weights = divide_no_nan(weights, sum(weights, 0));
    const Tensor taps = gather(x, cast(nearest, DType::int32), {.axis = index});
    return sum(taps * ending_at_axis(weights, index, x.rank()), index);
  }

  std::string_view mode_;
  OnnxType type_;
  // These defaults are what `Upsample` does, and `Resize` before opset 11.
  std::vector<float> scales_;
  int scales_input_ = 1;
  std::string_view mapping_ = "asymmetric";
  /// If empty, down where the axis grows and up where it shrinks.
  std::string_view rounding_;
  std::string_view aspect_ = "stretch";
  std::optional<std::vector<int>> axes_;
  float cubic_slope_ = -0.75F;
  float outside_value_ = 0;
  bool excludes_outside_ = false;
  bool antialiases_ = false;
};

}  // namespace

void add_resize_ops(OnnxTable& table) {
  const auto make = [](const OnnxNode& node) -> OnnxOp { return OnnxResize{node}; };
  table.add_with_attrs("Resize", {1, 4}, make);
  table.add_with_attrs("Upsample", {1, 2}, make);
}

}  // namespace fragflow
