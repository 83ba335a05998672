#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/backend/host_tensor.h"

namespace fragflow {

/// A Python value in a call of a layer or of an operation.
struct Argument {
  enum class Kind { none, flag, integer, real, text, tensor, array, list, slice, ellipsis };

  bool is_number() const { return kind == Kind::flag || kind == Kind::integer || kind == Kind::real; }

  Kind kind = Kind::none;
  /// For a tensor, its place among the call's inputs.
  double number = 0;
  std::string text{};
  std::shared_ptr<const HostTensor> array{};
  /// Those of a list, or a slice's start, stop and step.
  std::vector<Argument> items{};
  /// Empty if it is given by position.
  std::string keyword{};
};

/// The dtype that stands in for one that Keras names.
DType keras_dtype(std::string_view name);

/// A number, an array, or lists of them that make a box.
HostTensor argument_values(const Argument& argument);

}  // namespace fragflow
