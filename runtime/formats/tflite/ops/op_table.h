#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string_view>
#include <vector>

#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/formats/tflite/schema.h"

// TensorFlow Lite's ops, in terms of TensorFlow's and of public ops. Their quantised operands and results are real
// numbers, and the lowering brings the results into range.

namespace fragflow::tflite {

/// Reads an operator's options. What it gives must not refer to the operator.
using MakeOp = std::function<Op(const Operator&)>;

struct OpRow {
  Arity inputs = 1;
  /// Unset for control flow and variables, which the lowering builds itself.
  MakeOp make{};
  bool is_custom = false;
  /// Whether it only moves or picks values, so that they stay within the range of its operands.
  bool keeps_range = false;
  /// Whether a constant that is added to its result is a bias.
  bool is_product = false;
  /// The operands that are trained if they are constants, each with the order of axes in which the op gets it.
  std::map<int, std::vector<int>> weights{};
  /// The operands that it updates in place. Their new values go in front of its results.
  std::vector<int> states{};

  OpRow& trains(std::initializer_list<int> operands, const std::vector<int>& order = {});
};

class RowTable : public std::map<std::string_view, OpRow> {
 public:
  OpRow& add(std::string_view name, Arity inputs, MakeOp make);
  /// Adds an op that has no options.
  OpRow& add_plain(std::string_view name, Arity inputs, const Op& op);
  /// Adds one of TensorFlow's ops under another name, with the same operands.
  OpRow& add_twin(std::string_view name, std::string_view twin,
                  const std::function<Attrs(const Operator&)>& attrs = {});
};

const RowTable& row_table();
/// Null for an op that fragflow lacks.
const OpRow* find_row(const Operator& op);

void add_math_rows(RowTable& table);
void add_shaping_rows(RowTable& table);
void add_indexing_rows(RowTable& table);
void add_network_rows(RowTable& table);
void add_recurrent_rows(RowTable& table);
void add_detection_rows(RowTable& table);

/// One of TensorFlow's ops, which works in the type of the operator's result if that is a plain integer.
Op tensorflow_op(std::string_view name, const Operator& op, Attrs attrs = {});
/// A type as the attribute of one of TensorFlow's ops.
Attr type_attr(const ElementType& type);

using Activation = Tensor (*)(const Tensor&);
/// The fused activation whose code is in this slot.
Activation activation_in(const Table& options, int slot);
/// An op with one result, and then an activation.
Op activated(Op op, Activation activation);

/// `x + bias`, where the bias may be undefined.
Tensor with_bias(const Tensor& x, const Tensor& bias);

}  // namespace fragflow::tflite
