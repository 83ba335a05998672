#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/keras/layers/length_vectors.h"
#include "runtime/formats/keras/lowering/layer_context.h"
#include "runtime/graph/lengths.h"

// The functions that a model lists among its layers: those of `keras.ops` in Keras 3, and TensorFlow's in Keras 2.

namespace fragflow {

/// An operation's arguments, by their places in its signature. An argument that is read without a fallback must be
/// there, and not be None. One that is never read is refused, so a bare call such as `c.flag(3);` accepts an argument
/// that changes no value.
class OperationCall {
 public:
  OperationCall(const LayerContext& l, std::string_view signature, bool is_tensorflow);

  /// Null if it is absent. It may be None.
  const Argument* find(int place) const;
  bool has(int place) const;
  const Argument& argument(int place) const;

  Flows flows(const Argument& given) const { return l_.call.tensors_in(given); }
  /// A tensor, an array or a number, or a list of them, which is stacked.
  Flow flow(const Argument& given) const;
  Tensor tensor(int place) const { return flow(argument(place)).values; }
  Tensor floats(int place) const { return cast(tensor(place), DType::float32); }
  /// The items of a list.
  Flows list(int place) const;
  /// Some arguments in the dtype that NumPy gives them together, or in `least`. Numbers but the first stay numbers.
  std::vector<Operand> operands(std::initializer_list<int> places, DType least = DType::boolean) const;

  bool flag(int place, bool fallback = false) const;
  double number(int place, std::optional<double> fallback = {}) const;
  int integer(int place, std::optional<int> fallback = {}) const;
  /// One whole number, or lists of them.
  std::vector<int> integers(int place) const;
  /// All for None.
  Axes axes(int place) const { return has(place) ? Axes{integers(place)} : Axes::all(); }
  /// Whole numbers that may follow from shapes.
  Lengths lengths(int place) const;
  /// The dtype that it names.
  DType dtype(int place, DType fallback) const { return has(place) ? keras_dtype(text(place)) : fallback; }
  std::string text(int place, const char* fallback = nullptr) const;
  /// One of some names in lower case, by default the first.
  std::string choice(int place, std::initializer_list<std::string_view> names) const;
  DataFormat data_format(int place) const;

  Tensor constant(HostTensor values) const { return l_.constant(std::move(values)); }
  /// 0, 1, 2 and so on. The length may be unknown.
  Tensor positions(const Length& length) const;
  /// Every argument that is given by position.
  Flows positional() const { return l_.call.positional(); }
  [[noreturn]] void refuse(int place, std::string_view expected) const;

  /// Otherwise it is one of `keras.ops`.
  const bool is_tensorflow;

 private:
  HostTensor constant_values(int place) const;

  const LayerContext& l_;
  std::vector<std::string_view> parameters_;
};

struct Operation {
  /// The parameters in order, with `|` between the names that one has in Keras and in TensorFlow.
  std::string_view signature;
  std::function<Flows(const OperationCall&)> lower;
};

class OperationTable : public std::map<std::string_view, Operation> {
 public:
  /// `names` are Keras's classes, which start with a capital, and TensorFlow's functions less their modules.
  void add(std::string_view names, std::string_view signature, const std::function<Flows(const OperationCall&)>& lower);
};

const OperationTable& operation_table();

void add_elementwise_operations(OperationTable& table);
void add_reducing_operations(OperationTable& table);
void add_shaping_operations(OperationTable& table);
void add_indexing_operations(OperationTable& table);
void add_image_operations(OperationTable& table);

/// A TensorFlowOpLayer.
Flows lower_node_layer(const LayerContext& l);

/// The values in the dtype that NumPy gives them together, or in `least`.
Tensors promoted(const Flows& flows, DType least = DType::boolean);
/// The values in order, as a vector.
Tensor flattened(const Tensor& x);
/// `x` as a dtype that Keras names. Integers of 8 and 16 bits wrap round.
Tensor cast_by_name(const Tensor& x, std::string_view dtype);

}  // namespace fragflow
