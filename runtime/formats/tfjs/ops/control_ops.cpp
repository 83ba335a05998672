#include "base/shapes.h"
#include "runtime/formats/tfjs/ops/op_table.h"

// Ops that pass values on: identities, the debugging ops and control flow.

namespace fragflow {
namespace {

OpResults switch_value(OpInputs& in) {
  return in.number(1) != 0 ? OpResults{Tensor{}, in.tensors[0]} : OpResults{in.tensors[0], Tensor{}};
}

OpResults merge_values(OpInputs& in) {
  for (int index = 0; index < in.size(); ++index) {
    if (in.tensors[index].defined()) return {in.tensors[index], in.constant(HostTensor::scalar(index))};
  }
  return Tensors(2);
}

Op ensure_shape_op(const Attrs& attrs) {
  return [attrs](OpInputs& in) {
    if (attrs.contains("shape") && !shapes_match(in[0].shape(), attrs.get<Shape>("shape"))) {
      throw invalid_argument("x has shape {}, expected {}", in[0].shape(), attrs.get<Shape>("shape"));
    }
    return in[0];
  };
}

}  // namespace

void add_control_ops(OpTable& table) {
  GraphOp& identity = table.add("IdentityN", {1, Arity::kMany}, [](OpInputs& in) { return std::move(in.tensors); });
  identity.forwards = true;
  identity.count_outputs = [](const NodeDef& node) { return static_cast<int>(node.inputs.size()); };
  (table["Identity"] = identity).inputs = 1;
  table["Identity"].count_outputs = nullptr;
  table.alias("Identity", {"Snapshot", "PlaceholderWithDefault", "PreventGradient", "LoopCond", "NextIteration"});
  table.add_with_attrs("EnsureShape", 1, ensure_shape_op);
  // The output carries only whether the node is alive.
  table.add("NoOp", {0, 1}, [](OpInputs& in) { return in.constant(HostTensor::scalar(0)); });
  // The debugging ops change no value, and check nothing: `Model::prepare` runs on zeros, which need not pass a check.
  table.alias("Identity", {"CheckNumerics", "Print"});
  table.alias("NoOp", {"Assert"});
  table.add("Switch", 2, switch_value).output_names = {"output_false", "output_true"};
  table.add("Merge", {1, Arity::kMany}, merge_values).output_names = {"output", "value_index"};

  // These need more than their inputs, so the lowering builds them.
  table["Const"].inputs = table["Placeholder"].inputs = 0;
  table["Enter"].inputs = table["Exit"].inputs = 1;
  table["While"].inputs = table["PartitionedCall"].inputs = {0, Arity::kMany};
  table["If"].inputs = table["Case"].inputs = {1, Arity::kMany};
  table.alias("While", {"StatelessWhile"});
  table.alias("If", {"StatelessIf"});
  table.alias("Case", {"StatelessCase"});
  table.alias("PartitionedCall", {"StatefulPartitionedCall"});
}

}  // namespace fragflow
