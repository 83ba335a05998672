#pragma once

#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/models/graph.h"
#include "runtime/models/value.h"

namespace fragflow {

/// The inputs of an op, in the forms that public ops take. All but the tensors are read on the host.
struct Inputs {
  const Backend& backend;
  CallContext& context;
  Values values{};

  int size() const { return static_cast<int>(values.size()); }
  const Tensor& operator[](int index) const { return values[index].tensor(backend); }
  /// Those from `first` up to, but without, `last`.
  Tensors range(int first, int last) const;
  Tensors all() const { return range(0, size()); }
  /// A number if the input is a scalar on the host that can pass for one beside input `other`.
  Operand operand(int index, int other) const;

  double number(int index) const;
  int integer(int index) const;
  std::vector<int> ints(int index) const;
  /// The same, which must be `count` of them.
  std::vector<int> ints(int index, int count) const;
  Paddings paddings(int index) const;
  /// The truth of a condition: a scalar that is not zero, or any other tensor that is not empty.
  bool truth(int index) const;
};

}  // namespace fragflow
