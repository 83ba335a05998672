#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "runtime/formats/common/op_inputs.h"
#include "runtime/formats/tfjs/graph_def.h"
#include "runtime/graph/graph_ops.h"

// TensorFlow's ops, in terms of public ops.

namespace fragflow {

/// An op with its attributes parsed.
using Op = std::function<OpResults(OpInputs&)>;

struct GraphOp {
  Arity inputs = 1;
  /// Parses the attributes. Unset for the ops that the lowering builds itself.
  std::function<Op(const Attrs&)> make{};
  /// If its result can leave the range of its integer type, the inputs that have that type, as bits.
  unsigned arithmetic_inputs = 0;
  /// Whether its outputs are its inputs, so that it needs no node.
  bool forwards = false;
  /// TensorFlow's names for the outputs of an op with several. Edges inside functions use them.
  std::vector<std::string_view> output_names{};
  /// The number of outputs, if it follows from the node.
  std::function<int(const NodeDef&)> count_outputs{};

  int outputs(const NodeDef& node) const;
  /// The op, in the integer type of its attributes.
  Op bind(const Attrs& attrs) const;
};

class OpTable : public std::map<std::string_view, GraphOp> {
 public:
  /// Adds an op that has no attributes.
  GraphOp& add(std::string_view name, Arity inputs, const Op& op);
  /// Adds an op whose attributes `make` parses.
  GraphOp& add_with_attrs(std::string_view name, Arity inputs, std::function<Op(const Attrs&)> make);
  /// Adds further names for an op.
  void alias(std::string_view name, std::initializer_list<std::string_view> others);
};

const OpTable& op_table();

void add_control_ops(OpTable& table);
void add_math_ops(OpTable& table);
void add_network_ops(OpTable& table);
void add_shaping_ops(OpTable& table);
void add_indexing_ops(OpTable& table);
void add_image_ops(OpTable& table);
void add_list_ops(OpTable& table);
void add_matrix_ops(OpTable& table);
void add_segment_ops(OpTable& table);
void add_typed_ops(OpTable& table);

/// An arithmetic op on integers of a type that int32 stands in for: it wraps round if that is narrower, and refuses
/// a result that int32 cannot hold if it is wider.
Op in_integer_type(Op op, unsigned arithmetic_inputs, const HeldType& type);
/// For a Cast of a Cast to a wide integer, an op that works from its second input, what was first cast. Or else null.
Op double_cast_op(const Attrs& second, const Attrs& first);

/// Throws if indices are on the host, and one is out of range. Several bounds go with the coordinates on the last axis.
void check_host_indices(const Tensor& indices, const Shape& bounds);

/// An attribute that counts inputs or outputs.
int count_attr(const Attrs& attrs, std::string_view name);
/// The `data_format` attribute.
DataFormat data_format_attr(const Attrs& attrs);
/// The gradient for `x` of an op on it, for TensorFlow's gradient ops.
Tensor input_gradient(const std::function<Tensor(const Tensor&)>& op, const Tensor& x, const Tensor& dy);

}  // namespace fragflow
