#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/matmul.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/interpolation.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/ops/window.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/suppression.h"
#include "runtime/ops/views.h"
#include "runtime/ops/windows.h"

// Ops that read images at given points or in given boxes.

namespace fragflow {
namespace {

class GridSampler {
 public:
  explicit GridSampler(const OnnxNode& node)
      : mode_{node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})},
        padding_{node.choice("padding_mode", {"zeros", "border", "reflection"})},
        aligns_corners_{node.get("align_corners", false)} {}

  Tensor operator()(const OpInputs& in) const {
    const Shape size = spatial_shape("X", in[0]);
    const int batch = in[0].shape()[0];
    expect_rank("grid", in[1].shape(), in[0].rank());
    const Shape points = axes_of(in[1].shape(), 1, size.rank() + 1);
    expect_shape("grid", in[1], join_shapes({{batch}, points, {size.rank()}}));
    // A point lists its innermost axis first.
    const Tensors coordinates =
        unstack(reshape(widen(in[1]), {batch, span_of(points, 0, size.rank()), size.rank()}), 2);
    std::vector<AxisTaps> taps;
    for (int i = 0; i < size.rank(); ++i) taps.push_back(axis_taps(coordinates[size.rank() - 1 - i], size[i]));
    const bool is_float = in[0].dtype() == DType::float32;
    const Tensor x = to_channels_last(is_float ? in[0] : cast(in[0], DType::float32), DataFormat::channels_first);
    const Tensor y = reshape(sum(weighted_taps(x, taps), 1), join_shapes({{batch}, points, {x.shape()[-1]}}));
    return from_channels_last(is_float ? y : cast(y, in[0].dtype()), DataFormat::channels_first);
  }

 private:
  /// The coordinates go from -1 to 1 along the axis.
  AxisTaps axis_taps(const Tensor& coordinates, int size) const {
    Tensor at = aligns_corners_ ? (coordinates + 1) / 2 * (size - 1) : ((coordinates + 1) * size - 1) / 2;
    // Further out nothing changes, and a position could not become a cell.
    if (padding_ != "reflection") at = clip(at, -3, size + 2.0);
    AxisTaps taps = mode_ == "nearest"          ? nearest_taps(at)
                    : mode_.ends_with("linear") ? linear_taps(at)
                                                : cubic_taps(at);
    if (padding_ == "border") taps.cells = maximum(minimum(taps.cells, size - 1), 0);
    if (padding_ == "reflection") {
      const double period = std::max(2.0 * (aligns_corners_ ? size - 1 : size), 1.0);
      const Tensor phase = mod(taps.cells, period);
      taps.cells = minimum(phase, (aligns_corners_ ? period : period - 1) - phase);
    }
    return taps;
  }

  std::string_view mode_;
  std::string_view padding_;
  bool aligns_corners_;
};

Tensor affine_grid(const OpInputs& in, bool aligns_corners) {
  const Shape image = in.ints(1);
  if (image.rank() != 4 && image.rank() != 5) throw invalid_argument("size is {}, expected 4 or 5 lengths", image);
  check_shape("size", image);
  const Shape size = axes_of(image, 2);
  const int rank = size.rank();
  expect_shape("theta", in[0], {image[0], rank, rank + 1});
  Tensors columns;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const Tensor cells = widen(in.backend.arange(0, size[axis]));
    const Tensor at = aligns_corners ? cells * 2 / std::max(size[axis] - 1, 1) - 1 : (cells * 2 + 1) / size[axis] - 1;
    columns.push_back(broadcast_to(ending_at_axis(at, axis, rank), size));
  }
  columns.push_back(in.backend.ones(size));
  const Tensor points = reshape(stack(columns, -1), {span_of(size, 0, rank), rank + 1});
  return reshape(matmul(points, in[0], {.transpose_b = true}), join_shapes({{image[0]}, size, {rank}}));
}

