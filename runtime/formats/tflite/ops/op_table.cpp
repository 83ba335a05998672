#include "runtime/formats/tflite/ops/op_table.h"

#include <iterator>

#include "runtime/core/expect.h"

namespace fragflow::tflite {

OpRow& OpRow::trains(std::initializer_list<int> operands, const std::vector<int>& order) {
  for (const int operand : operands) weights[operand] = order;
  return *this;
}

OpRow& RowTable::add(std::string_view name, Arity inputs, MakeOp make) {
  return (*this)[name] = {inputs, std::move(make)};
}

OpRow& RowTable::add_plain(std::string_view name, Arity inputs, const Op& op) {
  return add(name, inputs, [op](const Operator&) { return op; });
}

OpRow& RowTable::add_twin(std::string_view name, std::string_view twin,
                          const std::function<Attrs(const Operator&)>& attrs) {
  return add(name, op_table().at(twin).inputs,
             [=](const Operator& op) { return tensorflow_op(twin, op, attrs ? attrs(op) : Attrs{}); });
}

const RowTable& row_table() {
  static const RowTable table = [] {
    RowTable rows;
    add_math_rows(rows);
    add_shaping_rows(rows);
    add_indexing_rows(rows);
    add_network_rows(rows);
    add_recurrent_rows(rows);
    add_detection_rows(rows);
    rows["IF"].inputs = rows["WHILE"].inputs = {1, Arity::kMany};
    rows["STABLEHLO_COMPOSITE"].inputs = {0, Arity::kMany};
    rows["CALL_ONCE"].inputs = rows["VAR_HANDLE"].inputs = 0;
    rows["READ_VARIABLE"].inputs = 1;
    rows["ASSIGN_VARIABLE"].inputs = 2;
    return rows;
  }();
  return table;
}

const OpRow* find_row(const Operator& op) {
  const auto found = row_table().find(op.name);
  return found != row_table().end() && found->second.is_custom == op.is_custom ? &found->second : nullptr;
}

Op tensorflow_op(std::string_view name, const Operator& op, Attrs attrs) {
  const GraphOp& twin = op_table().at(name);
  if (twin.arithmetic_inputs != 0 && op.outputs[0]->dtype() == DType::int32)
    attrs["T"] = type_attr(*op.outputs[0]->type);
  return twin.bind(attrs);
}

Attr type_attr(const ElementType& type) {
  if (type.tensorflow_name.empty()) return type.dtype;
  return HeldType{type.tensorflow_name, type.dtype, type.bits, type.is_unsigned};
}

Activation activation_in(const Table& options, int slot) {
  static constexpr Activation kActivations[] = {[](const Tensor& x) { return x; }, relu,
                                                [](const Tensor& x) { return clip(x, -1, 1); }, relu6, tanh};
  const int code = options.scalar<std::uint8_t>(slot);
  if (code >= std::ssize(kActivations)) throw unimplemented("the fused activation is {}, expected 0 to 4", code);
  return kActivations[code];
}

Op activated(Op op, Activation activation) {
  return [op = std::move(op), activation](OpInputs& in) { return activation(op(in)[0]); };
}

Tensor with_bias(const Tensor& x, const Tensor& bias) {
  if (!bias.defined()) return x;
  const int channels = x.shape()[-1];
  if (bias.elements() != channels)
    throw invalid_argument("the bias has shape {}, expected {} values", bias.shape(), channels);
  return x + (bias.rank() == 1 ? bias : reshape(bias, {channels}));
}

}  // namespace fragflow::tflite
