#include "runtime/formats/onnx/ops/op_table.h"

namespace fragflow {

OnnxRow& OnnxRow::gives(std::vector<OnnxType> types) {
  return typed_by([types = std::move(types)](const OnnxNode&) { return types; });
}

OnnxRow& OnnxRow::typed_by(decltype(output_types) rule) {
  output_types = std::move(rule);
  return *this;
}

OnnxRow& OnnxRow::typed_like(int input) {
  return typed_by([input](const OnnxNode& node) { return std::vector{node.type(input)}; });
}

OnnxRow& OnnxRow::with_filter(decltype(filter) rule) {
  filter = std::move(rule);
  return *this;
}

OnnxRow& OnnxRow::trains(std::vector<int> weights) {
  parameters = std::move(weights);
  return *this;
}

OnnxRow& OnnxTable::add(std::string name, Arity inputs, OnnxOp op) {
  return add_with_attrs(std::move(name), inputs, [op = std::move(op)](const OnnxNode&) { return op; });
}

OnnxRow& OnnxTable::add_with_attrs(std::string name, Arity inputs, decltype(OnnxRow::make) make) {
  return (*this)[std::move(name)] = {.inputs = inputs, .make = std::move(make)};
}

const OnnxTable& onnx_table() {
  static const OnnxTable table = [] {
    OnnxTable ops;
    add_math_ops(ops);
    add_reduction_ops(ops);
    add_shaping_ops(ops);
    add_indexing_ops(ops);
    add_quantization_ops(ops);
    add_sequence_ops(ops);
    add_convolution_ops(ops);
    add_pool_ops(ops);
    add_product_ops(ops);
    add_resize_ops(ops);
    add_normalization_ops(ops);
    add_image_ops(ops);
    add_recurrent_ops(ops);
    add_attention_ops(ops);
    add_signal_ops(ops);
    add_loss_ops(ops);
    add_random_ops(ops);
    return ops;
  }();
  return table;
}

}  // namespace fragflow