/// Divides each box into bins, and reduces a grid of samples in each bin.
class RoiAligner {
 public:
  explicit RoiAligner(const OnnxNode& node)
      : bins_{node.get("output_height", 1), node.get("output_width", 1)},
        samples_{node.get("sampling_ratio", 0)},
        scale_{node.get("spatial_scale", 1.0F)},
        takes_max_{node.choice("mode", {"avg", "max"}) == "max"},
        shifts_{node.opset >= 16 &&
                node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel"} {
    expect_at_least("output_height", bins_[0], 1);
    expect_at_least("output_width", bins_[1], 1);
    expect_at_least("sampling_ratio", samples_, 0);
  }

  Tensor operator()(const OpInputs& in) const {
    expect_rank("X", in[0].shape(), 4);
    expect_rank("batch_indices", in[2].shape(), 1);
    const int count = in[2].shape()[0];
    const int channels = in[0].shape()[1];
    expect_shape("rois", in[1], {count, 4});
    if (count == 0) return in.backend.zeros({0, channels, bins_[0], bins_[1]});
    const Extent2 grid{most_samples(in[1], 0), most_samples(in[1], 1)};
    // The boxes go in parts, which bounds the memory that their taps take.
    constexpr int kTapsPerPart = 1 << 24;
    const int taps = span_of({4, bins_[0], grid[0], bins_[1], grid[1], std::max(channels, 1)}, 0, 6);
    const int step = std::clamp(kTapsPerPart / taps, 1, count);
    const Tensor images = expand_dims(to_channels_last(in[0], DataFormat::channels_first));
    Tensors parts;
    for (int first = 0; first < count; first += step) {
      const int length = std::min(step, count - first);
      parts.push_back(pool(images, slice_axis(in[1], 0, first, length), slice_axis(in[2], 0, first, length), grid));
    }
    return from_channels_last(concat(parts), DataFormat::channels_first);
  }

 private:
  /// The samples of one axis, `[boxes, bins, grid]`, and how many of the grid each box uses.
  struct Samples {
    Tensor positions;
    Tensor is_used;
    Tensor count;
  };

  /// Without a sampling ratio, a bin has a sample for each of its cells, and the boxes are read back to bound that.
  int most_samples(const Tensor& boxes, int axis) const {
    if (samples_ > 0) return samples_;
    const std::vector<float>& corners = host_values(boxes).floats;
    float longest = 1;
    for (std::size_t i = 1 - axis; i < corners.size(); i += 4)
      longest = std::max(longest, (corners[i + 2] - corners[i]) * scale_);
    // The margin is for the shaders' rounding.
    const double samples = std::ceil(1.001 * longest / bins_[axis]);
    return checked_length("the samples of a bin", static_cast<std::int64_t>(std::min(samples, 1e10)));
  }

  Samples samples_along(const Tensors& corners, int axis, int grid) const {
    const Backend backend = corners[0].backend();
    const Tensor& start = corners[1 - axis];
    const Tensor length = shifts_ ? corners[3 - axis] - start : maximum(corners[3 - axis] - start, 1);
    const Tensor bin = length / bins_[axis];
    // A shader's quotient may be a little over a whole number that it should equal.
    const Tensor whole = round(bin);
    const Tensor count = samples_ > 0 ? backend.full(bin.shape(), samples_)
                                      : clip(where(whole * bins_[axis] < length, whole + 1, whole), 0, grid);
    const Tensor steps = backend.arange(0, grid);
    const Tensor within = (steps + 0.5) * bin / maximum(count, 1);
    return {start + expand_dims(backend.arange(0, bins_[axis]), 1) * bin + within, steps < count, count};
  }

