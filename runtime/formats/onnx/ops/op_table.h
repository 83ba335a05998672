#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/formats/common/op_inputs.h"
#include "runtime/formats/onnx/node.h"

// ONNX's ops, in terms of public ops. Two rows:
//
//   table.add("Neg", 1, [](const OpInputs& in) { return -in[0]; });
//   table.add_with_attrs("ArgMax", 1, [](const OnnxNode& node) -> OnnxOp {
//     return [axis = node.get("axis", 0)](const OpInputs& in) { return argmax(in[0], axis); };
//   }).gives({OnnxType::int64});

namespace fragflow {

/// An op with its attributes parsed. It is traced once its inputs' shapes are known, or run at once if it needs values.
using OnnxOp = std::function<OpResults(const OpInputs& in)>;

struct OnnxRow {
  /// An input that the op wants with its axes in another order, as a convolution does its filter. The op's function
  /// ALWAYS gets it in that order: the loader stores a weight so if all its readers agree, and else transposes it.
  struct Filter {
    int input = -1;
    /// As for `transpose`, for an input of this rank. The rank is unchecked: give nothing to leave the input as it is.
    std::function<std::vector<int>(int rank)> axes{};
  };

  /// The loader checks that the first `least` are present.
  Arity inputs = 1;
  std::function<OnnxOp(const OnnxNode&)> make{};
  /// The outputs' element types, of which the last stands for all further ones. If unset, that of the first input.
  std::function<std::vector<OnnxType>(const OnnxNode&)> output_types{};
  std::function<Filter(const OnnxNode&)> filter{};
  /// The inputs that are filters, matrices, tables, scales or biases: a float weight that reaches one can be trained.
  std::vector<int> parameters{};

  OnnxRow& gives(std::vector<OnnxType> types);
  OnnxRow& typed_by(decltype(output_types) rule);
  /// Its outputs have the element type of this input.
  OnnxRow& typed_like(int input);
  OnnxRow& with_filter(decltype(filter) rule);
  OnnxRow& trains(std::vector<int> weights);
};

/// By name. An op outside the standard domain has its domain in front: "com.microsoft.QGemm". A row serves all opsets.
class OnnxTable : public std::map<std::string, OnnxRow, std::less<>> {
 public:
  /// Adds an op that has no attributes.
  OnnxRow& add(std::string name, Arity inputs, OnnxOp op);
  OnnxRow& add_with_attrs(std::string name, Arity inputs, decltype(OnnxRow::make) make);
};

/// All ops but `Constant`, `If`, `Loop` and `Scan`, which the loader builds.
const OnnxTable& onnx_table();

void add_math_ops(OnnxTable& table);
void add_reduction_ops(OnnxTable& table);
void add_shaping_ops(OnnxTable& table);
void add_indexing_ops(OnnxTable& table);
void add_quantization_ops(OnnxTable& table);

void add_convolution_ops(OnnxTable& table);
void add_pool_ops(OnnxTable& table);
void add_product_ops(OnnxTable& table);
void add_resize_ops(OnnxTable& table);
void add_normalization_ops(OnnxTable& table);
void add_image_ops(OnnxTable& table);
void add_recurrent_ops(OnnxTable& table);
void add_attention_ops(OnnxTable& table);
void add_signal_ops(OnnxTable& table);
void add_loss_ops(OnnxTable& table);
void add_random_ops(OnnxTable& table);
/// Also `Identity`.
void add_sequence_ops(OnnxTable& table);

}  // namespace fragflow
