#include <algorithm>
#include <utility>

#include "fragflow/shaping.h"
#include "runtime/core/expect.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/ops/sequences.h"
#include "runtime/graph/graph_ops.h"

// Ops that pass tensors on as they are, alone or in sequences.

namespace fragflow {
namespace {

constexpr int kMaxSequenceItems = 1 << 20;

Tensors& held_sequence(const OpInputs& in, int index) {
  auto* items = std::any_cast<Tensors>(object_contents(in.optional(index)));
  if (items == nullptr) throw invalid_argument("input {} is a tensor, expected a sequence", index);
  return *items;
}

/// The first input's items, to make a changed sequence from. They are copied only if something else refers to them.
Tensors taken_sequence(const OpInputs& in) {
  Tensors& items = held_sequence(in, 0);
  if (is_sole_owner(in.tensors[0])) return std::move(items);
  return items;
}

/// A position from `-size` to `last`, counted from the front. If the input is absent, `last`.
int sequence_position(const OpInputs& in, int index, int last) {
  const auto size = static_cast<int>(held_sequence(in, 0).size());
  const int position = in.has(index) ? in.integer(index) : last;
  if (position < -size || position > last) {
    throw invalid_argument("the position is {}, but the sequence has {} items", position, size);
  }
  return position < 0 ? position + size : position;
}

int last_sequence_item(const OpInputs& in) { return static_cast<int>(held_sequence(in, 0).size()) - 1; }

void expect_sequence_items(std::int64_t count) {
  if (count <= kMaxSequenceItems) return;
  throw resource_exhausted("the sequence has {} items, expected at most {}", count, kMaxSequenceItems);
}

OnnxOp split_to_sequence_op(const OnnxNode& node) {
  return [axis = node.get("axis", 0), keeps_axis = node.get("keepdims", true)](const OpInputs& in) {
    const int length = in[0].shape()[normalize_axis("axis", axis, in[0].rank())];
    if (in.has(1) && in[1].rank() > 0) return make_onnx_sequence(in, split_sizes(in[0], in.ints(1), axis));
    const int size = in.has(1) ? in.integer(1) : 1;
    expect_at_least("split", size, 1);
    expect_sequence_items(ceil_div(length, size));
    if (length == 0) return make_onnx_sequence(in, {});
    if (!in.has(1) && !keeps_axis) return make_onnx_sequence(in, unstack(in[0], axis));
    std::vector<int> sizes(length / size, size);
    if (length % size > 0) sizes.push_back(length % size);
    return make_onnx_sequence(in, split_sizes(in[0], sizes, axis));
  };
}

}  // namespace

Tensor make_onnx_sequence(const OpInputs& in, Tensors items) {
  expect_sequence_items(std::ssize(items));
  return make_object(std::move(items), in.constant(HostTensor::scalar(0)));
}

const Tensors& onnx_sequence_input(const OpInputs& in, int index) { return held_sequence(in, index); }

Tensor insert_in_onnx_sequence(const OpInputs& in) {
  const int position = sequence_position(in, 2, last_sequence_item(in) + 1);
  Tensors items = taken_sequence(in);
  items.insert(items.begin() + position, in[1]);
  return make_onnx_sequence(in, std::move(items));
}

void add_sequence_ops(OnnxTable& table) {
  table.add("Identity", 1, [](const OpInputs& in) { return in.tensors[0]; });
  table.add("SequenceEmpty", 0, [](const OpInputs& in) { return make_onnx_sequence(in, {}); })
      .typed_by([](const OnnxNode& node) { return std::vector{node.get("dtype", OnnxType::float32)}; });
  table.add("SequenceConstruct", {1, Arity::kMany},
            [](const OpInputs& in) { return make_onnx_sequence(in, in.all()); });
  table.add("SequenceInsert", {2, 3}, insert_in_onnx_sequence);
  table.add("SequenceErase", {1, 2}, [](const OpInputs& in) {
    const int position = sequence_position(in, 1, last_sequence_item(in));
    Tensors items = taken_sequence(in);
    items.erase(items.begin() + position);
    return make_onnx_sequence(in, std::move(items));
  });
  table.add("SequenceAt", 2,
            [](const OpInputs& in) { return held_sequence(in, 0)[sequence_position(in, 1, last_sequence_item(in))]; });
  table
      .add("SequenceLength", 1,
           [](const OpInputs& in) { return in.constant(HostTensor::scalar(last_sequence_item(in) + 1)); })
      .gives({OnnxType::int64});
  table.add_with_attrs("SplitToSequence", {1, 2}, split_to_sequence_op);
  table.add_with_attrs("ConcatFromSequence", 1, [](const OnnxNode& node) -> OnnxOp {
    return [axis = node.get<int>("axis"), is_new = node.get("new_axis", false)](const OpInputs& in) {
      return is_new ? stack(held_sequence(in, 0), axis) : concat(held_sequence(in, 0), axis);
    };
  });
}

}  // namespace fragflow
