#include <algorithm>
#include <limits>

#include "fragflow/indexing.h"
#include "runtime/formats/keras/layers/operations.h"
#include "runtime/graph/staging.h"

// Operations that pick values.

namespace fragflow {
namespace {

/// NumPy's, in which a negative index counts from the end.
Tensor wrapped_indices(const Tensor& indices, const Tensor& x, int axis) {
  if (indices.dtype() == DType::boolean) throw unimplemented("the indices are bools, expected whole numbers");
  const Tensor whole = cast(indices, DType::int32);
  const int length = x.shape()[axis];
  if (is_on_host(indices) && length != kUnknownLength) {
    for (const int index : host_values(indices).ints) {
      if (index < -length || index >= length)
        throw invalid_argument("an index is {}, expected {} to {}", index, -length, length - 1);
    }
  }
  return where(whole < 0, whole + Length{x, axis}.tensor(x), whole);
}

Tensor take_on_axis(const Tensor& x, const Tensor& indices, int axis) {
  return gather(x, wrapped_indices(indices, x, axis), {.axis = normalize_axis("axis", axis, x.rank())});
}

/// Slices one axis between bounds that only a run knows.
Tensor slice_between(const Tensor& x, int axis, const Tensor& start, const Tensor& stop, int step) {
  const auto cut = [axis, step](const Tensors& in) {
    const int others = (1 << axis) - 1;
    StridedSliceOptions part{std::vector(axis + 1, 0), std::vector(axis + 1, 0), std::vector(axis + 1, 1), others,
                             others};
    part.begin[axis] = host_values(in[1]).ints.at(0);
    part.end[axis] = host_values(in[2]).ints.at(0);
    part.strides[axis] = step;
    return Tensors{strided_slice(in[0], part)};
  };
  return once_shapes_are_known({"StridedSlice", cut}, {x, cast(start, DType::int32), cast(stop, DType::int32)},
                               {{x.dtype(), with_length(x.shape(), axis, kUnknownLength)}})[0];
}

/// Python's `x[key]`: one strided slice for all that is constant, and then a step for each tensor in the key.
class Subscript {
 public:
  explicit Subscript(const OperationCall& c) : c_{c}, x_{c.flow(c.argument(0))} {
    const Argument* key = c.find(1);
    if (key == nullptr) c.argument(1);
    const std::vector<Argument> items = key->kind == Argument::Kind::list ? key->items : std::vector{*key};
    if (std::ssize(items) > 2 * std::ptrdiff_t{kMaxRank}) c.refuse(1, "fewer items");
    const auto named = std::ranges::count_if(items, [](const Argument& item) {
      return item.kind != Argument::Kind::none && item.kind != Argument::Kind::ellipsis;
    });
    for (const Argument& item : items) add(item, x_.values.rank() - static_cast<int>(named));
    // NumPy pairs several arrays up, and moves the axes of one that stands apart from a single index.
    const int run = index_mask_ == 0 ? 0 : index_mask_ / (index_mask_ & -index_mask_);
    if (arrays_ > 1 || (arrays_ == 1 && (run & (run + 1)) != 0))
      c.refuse(1, "at most one array, next to any single indices");
  }

  Flow result() const {
    Flow y = rearranged(x_, [&](const Tensor& x) { return strided_slice(x, slice_); });
    for (auto step = later_.rbegin(); step != later_.rend(); ++step) y = {(*step)(y.values)};
    return y;
  }

 private:
  static int known_index(const Tensor& index) {
    if (index.dtype() != DType::int32 || index.rank() != 0) {
      throw invalid_argument("an index is {}{}, expected a whole number", index.dtype(), index.shape());
    }
    return host_values(index).ints[0];
  }

  void add(const Argument& item, int skipped_axes) {
    const int bit = 1 << slice_.begin.size();
    slice_.begin.push_back(0);
    slice_.end.push_back(0);
    slice_.strides.push_back(1);
    if (item.kind == Argument::Kind::ellipsis) {
      slice_.ellipsis_mask |= bit;
      axis_ += skipped_axes;
    } else if (item.kind == Argument::Kind::none) {
      slice_.new_axis_mask |= bit;
      ++axis_;
    } else if (item.kind == Argument::Kind::slice) {
      add_slice(item.items, bit);
    } else {
      add_index(c_.flow(item).values, bit);
    }
  }

  void keep_whole_axis(int bit) {
    slice_.begin_mask |= bit;
    slice_.end_mask |= bit;
  }

