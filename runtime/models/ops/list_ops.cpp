#include <algorithm>
#include <numeric>

#include "runtime/models/ops/op_table.h"

// Tensor lists and tensor arrays. Both are values: a write gives a new list. An array's contents travel along its flow
// edge, so its handle carries nothing.

namespace fragflow {
namespace {

/// The most items in a list.
constexpr int kMaxListItems = 1 << 24;

void resize_list(TensorList& list, std::int64_t size) {
  if (size < 0 || size > kMaxListItems) {
    throw invalid_argument("the list has {} items, expected 0 to {}", size, kMaxListItems);
  }
  list.items.resize(size);
}

/// A scalar stands for an unknown rank.
std::optional<Shape> element_shape_input(const Inputs& in, int index) {
  if (in.values[index].shape().rank() == 0) return {};
  return in.ints(index);
}

/// The shape of the items, from those that are there, the list's declaration and the op's.
Shape item_shape(const TensorList& list, const std::optional<Shape>& asked) {
  for (const Tensor& item : list.items) {
    if (item.defined()) return item.shape();
  }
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
  if (index < 0 || index >= std::ssize(list.items)) {
    throw invalid_argument("the index is {}, but the list has {} items", index, list.items.size());
  }
}

/// An item that was never written reads as zeros.
Tensors read_items(const Inputs& in, const TensorList& list, const std::vector<int>& indices,
                   const std::optional<Shape>& asked) {
  Tensors items;
  Tensor zeros;
  for (const int index : indices) {
    expect_item(list, index);
    const Tensor& item = list.items[index];
    if (!item.defined() && !zeros.defined()) zeros = in.backend.zeros(item_shape(list, asked), list.dtype);
    items.push_back(item.defined() ? item : zeros);
  }
  return items;
}

Tensor gather_items(const Inputs& in, const TensorList& list, const std::vector<int>& indices,
                    const std::optional<Shape>& asked = {}) {
  if (!indices.empty()) return stack(read_items(in, list, indices, asked));
  std::vector<int> dims = item_shape(list, asked).dims();
  dims.insert(dims.begin(), 0);
  return in.backend.zeros(dims, list.dtype);
}

std::vector<int> every_index(std::size_t count) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

/// The items joined along their first axis, and the length of each.
Values concat_items(const Inputs& in, const TensorList& list) {
  const Tensors items = read_items(in, list, every_index(list.items.size()), {});
  std::vector<int> lengths;
  for (const Tensor& item : items) lengths.push_back(item.shape()[0]);
  if (!items.empty()) return {concat(items), HostTensor::list(lengths)};
  Shape shape = list.element_shape.value_or(Shape{0});
  shape[0] = 0;
  return {in.backend.zeros(shape, list.dtype), HostTensor::list({})};
}

TensorList write_items(TensorList list, const std::vector<int>& indices, const Tensors& items, bool grows) {
  if (indices.size() != items.size()) {
    throw invalid_argument("there are {} indices for {} items", indices.size(), items.size());
  }
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (grows && indices[i] >= std::ssize(list.items)) resize_list(list, std::int64_t{indices[i]} + 1);
    expect_item(list, indices[i]);
    list.items[indices[i]] = items[i];
    list.dtype = items[i].dtype();
  }
  return list;
}

void add_tensor_list_ops(OpTable& table) {
  table.add_with_attrs("TensorListReserve", 2, [](const Attrs& attrs) -> Op {
    return [dtype = attrs.get("element_dtype", DType::float32)](Inputs& in) {
      TensorList list{dtype, element_shape_input(in, 0)};
      resize_list(list, in.integer(1));
      return list;
    };
  });
  table.add_with_attrs("EmptyTensorList", 2, [](const Attrs& attrs) -> Op {
    return [dtype = attrs.get("element_dtype", DType::float32)](Inputs& in) {
      return TensorList{dtype, element_shape_input(in, 0)};
    };
  });
  table.add("TensorListFromTensor", 2, [](Inputs& in) {
    return TensorList{in[0].dtype(), element_shape_input(in, 1), unstack(in[0])};
  });
  table.add("TensorListSplit", 3, [](Inputs& in) {
    return TensorList{in[0].dtype(), element_shape_input(in, 1), split_sizes(in[0], in.ints(2))};
  });
  table.add("TensorListScatter", {3, 4}, [](Inputs& in) {
    TensorList list{in[0].dtype(), element_shape_input(in, 2)};
    if (in.size() == 4) resize_list(list, std::max(in.integer(3), 0));
    return write_items(std::move(list), in.ints(1), unstack(in[0]), true);
  });
  table.alias("TensorListScatter", {"TensorListScatterV2"});
  table.add("TensorListScatterIntoExistingList", 3,
            [](Inputs& in) { return write_items(in.values[0].take_list(), in.ints(2), unstack(in[1]), true); });
  table.add_with_attrs("TensorListSetItem", 3, [](const Attrs& attrs) -> Op {
    return [grows = attrs.get("resize_if_index_out_of_bounds", false)](Inputs& in) {
      return write_items(in.values[0].take_list(), {in.integer(1)}, {in[2]}, grows);
    };
  });
  table.add("TensorListPushBack", 2, [](Inputs& in) {
    const int end = static_cast<int>(in.values[0].list().items.size());
    return write_items(in.values[0].take_list(), {end}, {in[1]}, true);
  });
  table
      .add("TensorListPopBack", 2,
           [](Inputs& in) {
             TensorList list = in.values[0].take_list();
             Tensor last =
                 read_items(in, list, {static_cast<int>(list.items.size()) - 1}, element_shape_input(in, 1))[0];
             list.items.pop_back();
             return Values{std::move(list), std::move(last)};
           })
      .output_names = {"output_handle", "tensor"};
  table.add("TensorListResize", 2, [](Inputs& in) {
    TensorList list = in.values[0].take_list();
    resize_list(list, in.integer(1));
    return list;
  });
  table.add("TensorListGetItem", 3, [](Inputs& in) {
    return read_items(in, in.values[0].list(), {in.integer(1)}, element_shape_input(in, 2));
  });
  table.add("TensorListGather", 3,
            [](Inputs& in) { return gather_items(in, in.values[0].list(), in.ints(1), element_shape_input(in, 2)); });
  table.add("TensorListStack", 2, [](Inputs& in) {
    const TensorList& list = in.values[0].list();
    return gather_items(in, list, every_index(list.items.size()), element_shape_input(in, 1));
  });
  table.add("TensorListConcat", {1, 3}, [](Inputs& in) { return concat_items(in, in.values[0].list()); })
      .output_names = {"tensor", "lengths"};
  table.alias("TensorListConcat", {"TensorListConcatV2"});
  table.add("TensorListLength", 1,
            [](Inputs& in) { return HostTensor::scalar(static_cast<int>(in.values[0].list().items.size())); });
  table.add("TensorListElementShape", 1, [](Inputs& in) {
    const std::optional<Shape>& shape = in.values[0].list().element_shape;
    return shape ? HostTensor::list(shape->dims()) : HostTensor::scalar(-1);
  });
}

/// The handle comes first, and the flow last. The handle says whether the array may grow.
void add_tensor_array_ops(OpTable& table) {
  table
      .add_with_attrs("TensorArrayV3", 1,
                      [](const Attrs& attrs) -> Op {
                        TensorList empty{attrs.get("dtype", DType::float32)};
                        if (attrs.contains("element_shape")) empty.element_shape = attrs.get<Shape>("element_shape");
                        return [empty, grows = attrs.get("dynamic_size", false)](Inputs& in) {
                          TensorList list = empty;
                          resize_list(list, in.integer(0));
                          return Values{HostTensor::scalar(grows ? 1 : 0), std::move(list)};
                        };
                      })
      .output_names = {"handle", "flow"};
  table.add("TensorArrayWriteV3", 4,
            [](Inputs& in) { return write_items(in.values[3].take_list(), {in.integer(1)}, {in[2]}, in.truth(0)); });
  table.add("TensorArrayScatterV3", 4,
            [](Inputs& in) { return write_items(in.values[3].take_list(), in.ints(1), unstack(in[2]), in.truth(0)); });
  table.add("TensorArraySplitV3", 4, [](Inputs& in) {
    const Tensors parts = split_sizes(in[1], in.ints(2));
    return write_items(in.values[3].take_list(), every_index(parts.size()), parts, in.truth(0));
  });
  table.add("TensorArrayReadV3", 3,
            [](Inputs& in) { return read_items(in, in.values[2].list(), {in.integer(1)}, {}); });
  table.add("TensorArrayGatherV3", 3, [](Inputs& in) { return gather_items(in, in.values[2].list(), in.ints(1)); });
  table.add("TensorArrayConcatV3", 2, [](Inputs& in) { return concat_items(in, in.values[1].list()); }).output_names = {
      "value", "lengths"};
  table.add_compound("TensorArraySizeV3", 2, [](Expansion& out, const std::vector<int>& in, const Attrs&) {
    return out.emit("TensorListLength", {in[1]});
  });
  table.alias("NoOp", {"TensorArrayCloseV3"});
}

}  // namespace

void add_list_ops(OpTable& table) {
  add_tensor_list_ops(table);
  add_tensor_array_ops(table);
  // A list that was kept for the next run would have to be copied at each write.
  for (auto& [name, def] : table) {
    if (name.find("TensorList") != name.npos || name.starts_with("TensorArray")) def.source = GraphOp::Source::other;
  }
}

}  // namespace fragflow
