#include <algorithm>
#include <cmath>
#include <functional>

#include "fragflow/indexing.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/common/rearranging.h"
#include "runtime/formats/onnx/ops/ngrams.h"
#include "runtime/formats/onnx/ops/operands.h"
#include "runtime/ops/gather.h"
#include "runtime/ops/moving.h"

// Gathers, scatters, sorting, and ops that pick elements by their values.

namespace fragflow {
namespace {

/// Indices of which none counts from the end. Several bounds go with the coordinates on the last axis. An index out
/// of range is an error on the host. On the GPU it stays out of range.
Tensor from_the_front(const OpInputs& in, const Tensor& indices, const Shape& bounds) {
  expect_dtype("indices", indices, kInt);
  if (bounds.rank() == 0) return indices;
  if (!is_on_host(indices)) {
    const Operand lengths = bounds.rank() == 1 ? Operand{bounds[0]} : in.constant(HostTensor::list(bounds.dims()));
    return where(indices < 0, indices + lengths, indices);
  }
  HostTensor values = host_values(indices);
  for (std::size_t i = 0; i < values.ints.size(); ++i) {
    const int length = bounds.dims()[i % bounds.dims().size()];
    int& index = values.ints[i];
    if (index < -length || index >= length) {
      throw invalid_argument("entry {} of indices is {}, expected {} to {}", i, index, -length, length - 1);
    }
    if (index < 0) index += length;
  }
  return in.constant(std::move(values));
}

OnnxOp onnx_gather(const OnnxNode& node) {
  return [given = node.get("axis", 0)](const OpInputs& in) {
    const Shape& shape = in[0].shape();
    const int axis = normalize_axis("axis", given, shape.rank());
    const Tensor indices = from_the_front(in, in[1], {shape[axis]});
    if (!is_on_host(indices) || indices.elements() != 1) return gather(in[0], indices, {.axis = axis});
    // A slice needs no upload, and its gradient no sorting.
    return reshape(slice_axis(in[0], axis, host_values(indices).ints[0], 1),
                   join_shapes({axes_of(shape, 0, axis), indices.shape(), axes_of(shape, axis + 1)}));
  };
}

/// Checks the indices of an op that picks single elements along an axis, and gives them `from_the_front`.
Tensor element_indices(const OpInputs& in, int axis) {
  const Shape& shape = in[0].shape();
  expect_rank("indices", in[1].shape(), shape.rank());
  const Shape covered = with_length(in[1].shape(), normalize_axis("axis", axis, shape.rank()), 0);
  if (!std::ranges::equal(covered, shape, std::less_equal{})) {
    throw invalid_argument("indices has shape {}, expected it within {} but for axis {}", in[1].shape(), shape, axis);
  }
  return from_the_front(in, in[1], {shape[axis]});
}

OnnxOp onnx_gather_elements(const OnnxNode& node) {
  return [axis = node.get("axis", 0)](const OpInputs& in) {
    const Tensor indices = element_indices(in, axis);
    const Tensor part = slice(in[0], {}, with_length(indices.shape(), axis, -1).dims());
    const GatherOptions within_rows{.axis = -1, .batch_dims = part.rank() - 1};
    return swapped_with_last(gather(swapped_with_last(part, axis), swapped_with_last(indices, axis), within_rows),
                             axis);
  };
}

OnnxOp onnx_gather_nd(const OnnxNode& node) {
  return [batch_dims = node.get("batch_dims", 0)](const OpInputs& in) {
    const Shape& shape = in[0].shape();
    const Shape& listed = in[1].shape();
    if (batch_dims < 0 || batch_dims >= std::min(shape.rank(), listed.rank()) ||
        axes_of(shape, 0, batch_dims) != axes_of(listed, 0, batch_dims)) {
      throw invalid_argument("batch_dims is {}, expected leading axes that data {} and indices {} share", batch_dims,
                             shape, listed);
    }
    const int end = batch_dims + coordinate_depth("indices", in[1], axes_of(shape, batch_dims));
    const Shape bounds = axes_of(shape, batch_dims, end);
    const Tensor rows = flatten_coordinates(from_the_front(in, in[1], bounds), bounds);
    const Shape merged =
        join_shapes({axes_of(shape, 0, batch_dims), {span_of(shape, batch_dims, end)}, axes_of(shape, end)});
    return gather(reshape(in[0], merged), reshape(rows, axes_of(listed, 0, listed.rank() - 1)),
                  {batch_dims, batch_dims});
  };
}

/// Puts the rows of a matrix `updates` into those of a matrix that a vector of `ids` names, as `reduction` says.
class OnnxScatter {
 public:
  explicit OnnxScatter(const OnnxNode& node)
      : reduction_{node.choice("reduction", {"none", "add", "mul", "max", "min"})}, type_{node.type(0)} {}