  void add_index(const Tensor& index, int bit) {
    index_mask_ |= bit;
    if (is_on_host(index) && index.rank() == 0) {
      slice_.begin.back() = known_index(index);
      slice_.shrink_axis_mask |= bit;
      return;
    }
    keep_whole_axis(bit);
    arrays_ += index.rank() > 0 ? 1 : 0;
    later_.emplace_back([index, axis = axis_++](const Tensor& x) { return take_on_axis(x, index, axis); });
  }

  void add_slice(const std::vector<Argument>& parts, int bit) {
    const auto is_given = [&](int i) { return parts[i].kind != Argument::Kind::none; };
    const auto part = [&](int i, int fallback) {
      return is_given(i) ? c_.flow(parts[i]).values : c_.constant(HostTensor::scalar(fallback));
    };
    constexpr int kFar = std::numeric_limits<int>::max();
    const int step = known_index(part(2, 1));
    const Tensor start = part(0, step > 0 ? 0 : kFar);
    const Tensor stop = part(1, step > 0 ? kFar : -kFar);
    const int axis = axis_++;
    if (!is_on_host(start) || !is_on_host(stop)) {
      keep_whole_axis(bit);
      later_.emplace_back([=](const Tensor& x) { return slice_between(x, axis, start, stop, step); });
      return;
    }
    slice_.strides.back() = step;
    if (is_given(0)) slice_.begin.back() = known_index(start);
    if (is_given(1)) slice_.end.back() = known_index(stop);
    slice_.begin_mask |= is_given(0) ? 0 : bit;
    slice_.end_mask |= is_given(1) ? 0 : bit;
  }

