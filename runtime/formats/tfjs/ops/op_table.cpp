#include "runtime/formats/tfjs/ops/op_table.h"

#include <algorithm>

#include "runtime/formats/tfjs/source_node.h"

namespace fragflow {
namespace {

/// The most outputs that a node may have.
constexpr int kMaxNodeOutputs = 65'536;

const std::vector<std::string_view>& output_names_of_op(std::string_view op) {
  static const std::vector<std::string_view> none;
  const auto def = op_table().find(op);
  return def == op_table().end() ? none : def->second.output_names;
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

int first_result_of(std::string_view op, const Attrs& attrs, std::string_view output_name) {
  const std::vector<std::string_view>& names = output_names_of_op(op);
  if (names.empty()) return 0;
  const auto found = std::ranges::find(names, output_name);
  if (found == names.end()) throw invalid_argument("{} has no output named {}", op, output_name);
  // Its first output is a list of splits. No other op with several outputs has a list among them.
  if (op == "RaggedGather" && found != names.begin()) return count_attr(attrs, "OUTPUT_RAGGED_RANK");
  return static_cast<int>(found - names.begin());
}

std::string result_label(std::string_view op, const Attrs& attrs, int result) {
  std::string label = fmt::format("output:{}", result);
  for (const std::string_view name : output_names_of_op(op)) {
    if (const int first = first_result_of(op, attrs, name); first <= result)
      label = fmt::format("{}:{}", name, result - first);
  }
  return label;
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