  Tensor operator()(const Tensor& rows, const Tensor& ids, const Tensor& updates) const {
    if (reduction_ == "none") return tensor_scatter_update(rows, expand_dims(ids, 1), updates);
    if (reduction_ == "add") return onnx_wrapped(rows + unsorted_segment_sum(updates, ids, rows.shape()[0]), type_);
    return combined_into_rows(rows, ids, updates, std::bind_front(&OnnxScatter::combine, this));
  }

 private:
  Tensor combine(const Tensor& a, const Tensor& b) const {
    if (reduction_ == "mul") return onnx_wrapped(a * b, type_);
    return onnx_ordered((reduction_ == "max" ? maximum : minimum)(onnx_ordered(a, type_), onnx_ordered(b, type_)),
                        type_);
  }

  std::string reduction_;
  OnnxType type_;
};

OnnxOp onnx_scatter_elements(const OnnxNode& node) {
  return [given = node.get("axis", 0), scatter = OnnxScatter{node}](const OpInputs& in) {
    const Shape& shape = in[0].shape();
    const int axis = normalize_axis("axis", given, shape.rank());
    const Tensor indices = element_indices(in, axis);
    expect_shape("updates", in[2], indices.shape());
    Tensor ids = indices * span_of(shape, axis + 1, shape.rank());
    for (int other = 0; other < shape.rank(); ++other) {
      if (other == axis) continue;
      const Tensor offsets = in.positions(indices.shape()[other]) * span_of(shape, other + 1, shape.rank());
      ids = ids + ending_at_axis(offsets, other, shape.rank());
    }
    ids = where(logical_and(indices >= 0, indices < shape[axis]), ids, -1);
    return reshape(scatter(reshape(in[0], {-1, 1}), reshape(ids, {-1}), reshape(in[2], {-1, 1})), shape);
  };
}

OnnxOp onnx_scatter_nd(const OnnxNode& node) {
  return [scatter = OnnxScatter{node}](const OpInputs& in) {
    const Shape& shape = in[0].shape();
    const int depth = coordinate_depth("indices", in[1], shape);
    expect_shape("updates", in[2], join_shapes({axes_of(in[1].shape(), 0, in[1].rank() - 1), axes_of(shape, depth)}));
    const Shape bounds = axes_of(shape, 0, depth);
    const Tensor ids = flatten_coordinates(from_the_front(in, in[1], bounds), bounds);
    const int width = span_of(shape, depth, shape.rank());
    return reshape(
        scatter(reshape(in[0], {span_of(shape, 0, depth), width}), ids, reshape(in[2], {ids.shape()[0], width})),
        shape);
  };
}

/// Each position of the cache looks up which position of the update, if any, lands on it.
OnnxOp onnx_tensor_scatter(const OnnxNode& node) {
  return [given = node.get("axis", -2),
          is_circular = node.choice("mode", {"linear", "circular"}) == "circular"](const OpInputs& in) {
    const Shape& shape = in[0].shape();
    const int axis = normalize_axis("axis", given, shape.rank());
    expect_at_least("axis", axis, 1);
    expect_rank("update", in[1].shape(), shape.rank());
    const int added = in[1].shape()[axis];
    expect_shape("update", in[1], with_length(shape, axis, std::min(added, shape[axis])));
    const Tensor starts = in.has(2) ? in[2] : in.backend.zeros({shape[0]}, DType::int32);
    expect_shape("write_indices", starts, {shape[0]});
    for (std::size_t i = 0; const int start : is_on_host(starts) && !is_circular ? in.ints(2) : std::vector<int>{}) {
      expect_entry_below("write_indices", i++, start, checked_length("the room", shape[axis] - added + 1LL));
    }
    Tensor sources = in.positions(shape[axis]) - expand_dims(starts, 1);
    if (is_circular) sources = mod(sources, shape[axis]);
    const Shape aligned = with_length(with_length(std::vector<int>(shape.rank(), 1), 0, shape[0]), axis, shape[axis]);
    return where(reshape(logical_and(sources >= 0, sources < added), aligned), gather(in[1], sources, {axis, 1}),
                 in[0]);
  };
}

/// An index out of range gives only the off value. Before opset 11, a negative one is out of range.
OnnxOp onnx_one_hot(const OnnxNode& node) {
  return [axis = node.get("axis", -1), counts_back = node.opset >= 11](const OpInputs& in) {
    const double number = std::trunc(in.number(1));
    expect_fits("depth", number, DType::int32);
    const int depth = static_cast<int>(number);
    expect_at_least("depth", depth, 1);
    expect_shape("values", in[2], {2});
    Tensor indices = expand_dims(cast(in[0], DType::int32), axis);
    if (counts_back) indices = where(indices < 0, indices + depth, indices);
    const Tensors values = unstack(in[2]);
    return where(indices == ending_at_axis(in.positions(depth), axis, indices.rank()), values[1], values[0]);
  };
}

OnnxOp onnx_top_k(const OnnxNode& node) {
  node.ignore({"sorted"});  // They always are.
  return [type = node.type(0), axis = node.get("axis", -1), is_largest = node.get("largest", true),
          k = node.opset < 10 ? node.find<int>("k") : std::nullopt](const OpInputs& in) {
    // It is its own inverse.
    const auto ranked = [&](const Tensor& x) {
      const Tensor ordered = onnx_ordered(x, type);
      return is_largest ? ordered : x.dtype() == DType::int32 ? -1 - ordered : -ordered;
    };
    const TopKResult found = top_k(ranked(swapped_with_last(in[0], axis)), k ? *k : in.integer(1));
    return Tensors{swapped_with_last(ranked(found.values), axis), swapped_with_last(found.indices, axis)};
  };
}

/// The order that sorts the slices along the first axis by their first differing element. NaN is largest.
std::vector<int> lexicographic_order(const HostTensor& slices) {
  const std::size_t width = span_of(slices.shape, 1, slices.shape.rank());
  std::vector<int> order = numbers_below(slices.shape[0]);
  std::ranges::stable_sort(order, [&](int first, int second) {
    for (std::size_t i = 0; i < width; ++i) {
      const double a = slices.at(first * width + i);
      const double b = slices.at(second * width + i);
      if (a < b || a > b || std::isnan(a) != std::isnan(b)) return a < b || std::isnan(b);
    }
    return false;
  });
  return order;
}

OnnxOp onnx_unique(const OnnxNode& node) {
  return [type = node.type(0), given = node.find<int>("axis"), sorts = node.get("sorted", true)](const OpInputs& in) {
    const Tensor x = given ? in[0] : reshape(in[0], {-1});
    const int axis = normalize_axis("axis", given.value_or(0), x.rank());
    const UniqueResult found = unique(x, axis);
    const int count = found.values.shape()[axis];
    std::vector<int> order = numbers_below(count);
    if (sorts) order = lexicographic_order(host_values(with_axis_moved(onnx_ordered(found.values, type), axis, 0)));
    std::vector<int> places(count);
    for (int i = 0; i < count; ++i) places[order[i]] = i;
    std::vector<int> inverse = host_values(found.indices).ints;
    std::vector<int> firsts(count);
    std::vector<int> counts(count);
    for (int i = 0; i < std::ssize(inverse); ++i) {
      inverse[i] = places[inverse[i]];
      if (counts[inverse[i]]++ == 0) firsts[inverse[i]] = i;
    }
    const Tensor kept = in.constant(HostTensor::list(firsts));
    return Tensors{gather(x, kept, {.axis = axis}), kept, in.constant(HostTensor::list(inverse)),
                   in.constant(HostTensor::list(counts))};
  };
}

OnnxOp onnx_compress(const OnnxNode& node) {
  return [given = node.find<int>("axis")](const OpInputs& in) {
    const Tensor x = given ? in[0] : reshape(in[0], {-1});
    const int axis = normalize_axis("axis", given.value_or(0), x.rank());
    expect_rank("condition", in[1].shape(), 1);
    expect_dtype("condition", in[1], kBool);
    std::vector<int> kept;
    for (int i = 0; const int flag : host_values(in[1]).ints) {
      if (flag != 0) kept.push_back(i);
      ++i;
    }
    return gather(x, from_the_front(in, in.constant(HostTensor::list(kept)), {x.shape()[axis]}), {.axis = axis});
  };
}

}  // namespace

void add_indexing_ops(OnnxTable& table) {
  table.add_with_attrs("Gather", 2, onnx_gather).trains({0});
  table.add_with_attrs("GatherElements", 2, onnx_gather_elements);
  table.add_with_attrs("GatherND", 2, onnx_gather_nd);
  table.add_with_attrs("Scatter", 3, onnx_scatter_elements);
  table.add_with_attrs("ScatterElements", 3, onnx_scatter_elements);
  table.add_with_attrs("ScatterND", 3, onnx_scatter_nd);
  table.add_with_attrs("TensorScatter", {2, 3}, onnx_tensor_scatter);
  table.add_with_attrs("OneHot", 3, onnx_one_hot).typed_like(2);
  const auto values_then_indices = [](const OnnxNode& node) { return std::vector{node.type(0), OnnxType::int64}; };
  table.add_with_attrs("TopK", {1, 2}, onnx_top_k).typed_by(values_then_indices);
  table.add_with_attrs("Unique", 1, onnx_unique).typed_by(values_then_indices);
  table.add("NonZero", 1, [](const OpInputs& in) { return transpose(argwhere(in[0])); }).gives({OnnxType::int64});
  table.add_with_attrs("Compress", 2, onnx_compress);
  table.add_with_attrs("TfIdfVectorizer", 1, onnx_tf_idf).gives({OnnxType::float32});
}

}  // namespace fragflow
