#include "fragflow/subscripts.h"

#include <algorithm>
#include <numeric>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "runtime/ops/moving.h"

// Subscripts become one strided slice, which leaves whole the axes that tensors index, and then one gather along those.

namespace fragflow {
namespace {

using indexing::Index;
using indexing::Marker;

/// A strided slice's masks have room for 30 entries, and an ellipsis or a bool mask may become `kMaxRank` of them.
constexpr std::size_t kMaxSubscripts = 30 - kMaxRank;

int axes_taken_by(const Index& index) {
  const auto* tensor = std::get_if<Tensor>(&index.value());
  if (tensor != nullptr && tensor->dtype() == DType::boolean) return tensor->rank();
  return std::holds_alternative<Marker>(index.value()) ? 0 : 1;
}

class Subscripts {
 public:
  Subscripts(const Shape& shape, std::span<const Index> indices) : shape_{shape} {
    const auto is_ellipsis = [](const Index& index) {
      return std::holds_alternative<Marker>(index.value()) && std::get<Marker>(index.value()) == Marker::ellipsis;
    };
    if (std::ranges::count_if(indices, is_ellipsis) > 1)
      throw invalid_argument("there are two ellipses, expected one at most");
    for (const Index& index : indices) taken_ += axes_taken_by(index);
    if (taken_ > shape.rank() || indices.size() > kMaxSubscripts) {
      throw invalid_argument("there are {} indices for {} axes, expected at most the {} of shape {}", indices.size(),
                             taken_, shape.rank(), shape);
    }
    bool was_picking = false;
    for (const Index& index : indices) {
      // NumPy counts a number as one of the tensors, where there are any.
      const bool picks =
          std::holds_alternative<Tensor>(index.value()) || std::holds_alternative<std::int64_t>(index.value());
      if (picks && runs_of_picks_ == 0) first_pick_ = result_axis_;
      if (picks && !was_picking) ++runs_of_picks_;
      was_picking = picks;
      std::visit([this](const auto& value) { add(value); }, index.value());
    }
  }

  Tensor applied_to(const Tensor& x) const {
    const Tensor sliced = cut_.begin.empty() ? x : strided_slice(x, cut_);
    if (picks_.empty()) return sliced;
    if (picks_.size() == 1 && runs_of_picks_ == 1) return gather(sliced, picks_[0], {.axis = picked_axes_[0]});

    std::vector<int> order = picked_axes_;
    for (int axis = 0; axis < sliced.rank(); ++axis) {
      if (std::ranges::count(picked_axes_, axis) == 0) order.push_back(axis);
    }
    const Tensor picked = gather_nd(transpose(sliced, order), coordinates());
    // As in NumPy, the tensors' own axes come first, unless all the picks are neighbours: then they take their place.
    if (runs_of_picks_ > 1) return picked;
    const int picked_rank = picked.rank() - sliced.rank() + static_cast<int>(picks_.size());
    order.resize(picked.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + picked_rank, order.begin() + picked_rank + first_pick_);
    return transpose(picked, order);
  }

 private:
  /// Gives the entry's bit in the masks.
  int add_entry(int begin, int end, int step) {
    cut_.begin.push_back(begin);
    cut_.end.push_back(end);
    cut_.strides.push_back(step);
    return 1 << (cut_.begin.size() - 1);
  }

  void add(std::int64_t position) {
    const int length = shape_[axis_] == kUnknownLength ? static_cast<int>(kMaxElements) : shape_[axis_];
    if (position < -length || position >= length) {
      throw invalid_argument("the index of axis {} is {}, expected {} to {} for shape {}", axis_, position, -length,
                             length - 1, shape_);
    }
    cut_.shrink_axis_mask |= add_entry(static_cast<int>(position), static_cast<int>(position) + 1, 1);
    ++axis_;
  }

  void add(const indexing::Slice& slice) {
    if (slice.step == 0) throw invalid_argument("the step of axis {} is 0, expected any other", axis_);
    const int bit = add_entry(slice.start.value_or(0), slice.stop.value_or(0), slice.step);
    if (!slice.start) cut_.begin_mask |= bit;
    if (!slice.stop) cut_.end_mask |= bit;
    ++axis_;
    ++result_axis_;
  }

  void add(Marker marker) {
    for (int axis = taken_; marker == Marker::ellipsis && axis < shape_.rank(); ++axis) add(indexing::Slice{});
    if (marker == Marker::ellipsis) return;
    cut_.new_axis_mask |= add_entry(0, 0, 1);
    ++result_axis_;
  }

  void add(const Tensor& tensor) {
    expect_dtype("an index", tensor, {DType::int32, DType::boolean});
    if (tensor.dtype() == DType::int32) {
      if (shape_[axis_] == kUnknownLength)
        throw invalid_argument("axis {} of {} has no fixed length, expected one for a tensor", axis_, shape_);
      return add_pick(where(tensor < 0, tensor + shape_[axis_], tensor));
    }
    expect_min_rank("a mask", tensor.shape(), 1);
    expect_shape("a mask", tensor, axes_of(shape_, axis_, axis_ + tensor.rank()));
    for (const Tensor& positions : unstack(argwhere(tensor), 1)) add_pick(positions);
  }

  void add_pick(const Tensor& positions) {
    picks_.push_back(positions);
    picked_axes_.push_back(result_axis_);
    add(indexing::Slice{});
  }

  /// The tensors side by side on a last axis. Arithmetic broadcasts them, since a traced model may not know their
  /// lengths.
  Tensor coordinates() const {
    Tensor zeros = zeros_like(picks_[0]);
    for (const Tensor& pick : std::span{picks_}.subspan(1)) zeros = zeros * pick;
    Tensors spread;
    for (const Tensor& pick : picks_) spread.push_back(pick.shape() == zeros.shape() ? pick : pick + zeros);
    return stack(spread, -1);
  }

  Shape shape_;
  StridedSliceOptions cut_;
  /// The tensors of positions, and the axis of the sliced tensor that each one indexes.
  Tensors picks_;
  std::vector<int> picked_axes_;
  /// How many axes the indices name, which leaves the others to an ellipsis.
  int taken_ = 0;
  /// The next axis of the whole tensor, and of the sliced one.
  int axis_ = 0;
  int result_axis_ = 0;
  /// The groups of neighbouring tensors and numbers, and the axis of the sliced tensor where the first group lies.
  int runs_of_picks_ = 0;
  int first_pick_ = 0;
};

}  // namespace

Tensor Tensor::operator[](const indexing::Index& index) const { return (*this)[{index}]; }

Tensor Tensor::operator[](std::initializer_list<indexing::Index> indices) const try {
  return Subscripts{shape(), indices}.applied_to(*this);
} catch (const Error& error) {
  throw within("operator[]", error);
}

}  // namespace fragflow