  const OperationCall& c_;
  Flow x_;
  StridedSliceOptions slice_;
  std::vector<std::function<Tensor(const Tensor&)>> later_;
  /// The next axis of the strided slice's result.
  int axis_ = 0;
  int index_mask_ = 0;
  int arrays_ = 0;
};

Flows lower_take_along_axis(const OperationCall& c) {
  const int axis = c.integer(2, 0);
  const Tensor x = with_axis_moved(c.has(2) ? c.tensor(0) : flattened(c.tensor(0)), axis, -1);
  const Tensor indices = with_axis_moved(c.has(2) ? c.tensor(1) : flattened(c.tensor(1)), axis, -1);
  const int last = x.rank() - 1;
  if (indices.rank() != x.rank()) c.refuse(1, "as many axes as x has");
  // The other axes broadcast.
  const auto spread = [&](const Tensor& mine, const Tensor& other) {
    Lengths lengths = lengths_of(mine);
    for (int i = 0; i < last; ++i) {
      if (mine.shape()[i] == 1) lengths[i] = {other, i};
    }
    return expand_to(mine, lengths);
  };
  return with_axis_moved(gather(spread(x, indices), wrapped_indices(spread(indices, x), x, last), {last, last}), -1,
                         axis);
}

Flows lower_repeat_operation(const OperationCall& c) {
  const Tensor x = c.has(2) ? c.tensor(0) : flattened(c.tensor(0));
  const int axis = normalize_axis("axis", c.integer(2, 0), x.rank());
  if (c.tensor(1).elements() == 1) {
    const Length times = c.lengths(1).at(0);
    Lengths lengths = lengths_of(x);
    Lengths copies = lengths;
    copies.insert(copies.begin() + axis + 1, times);
    lengths[axis] = lengths[axis] * times;
    return reshape_to(expand_to(expand_dims(x, axis + 1), copies), lengths);
  }
  // A place takes the value of the first item whose copies end after it.
  std::vector<int> ends = c.integers(1);
  if (!lengths_match(x.shape()[axis], static_cast<int>(ends.size())) || ends.empty() || std::ranges::min(ends) < 0) {
    c.refuse(1, "a count for each item");
  }
  for (std::size_t i = 1; i < ends.size(); ++i)
    ends[i] = checked_length("the result", std::int64_t{ends[i - 1]} + ends[i]);
  const Tensor sources = search_sorted(c.constant(HostTensor::list(ends)), c.positions(ends.back()), Side::right);
  return gather(x, sources, {.axis = axis});
}

Flows lower_one_hot_operation(const OperationCall& c) {
  const DType dtype = c.dtype(3, c.has(4) ? c.tensor(4).dtype() : c.has(5) ? c.tensor(5).dtype() : DType::float32);
  const Tensor y = one_hot(cast(c.tensor(0), DType::int32), c.integer(1), {c.number(4, 1), c.number(5, 0), dtype});
  return with_axis_moved(y, -1, c.integer(2, -1));
}

/// Zeros but where a value's column, less its row, lies in a range.
Tensor keep_diagonals(const OperationCall& c, std::optional<int> least, std::optional<int> most) {
  Tensor x = c.tensor(0);
  const Tensor offsets = c.positions({x, -1}) - expand_dims(c.positions({x, -2}), 1);
  if (least) x = where(offsets >= *least, x, 0);
  return most ? where(offsets <= *most, x, 0) : x;
}

Flows lower_diff_operation(const OperationCall& c) {
  const int axis = c.integer(2, -1);
  Tensor x = with_axis_moved(c.tensor(0), axis, 0);
  if (c.integer(1, 1) > kMaxHostElements) c.refuse(1, fmt::format("at most {}", kMaxHostElements));
  for (int i = 0; i < c.integer(1, 1); ++i) {
    x = strided_slice(x, {.begin = {1}, .end = {0}, .end_mask = 1}) - strided_slice(x, {.begin = {0}, .end = {-1}});
  }
  return with_axis_moved(x, 0, axis);
}

Flows lower_sort_operation(Tensor (*op)(const Tensor&, const SortOptions&), const OperationCall& c) {
  c.flag(3);
  const bool takes_all = c.find(1) != nullptr && !c.has(1);
  return op(takes_all ? flattened(c.tensor(0)) : c.tensor(0),
            {c.integer(1, -1), c.choice(2, {"ascending", "descending"}) == "descending"});
}

}  // namespace

void add_indexing_operations(OperationTable& table) {
  using C = const OperationCall&;
  table.add("GetItem getitem", "x key|slice_spec", [](C c) { return Subscript{c}.result(); });
  table.add("Slice slice", "x start_indices|begin shape|size", [](C c) {
    return rearranged(c.flow(c.argument(0)), [&](const Tensor& x) { return slice(x, c.integers(1), c.integers(2)); });
  });
  table.add("Take", "x indices axis", [](C c) {
    return take_on_axis(c.has(2) ? c.tensor(0) : flattened(c.tensor(0)), c.tensor(1), c.integer(2, 0));
  });
  table.add("TakeAlongAxis", "x indices axis", lower_take_along_axis);
  table.add("gather embedding_lookup", "params indices|ids axis batch_dims", [](C c) {
    return gather(c.tensor(0), c.tensor(1), {c.integer(2, c.integer(3, 0)), c.integer(3, 0)});
  });
  table.add("gather_nd", "params indices batch_dims", [](C c) {
    if (c.integer(2, 0) != 0) c.refuse(2, "0");
    return gather_nd(c.tensor(0), c.tensor(1));
  });
  table.add("Repeat repeat", "x repeats axis", lower_repeat_operation);
  table.add("OneHot one_hot", "x num_classes|depth axis dtype on_value off_value", lower_one_hot_operation);
  table.add("sequence_mask", "lengths maxlen dtype", [](C c) {
    const Tensor lengths = expand_dims(cast(c.tensor(0), DType::int32), -1);
    return cast(c.positions(c.has(1) ? c.lengths(1).at(0) : Length{max(lengths)}) < lengths,
                c.dtype(2, DType::boolean));
  });
  table.add("TopK top_k", "x k sorted index_type", [](C c) {
    c.flag(2);
    c.dtype(3, DType::int32);
    const TopKResult best = top_k(c.tensor(0), c.integer(1, 1));
    return Flows{{best.values}, {best.indices}};
  });
  table.add("Sort sort", "x axis direction stable", std::bind_front(lower_sort_operation, sort));
  table.add("Argsort argsort", "x axis direction stable", std::bind_front(lower_sort_operation, argsort));
  table.add("Tril", "x k", [](C c) { return keep_diagonals(c, {}, c.integer(1, 0)); });
  table.add("Triu", "x k", [](C c) { return keep_diagonals(c, c.integer(1, 0), {}); });
  table.add("band_part", "input num_lower num_upper", [](C c) {
    return keep_diagonals(c, c.integer(1) < 0 ? std::nullopt : std::optional{-c.integer(1)},
                          c.integer(2) < 0 ? std::nullopt : std::optional{c.integer(2)});
  });
  table.add("Diff", "a n axis", lower_diff_operation);
}

}  // namespace fragflow