  Tensor pool(const Tensor& images, const Tensor& boxes, const Tensor& owners, const Extent2& grid) const {
    const int count = boxes.shape()[0];
    const Tensors corners = unstack(reshape(widen(boxes) * scale_ - (shifts_ ? 0.5 : 0), {count, 1, 1, 4}), 3);
    const Shape points{count, bins_[0], grid[0], bins_[1], grid[1]};
    const auto as_points = [&](const Tensor& x) { return reshape(broadcast_to(x, points), {1, -1}); };
    const Tensor image = expand_dims(as_points(ending_at_axis(owners, 0, 5)), 1);
    std::vector<AxisTaps> taps{{image, images.backend().ones(image.shape())}};
    Tensors used;
    Tensors counts;
    for (const int axis : {0, 1}) {
      const Samples along = samples_along(corners, axis, grid[axis]);
      const auto placed = [&](const Tensor& x) {
        return axis == 0 ? ending_at_axis(x, 2, 5) : reshape(x, {count, 1, 1, x.shape()[1], x.shape()[2]});
      };
      // A sample within one cell of the image reads its edge, and one further out is 0.
      const int size = images.shape()[2 + axis];
      const Tensor is_read = logical_and(along.is_used, logical_and(along.positions >= -1, along.positions <= size));
      taps.push_back(
          linear_taps(as_points(placed(where(is_read, clip(along.positions, 0, std::max(size - 1, 0)), -2)))));
      used.push_back(placed(along.is_used));
      counts.push_back(along.count);
    }
    const Tensor terms = weighted_taps(images, taps);
    const Shape shape = join_shapes({points, {images.shape()[-1]}});
    const Tensor total = expand_dims(counts[0] * counts[1], -1);
    if (!takes_max_) return sum(reshape(sum(terms, 1), shape), {2, 4}) / maximum(total, 1);
    // ONNX takes the greatest of a sample's weighted taps, and not their sum.
    const Tensor is_used = expand_dims(logical_and(used[0], used[1]), -1);
    const Tensor greatest = where(is_used, reshape(max(terms, 1), shape), -std::numeric_limits<float>::infinity());
    return where(total > 0, max(greatest, {2, 4}), 0);
  }

  Extent2 bins_;
  int samples_;
  float scale_;
  bool takes_max_;
  bool shifts_;
};

/// Gives a row of image, class and box for each kept box.
Tensor select_boxes(const OpInputs& in, bool has_centres) {
  expect_rank("scores", in[1].shape(), 3);
  const Shape& shape = in[1].shape();
  expect_shape("boxes", in[0], {shape[0], shape[2], 4});
  expect_dtype("boxes", in[0], kFloat);
  expect_dtype("scores", in[1], kFloat);
  NonMaxSuppressionOptions options{in.has(2) ? std::max(in.integer(2), 0) : 0,
                                   in.has(3) ? static_cast<float>(in.number(3)) : 0};
  if (in.has(4)) options.score_threshold = static_cast<float>(in.number(4));
  Tensor boxes = in[0];
  if (has_centres) {
    const Tensors halves = split(widen(boxes), 2, 2);
    boxes = concat({halves[0] - halves[1] / 2, halves[0] + halves[1] / 2}, 2);
  }
  const std::span corners{host_values(boxes).floats};
  const std::span scores{host_values(in[1]).floats};
  const std::size_t count = shape[2];
  HostTensor rows{.dtype = DType::int32, .shape = {0, 3}};
  for (int list = 0; count > 0 && list < span_of(shape, 0, 2); ++list) {
    const int image = list / shape[1];
    for (const int box :
         best_boxes(corners.subspan(4 * count * image, 4 * count), scores.subspan(count * list, count), options)) {
      rows.ints.insert(rows.ints.end(), {image, list % shape[1], box});
      ++rows.shape[0];
    }
  }
  return in.constant(std::move(rows));
}

}  // namespace

void add_image_ops(OnnxTable& table) {
  table.add_with_attrs("GridSample", 2, [](const OnnxNode& node) -> OnnxOp { return GridSampler{node}; });
  table.add_with_attrs("AffineGrid", 2, [](const OnnxNode& node) -> OnnxOp {
    return [aligns = node.get("align_corners", false)](const OpInputs& in) { return affine_grid(in, aligns); };
  });
  table.add_with_attrs("RoiAlign", 3, [](const OnnxNode& node) -> OnnxOp { return RoiAligner{node}; });
  const auto make_suppression = [](const OnnxNode& node) -> OnnxOp {
    return [centred = node.get("center_point_box", false)](const OpInputs& in) { return select_boxes(in, centred); };
  };
  table.add_with_attrs("NonMaxSuppression", {2, 5}, make_suppression).gives({OnnxType::int64});
}

}  // namespace fragflow
