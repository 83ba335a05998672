#include "runtime/formats/tfjs/ops/op_table.h"

#include "base/shapes.h"
#include "runtime/formats/tfjs/source_node.h"

namespace fragflow {
namespace {

/// The most outputs that a node may have.
constexpr int kMaxNodeOutputs = 65'536;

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

void add_control_ops(OpTable& table) {
  GraphOp& identity = table.add("IdentityN", {1, Arity::kMany}, [](OpInputs& in) { return std::move(in.tensors); });
  identity.forwards = true;
  identity.count_outputs = [](const NodeDef& node) { return static_cast<int>(node.inputs.size()); };
  (table["Identity"] = identity).inputs = 1;
  table["Identity"].count_outputs = nullptr;
  table.alias("Identity", {"Snapshot", "PlaceholderWithDefault", "PreventGradient", "CheckNumerics", "Print",
                           "LoopCond", "NextIteration"});
  table.add_with_attrs("EnsureShape", 1, ensure_shape_op);
  // The output carries only whether the node is alive.
  table.add("NoOp", {0, 1}, [](OpInputs& in) { return in.constant(HostTensor::scalar(0)); });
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

}  // namespace

int GraphOp::outputs(const NodeDef& node) const {
  return count_outputs ? count_outputs(node) : std::max(static_cast<int>(output_names.size()), 1);
}

Op GraphOp::bind(const Attrs& attrs) const {
  const std::optional<HeldType> type = attrs.held_type(attrs.contains("T") ? "T" : "Tout");
  if (arithmetic_inputs == 0 || !type || type->dtype != DType::int32) return make(attrs);
  return in_integer_type(make(attrs), arithmetic_inputs, *type);
}

GraphOp& OpTable::add(std::string_view name, Arity inputs, const Op& op) {
  return add_with_attrs(name, inputs, [op](const Attrs&) { return op; });
}

GraphOp& OpTable::add_with_attrs(std::string_view name, Arity inputs, std::function<Op(const Attrs&)> make) {
  return (*this)[name] = {.inputs = inputs, .make = std::move(make)};
}

void OpTable::alias(std::string_view name, std::initializer_list<std::string_view> others) {
  for (const std::string_view other : others) (*this)[other] = at(name);
}

const OpTable& op_table() {
  static const OpTable table = [] {
    OpTable ops;
    add_control_ops(ops);
    add_math_ops(ops);
    add_network_ops(ops);
    add_shaping_ops(ops);
    add_indexing_ops(ops);
    add_image_ops(ops);
    add_list_ops(ops);
    add_matrix_ops(ops);
    add_segment_ops(ops);
    add_typed_ops(ops);
    return ops;
  }();
  return table;
}

const std::vector<std::string_view>& output_names_of(std::string_view op) {
  static const std::vector<std::string_view> none;
  const auto def = op_table().find(op);
  return def == op_table().end() ? none : def->second.output_names;
}

int count_attr(const Attrs& attrs, std::string_view name) {
  const int count = attrs.get<int>(name);
  if (count < 0 || count > kMaxNodeOutputs) {
    throw invalid_argument("attribute {} is {}, expected 0 to {}", name, count, kMaxNodeOutputs);
  }
  return count;
}

DataFormat data_format_attr(const Attrs& attrs) {
  const auto format = attrs.get<std::string>("data_format", "NHWC");
  if (format == "NHWC" || format == "NDHWC") return DataFormat::channels_last;
  if (format == "NCHW" || format == "NCDHW") return DataFormat::channels_first;
  throw invalid_argument("data_format is {}, expected NHWC, NCHW, NDHWC or NCDHW", format);
}

Tensor input_gradient(const std::function<Tensor(const Tensor&)>& op, const Tensor& x, const Tensor& dy) {
  return vjp([&](const Tensors& inputs) { return Tensors{op(inputs[0])}; }, {x}, {dy})[0];
}

}  // namespace fragflow
