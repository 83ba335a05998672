#include <algorithm>
#include <map>

#include "runtime/formats/common/axes.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/ops/moving.h"

// Tensor lists and tensor arrays. Both are values: a write gives a new list. An array's contents travel along its flow
// edge, so its handle carries nothing.

namespace fragflow {
namespace {

/// The most items in a list.
constexpr int kMaxListItems = 1 << 24;

struct TensorList {
  DType dtype = DType::float32;
  std::optional<Shape> element_shape{};  ///< A length of -1 is unknown.
  int size = 0;
  /// Those that were written. The others read as zeros, and cost nothing.
  std::map<int, Tensor> items{};
};

TensorList& list_input(const OpInputs& in, int index) {
  auto* list = std::any_cast<TensorList>(object_contents(in.tensors[index]));
  if (list == nullptr) throw invalid_argument("input {} is a tensor, expected a tensor list", index);
  return *list;
}

/// The list, to make a changed one from. It is copied only if something else still refers to it.
TensorList take_list(const OpInputs& in, int index) {
  TensorList& list = list_input(in, index);
  if (is_sole_owner(in.tensors[index])) return std::move(list);
  return list;
}

Tensor list_output(const OpInputs& in, TensorList list) { return make_object(std::move(list), in.tensors[0]); }

TensorList resized_list(TensorList list, std::int64_t size) {
  if (size < 0 || size > kMaxListItems) {
    throw invalid_argument("the list has {} items, expected 0 to {}", size, kMaxListItems);
  }
  list.size = static_cast<int>(size);
  list.items.erase(list.items.lower_bound(list.size), list.items.end());
  return list;
}

/// A scalar stands for an unknown rank.
std::optional<Shape> element_shape_input(const OpInputs& in, int index) {
  if (in[index].rank() == 0) return {};
  return in.ints(index);
}

/// The shape of the items, from those that are there, the list's declaration and the op's.
Shape item_shape(const TensorList& list, const std::optional<Shape>& asked) {
  if (!list.items.empty()) return list.items.begin()->second.shape();
  std::optional<Shape> shape = list.element_shape ? list.element_shape : asked;
  if (shape && asked && shape->rank() == asked->rank()) {
    for (int axis = 0; axis < shape->rank(); ++axis) (*shape)[axis] = std::max((*shape)[axis], (*asked)[axis]);
  }
  if (!shape || std::any_of(shape->begin(), shape->end(), [](int length) { return length < 0; })) {
    throw invalid_argument("the list has no items yet, and their shape is not fully known");
  }
  return *shape;
}

void expect_item(const TensorList& list, int index) {
  if (index < 0 || index >= list.size) {
    throw invalid_argument("the index is {}, but the list has {} items", index, list.size);
  }
}

Tensor read_item(const OpInputs& in, const TensorList& list, int index, const std::optional<Shape>& asked = {}) {
  expect_item(list, index);
  const auto found = list.items.find(index);
  return found != list.items.end() ? found->second : in.backend.zeros(item_shape(list, asked), list.dtype);
}

/// Items that were written, after some that were not. All of the latter become one tensor of zeros.
struct ItemRun {
  int unwritten = 0;
  Tensors written{};
};

std::vector<ItemRun> all_runs(const TensorList& list) {
  std::vector<ItemRun> runs(1);
  int next = 0;
  for (const auto& [index, item] : list.items) {
    if (index > next) runs.push_back({index - next});
    runs.back().written.push_back(item);
    next = index + 1;
  }
  runs.push_back({list.size - next});
  return runs;
}

std::vector<ItemRun> runs_at(const TensorList& list, const std::vector<int>& indices) {
  std::vector<ItemRun> runs(1);
  for (const int index : indices) {
    expect_item(list, index);
    if (const auto found = list.items.find(index); found != list.items.end()) {
      runs.back().written.push_back(found->second);
    } else {
      ++(runs.back().written.empty() ? runs.back() : runs.emplace_back()).unwritten;
    }
  }
  return runs;
}

/// The items at the indices of an input or, if that is -1, all, along a new axis.
Tensor stack_items(const OpInputs& in, const TensorList& list, int indices, const std::optional<Shape>& asked = {}) {
  const int count = indices < 0 ? list.size : static_cast<int>(in[indices].elements());
  const Shape item = item_shape(list, asked);
  // The items that are picked may have another shape than the first.
  if (indices < 0 || list.items.empty()) check_shape("the output", join_shapes({{count}, item}));
  Tensors parts;
  for (const auto& [unwritten, written] : indices < 0 ? all_runs(list) : runs_at(list, in.ints(indices))) {
    if (unwritten > 0) parts.push_back(in.backend.zeros(join_shapes({{unwritten}, item}), list.dtype));
    if (!written.empty()) parts.push_back(stack(written));
  }
  if (parts.empty()) return in.backend.zeros(join_shapes({{0}, item}), list.dtype);
  return parts.size() == 1 ? parts[0] : concat(parts);
}

/// The items joined along their first axis, and the length of each.
OpResults concat_items(const OpInputs& in, const TensorList& list, const std::optional<Shape>& asked = {}) {
  if (list.size == 0) {
    const Shape shape = list.element_shape.value_or(asked.value_or(Shape{0}));
    return {in.backend.zeros(with_length(shape, 0, 0), list.dtype), in.constant(HostTensor::list({}))};
  }
  const Shape item = item_shape(list, asked);
  const std::int64_t blank_rows = std::int64_t{item[0]} * (list.size - std::ssize(list.items));
  check_shape("the output", with_length(item, 0, checked_length("the output", blank_rows)));
  const std::vector<ItemRun> runs = all_runs(list);
  Tensors parts;
  for (const auto& [unwritten, written] : runs) {
    if (unwritten > 0) parts.push_back(in.backend.zeros(with_length(item, 0, unwritten * item[0]), list.dtype));
    parts.insert(parts.end(), written.begin(), written.end());
  }
  const Tensor joined = concat(parts);
  std::vector<int> lengths(list.size, item[0]);
  for (const auto& [index, written] : list.items) lengths[index] = written.shape()[0];
  return {joined, in.constant(HostTensor::list(std::move(lengths)))};
}

Tensor write_items(const OpInputs& in, TensorList list, const std::vector<int>& indices, const Tensors& items,
                   bool grows) {
  if (indices.size() != items.size()) {
    throw invalid_argument("there are {} indices for {} items", indices.size(), items.size());
  }
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (grows && indices[i] >= list.size) list = resized_list(std::move(list), std::int64_t{indices[i]} + 1);
    expect_item(list, indices[i]);
    list.items[indices[i]] = items[i];
    list.dtype = items[i].dtype();
  }
  return list_output(in, std::move(list));
}

/// Writes the items from index 0 on.
Tensor write_in_order(const OpInputs& in, TensorList list, const Tensors& items, bool grows) {
  const std::vector<int> indices = numbers_below(static_cast<int>(items.size()));
  return write_items(in, std::move(list), indices, items, grows);
}

Op new_list_op(bool is_reserved, const Attrs& attrs) {
  return [is_reserved, dtype = attrs.get("element_dtype", DType::float32)](OpInputs& in) {
    return list_output(in, resized_list({dtype, element_shape_input(in, 0)}, is_reserved ? in.integer(1) : 0));
  };
}

Op list_stack_op(const Attrs& attrs) {
  return [expected = attrs.get("num_elements", -1)](OpInputs& in) {
    const TensorList& list = list_input(in, 0);
    if (expected >= 0 && list.size != expected) {
      throw invalid_argument("the list has {} items, expected num_elements, {}", list.size, expected);
    }
    return stack_items(in, list, -1, element_shape_input(in, 1));
  };
}

/// Its third input has the lengths of the items, which matters for those that were not written.
OpResults concat_list(const OpInputs& in) {
  const TensorList& list = list_input(in, 0);
  OpResults outputs = concat_items(in, list, in.size() > 1 ? element_shape_input(in, 1) : std::nullopt);
  if (in.size() == 3 && std::ssize(list.items) < list.size && in[2].elements() > 0 &&
      in.ints(2) != host_values(outputs[1]).ints) {
    throw unimplemented("leading_dims gives lengths of their own to items that were not written");
  }
  return outputs;
}

void add_tensor_list_ops(OpTable& table) {
  table.add_with_attrs("TensorListReserve", 2, std::bind_front(new_list_op, true));
  table.add_with_attrs("EmptyTensorList", 2, std::bind_front(new_list_op, false));
  table.add("TensorListFromTensor", 2, [](OpInputs& in) {
    return write_in_order(in, {in[0].dtype(), axes_of(in[0].shape(), 1)}, unstack(in[0]), true);
  });
  table.add("TensorListSplit", 3, [](OpInputs& in) {
    return write_in_order(in, {in[0].dtype(), element_shape_input(in, 1)}, split_sizes(in[0], in.ints(2)), true);
  });
  table.add("TensorListScatter", {3, 4}, [](OpInputs& in) {
    const int size = in.size() == 4 ? std::max(in.integer(3), 0) : 0;
    return write_items(in, resized_list({in[0].dtype(), element_shape_input(in, 2)}, size), in.ints(1), unstack(in[0]),
                       true);
  });
  table.alias("TensorListScatter", {"TensorListScatterV2"});
  table.add("TensorListScatterIntoExistingList", 3,
            [](OpInputs& in) { return write_items(in, take_list(in, 0), in.ints(2), unstack(in[1]), true); });
  table.add_with_attrs("TensorListSetItem", 3, [](const Attrs& attrs) -> Op {
    return [grows = attrs.get("resize_if_index_out_of_bounds", false)](OpInputs& in) {
      return write_items(in, take_list(in, 0), {in.integer(1)}, {in[2]}, grows);
    };
  });
  table.add("TensorListPushBack", 2, [](OpInputs& in) {
    const int end = list_input(in, 0).size;
    return write_items(in, take_list(in, 0), {end}, {in[1]}, true);
  });
  table
      .add("TensorListPopBack", 2,
           [](OpInputs& in) {
             const int last = list_input(in, 0).size - 1;
             const Tensor item = read_item(in, list_input(in, 0), last, element_shape_input(in, 1));
             return OpResults{list_output(in, resized_list(take_list(in, 0), last)), item};
           })
      .output_names = {"output_handle", "tensor"};
  table.add("TensorListResize", 2,
            [](OpInputs& in) { return list_output(in, resized_list(take_list(in, 0), in.integer(1))); });
  table.add("TensorListGetItem", 3,
            [](OpInputs& in) { return read_item(in, list_input(in, 0), in.integer(1), element_shape_input(in, 2)); });
  table.add("TensorListGather", 3,
            [](OpInputs& in) { return stack_items(in, list_input(in, 0), 1, element_shape_input(in, 2)); });
  table.add_with_attrs("TensorListStack", 2, list_stack_op);
  table.add("TensorListConcat", {1, 3}, concat_list).output_names = {"tensor", "lengths"};
  table.alias("TensorListConcat", {"TensorListConcatV2"});
  table.add("TensorListLength", 1,
            [](OpInputs& in) { return in.constant(HostTensor::scalar(list_input(in, 0).size)); });
  table.add("TensorListElementShape", 1, [](OpInputs& in) {
    const std::optional<Shape>& shape = list_input(in, 0).element_shape;
    return in.constant(shape ? HostTensor::list(shape->dims()) : HostTensor::scalar(-1));
  });
}

std::optional<Shape> element_shape_attr(const Attrs& attrs) {
  return attrs.contains("element_shape") ? std::optional{attrs.get<Shape>("element_shape")} : std::nullopt;
}

Op new_array_op(const Attrs& attrs) {
  return [empty = TensorList{attrs.get("dtype", DType::float32), element_shape_attr(attrs)},
          grows = attrs.get("dynamic_size", false)](OpInputs& in) {
    return OpResults{in.constant(HostTensor::scalar(grows ? 1 : 0)),
                     list_output(in, resized_list(empty, in.integer(0)))};
  };
}

/// The handle comes first, and the flow last. The handle says whether the array may grow.
void add_tensor_array_ops(OpTable& table) {
  table.add_with_attrs("TensorArrayV3", 1, new_array_op).output_names = {"handle", "flow"};
  table.add("TensorArrayWriteV3", 4,
            [](OpInputs& in) { return write_items(in, take_list(in, 3), {in.integer(1)}, {in[2]}, is_true(in[0])); });
  table.add("TensorArrayScatterV3", 4,
            [](OpInputs& in) { return write_items(in, take_list(in, 3), in.ints(1), unstack(in[2]), is_true(in[0])); });
  table.add("TensorArraySplitV3", 4, [](OpInputs& in) {
    return write_in_order(in, take_list(in, 3), split_sizes(in[1], in.ints(2)), is_true(in[0]));
  });
  table.add("TensorArrayReadV3", 3, [](OpInputs& in) { return read_item(in, list_input(in, 2), in.integer(1)); });
  table.add_with_attrs("TensorArrayGatherV3", 3, [](const Attrs& attrs) -> Op {
    return [asked = element_shape_attr(attrs)](OpInputs& in) { return stack_items(in, list_input(in, 2), 1, asked); };
  });
  table.add("TensorArrayConcatV3", 2, [](OpInputs& in) { return concat_items(in, list_input(in, 1)); }).output_names = {
      "value", "lengths"};
  table.add("TensorArraySizeV3", 2,
            [](OpInputs& in) { return in.constant(HostTensor::scalar(list_input(in, 1).size)); });
  table.alias("NoOp", {"TensorArrayCloseV3"});
}

}  // namespace

void add_list_ops(OpTable& table) {
  add_tensor_list_ops(table);
  add_tensor_array_ops(table);
}

}  // namespace fragflow
