#include <algorithm>
#include <numeric>

#include "runtime/core/apply.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/graph/passes/reordered.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/batch_norm.h"
#include "runtime/ops/joining.h"
#include "runtime/ops/reductions.h"
#include "runtime/ops/shaping.h"
#include "runtime/ops/slicing.h"
#include "runtime/ops/softmax.h"

// A reader writes a channels-first convolution as a transpose, the convolution, and a transpose back. This pass puts
// off the transpose back for as long as the ops that follow can work with the channels last. It then meets the
// transpose before the next convolution, and the two cancel.

namespace fragflow {
namespace {

/// A list with an entry for each axis, with the second moved to the end.
template <typename T>
std::vector<T> with_channels_last(std::vector<T> entries) {
  std::rotate(entries.begin() + 1, entries.begin() + 2, entries.end());
  return entries;
}

/// The permutation that moves the channels to the end, or back.
std::vector<int> channel_move(int rank, bool to_last) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, to_last ? axes.begin() + 2 : axes.end() - 1, axes.end());
  return axes;
}

/// Where an axis lies once the channels are last.
int moved_axis(int axis, int rank) { return channel_move(rank, false)[normalize_axis("axis", axis, rank)]; }

/// A value in either form, or in both. Each is made when it is first needed.
struct EitherForm {
  Tensor plain{};
  /// With axis 1 at the end.
  Tensor last{};

  /// Or in neither, where transposes and reshapes have led from the last form, as they do to shuffle channels.
  std::optional<Reordered> other{};

  static EitherForm of(const Reordered& x) {
    if (x.is_in_order()) return {x.tensor()};
    const auto rank = static_cast<int>(x.order.size());
    const Reordered moved = x.transposed(channel_move(rank, true));
    return rank > 2 && moved.is_in_order() ? EitherForm{.last = moved.tensor()} : EitherForm{.other = x};
  }

  /// Its form that is not plain, if it has one.
  std::optional<Reordered> reordered() const {
    return last.defined() ? Reordered{last, channel_move(last.rank(), false)} : other;
  }

  const Tensor& as_plain() {
    if (const auto x = reordered(); x && !plain.defined()) plain = x->tensor();
    return plain;
  }

  /// As an operand that broadcasts to a result of this rank.
  Tensor as_last(int rank) {
    if (last.defined() && last.rank() == rank) return last;
    if (other && other->stored.rank() == rank) return last = other->transposed(channel_move(rank, true)).tensor();
    if (!as_plain().defined() || plain.rank() == 0) return plain;
    const Shape shape = with_rank(plain.shape(), rank);
    const Shape moved = with_channels_last(shape.dims());
    // A value for each channel is a vector, as it is in a channels-last network.
    if (shape[1] == shape.elements()) return reshape(plain, {shape[1]});
    const Tensor whole = plain.rank() == rank ? plain : reshape(plain, shape);
    const Tensor result = shape[1] == 1 ? reshape(whole, moved) : transpose(whole, channel_move(rank, true));
    return plain.rank() == rank ? last = result : result;
  }
};

template <typename Attrs>
Attrs with_moved(const Node& node, int Attrs::*axis, int rank) {
  Attrs attrs = node.attrs_as<Attrs>();
  attrs.*axis = moved_axis(attrs.*axis, rank);
  return attrs;
}

template <typename Attrs, typename T>
Attrs with_moved(Attrs attrs, std::vector<T> Attrs::*list, int rank, std::type_identity_t<T> rest = {}) {
  (attrs.*list).resize(rank, rest);
  attrs.*list = with_channels_last(attrs.*list);
  return attrs;
}

std::optional<std::any> moved_reduction(ReduceAttrs attrs, int rank) {
  if (!attrs.axes.list()) return attrs;
  std::vector<int> axes = *attrs.axes.list();
  for (int& axis : axes) axis = moved_axis(axis, rank);
  // What is left must be in its old order: it is if the channels go, or all that they passed.
  const bool keeps_channels = std::ranges::count(axes, rank - 1) == 0;
  if (!attrs.keep_dims && keeps_channels && std::ssize(axes) - std::ranges::count(axes, 0) < rank - 2) return {};
  attrs.axes = axes;
  return attrs;
}

std::optional<std::any> moved_strided_slice(StridedSliceAttrs attrs, int rank) {
  if ((attrs.ellipsis_mask | attrs.new_axis_mask | attrs.shrink_axis_mask) != 0) return {};
  const int unnamed = -1 << attrs.begin.size();
  for (int* mask : {&attrs.begin_mask, &attrs.end_mask}) {
    const int old = std::exchange(*mask, 0) | unnamed;
    for (int axis = 0; axis < rank; ++axis) *mask |= ((old >> axis) & 1) << moved_axis(axis, rank);
  }
  for (std::vector<int>* list : {&attrs.begin, &attrs.end, &attrs.strides}) {
    list->resize(rank, 1);
    *list = with_channels_last(*list);
  }
  return attrs;
}

