#include "runtime/models/ops/op_table.h"

namespace fragflow {
namespace {

/// The most outputs that a node may have.
constexpr int kMaxNodeOutputs = 65'536;

Values switch_value(Inputs& in) {
  return in.number(1) != 0 ? Values{Value{}, in.values[0]} : Values{in.values[0], Value{}};
}

Values merge_values(Inputs& in) {
  for (int index = 0; index < in.size(); ++index) {
    if (in.values[index].alive()) return {in.values[index], HostTensor::scalar(index)};
  }
  return Values(2);
}

void add_control_ops(OpTable& table) {
  const auto add = [&](std::string_view name, GraphOp::Arity inputs, const Op& op) -> GraphOp& {
    GraphOp& def = table.add(name, inputs, op);
    def.source = GraphOp::Source::other;
    return def;
  };
  GraphOp& identity = add("IdentityN", {1, GraphOp::kMany}, [](Inputs& in) { return in.values; });
  identity.forwards = true;
  identity.count_outputs = [](const Node& node) { return static_cast<int>(node.inputs.size()); };
  (table["Identity"] = identity).inputs = 1;
  table.alias("Identity", {"Snapshot", "PlaceholderWithDefault", "PreventGradient", "EnsureShape", "CheckNumerics",
                           "Print", "LoopCond", "NextIteration"});
  // The output carries only whether the node is alive.
  add("NoOp", {0, 1}, [](Inputs&) { return HostTensor::scalar(0); });
  table.alias("NoOp", {"Assert"});
  add("Switch", 2, switch_value).output_names = {"output_false", "output_true"};
  add("Merge", {1, GraphOp::kMany}, merge_values).output_names = {"output", "value_index"};

  // These need more than their inputs, so the lowering builds them.
  table["Const"].inputs = table["Placeholder"].inputs = 0;
  table["Enter"].inputs = table["Exit"].inputs = 1;
  table["InTraining"].inputs = 2;
  table["Call"].inputs = table["While"].inputs = table["PartitionedCall"].inputs = {0, GraphOp::kMany};
  table["If"].inputs = table["Case"].inputs = {1, GraphOp::kMany};
  table.alias("While", {"StatelessWhile"});
  table.alias("If", {"StatelessIf"});
  table.alias("Case", {"StatelessCase"});
  table.alias("PartitionedCall", {"StatefulPartitionedCall"});
}

}  // namespace

GraphOp& OpTable::add(std::string_view name, GraphOp::Arity inputs, const Op& op) {
  return add_with_attrs(name, inputs, [op](const Attrs&) { return op; });
}

GraphOp& OpTable::add_with_attrs(std::string_view name, GraphOp::Arity inputs, std::function<Op(const Attrs&)> make) {
  return (*this)[name] = {.inputs = inputs, .make = std::move(make)};
}

GraphOp& OpTable::add_compound(std::string_view name, GraphOp::Arity inputs, decltype(GraphOp::expand) expand) {
  return (*this)[name] = {.inputs = inputs, .expand = std::move(expand)};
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
    return ops;
  }();
  return table;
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