/// The attrs with which a node does the same on inputs of this rank whose channels are last, if there are any.
std::optional<std::any> moved_attrs(const Node& node, int rank) {
  if (node.op->fusion == Fusion::elementwise || node.is(kBatchNorm)) return node.attrs;
  if (node.is(kConcat)) return with_moved(node, &JoinAttrs::axis, rank);
  if (node.is(kSplit)) return with_moved(node, &SplitAttrs::axis, rank);
  if (node.is(kSoftmax) || node.is(kLogSoftmax)) return with_moved(node, &SoftmaxAttrs::axis, rank);
  if (node.is(kPad)) return with_moved(node.attrs_as<ConstantPadAttrs>(), &ConstantPadAttrs::paddings, rank);
  if (node.is(kMirrorPad)) return with_moved(node.attrs_as<MirrorPadAttrs>(), &MirrorPadAttrs::paddings, rank);
  if (node.is(kTile)) return with_moved(node.attrs_as<TileAttrs>(), &TileAttrs::reps, rank);
  if (node.is(kStridedSlice)) return moved_strided_slice(node.attrs_as<StridedSliceAttrs>(), rank);
  if (node.is(kSlice)) {
    return with_moved(with_moved(node.attrs_as<SliceAttrs>(), &SliceAttrs::begin, rank), &SliceAttrs::size, rank, -1);
  }
  if (const auto* attrs = std::any_cast<ReduceAttrs>(&node.attrs)) return moved_reduction(*attrs, rank);
  return {};
}

std::optional<std::vector<EitherForm>> move_transpose(const Node& node, EitherForm& x) {
  const int rank = node.types[0]->shape.rank();
  const std::vector<int>& perm = node.attrs_as<TransposeAttrs>().perm;
  if (perm.empty()) return {};
  if (const auto reordered = x.reordered()) return {{EitherForm::of(reordered->transposed(perm))}};
  if (rank < 3) return {};
  if (perm == channel_move(rank, false)) return {{{.last = x.plain}}};
  if (perm == channel_move(rank, true)) return {{{x.last = transpose(x.plain, perm)}}};
  return {};
}

std::optional<std::vector<EitherForm>> move_reshape(const Shape& target, const EitherForm& x) {
  const std::optional<Reordered> reordered = x.reordered();
  if (!reordered || x.plain.defined()) return {};
  // What ends as an image most likely goes on to a convolution.
  const auto result = reordered->reshaped(target, x.other && target.rank() > 3 ? std::optional{1} : std::nullopt);
  if (!result) return {};
  return {{EitherForm::of(*result)}};
}

/// The node's outputs, if it can leave its inputs' channels last.
std::optional<std::vector<EitherForm>> move_node(const Node& node, const std::vector<EitherForm*>& inputs) {
  if (node.types.empty() || !node.types[0] || node.op->is_composite()) return {};
  if (node.is(kTranspose)) return move_transpose(node, *inputs[0]);
  if (node.is(kReshape) || node.is(kExpandDims) || node.is(kSqueeze))
    return move_reshape(node.types[0]->shape, *inputs[0]);
  int rank = 0;
  for (const EitherForm* input : inputs) rank = std::max(rank, input->last.defined() ? input->last.rank() : 0);
  if (rank == 0 || rank < node.types[0]->shape.rank()) return {};
  const std::optional<std::any> attrs = moved_attrs(node, rank);
  if (!attrs) return {};
  Tensors moved;
  for (EitherForm* input : inputs) {
    const Tensor operand = input->as_last(rank);
    const bool broadcasts = node.op->fusion == Fusion::elementwise || node.is(kBatchNorm);
    moved.push_back(broadcasts || operand.rank() == rank
                        ? operand
                        : reshape(operand, with_channels_last(input->plain.shape().dims())));
  }
  std::vector<EitherForm> outputs;
  for (const Tensor& output : apply_all(*node.op, moved, *attrs)) {
    outputs.push_back(output.rank() == rank ? EitherForm{.last = output} : EitherForm{output});
  }
  return outputs;
}

}  // namespace

Graph move_channels_last(const Graph& graph, const std::optional<Backend>& backend) {
  Tracer tracer{{backend}};
  std::vector<std::vector<EitherForm>> values(graph.nodes.size());
  for (const int argument : graph.arguments) values[argument] = {{tracer.argument(graph.nodes[argument].types[0])}};
  EitherForm absent;
  const auto value_at = [&](const Edge& edge) { return edge ? &values[edge.node][edge.output] : &absent; };
  const auto plain_at = [&](const Edges& edges) {
    Tensors tensors;
    for (const Edge& edge : edges) tensors.push_back(value_at(edge)->as_plain());
    return tensors;
  };
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.is(kArgument)) continue;
    tracer.origin = node.origin;
    std::vector<EitherForm*> inputs;
    for (const Edge& edge : node.inputs) inputs.push_back(value_at(edge));
    if (auto moved = move_node(node, inputs)) {
      values[index] = std::move(*moved);
    } else {
      for (const Tensor& output : tracer.add(node, plain_at(node.inputs))) values[index].push_back({output});
    }
  }
  return tracer.finish(plain_at(graph.results));
}

}  // namespace fragflow
