#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/backend/host_tensor.h"

namespace fragflow {

/// The inputs of a foreign op, in the forms that public ops take. A number or a list is read on the host. Unless its
/// input is a constant or shape arithmetic, the op then cannot be traced ahead, and reads the input back in each run.
struct OpInputs {
  const Backend& backend;
  Tensors tensors{};

  int size() const { return static_cast<int>(tensors.size()); }
  /// Whether an optional input is there. It takes any index.
  bool has(int index) const { return index < size() && tensors[index].defined(); }
  /// Throws if it is absent, or is a list.
  const Tensor& operator[](int index) const;
  /// Undefined if it is absent.
  Tensor optional(int index) const { return has(index) ? tensors[index] : Tensor{}; }
  /// Those from `first` up to, but without, `last`.
  Tensors range(int first, int last) const;
  Tensors all() const { return range(0, size()); }
  /// A number if the input is a scalar on the host that can pass for one beside input `other`.
  Operand operand(int index, int other) const;

  /// These two take a tensor of one element, of any rank.
  double number(int index) const;
  int integer(int index) const;
  std::vector<int> ints(int index) const;
  /// The same, which must be `count` of them.
  std::vector<int> ints(int index, int count) const;
  std::vector<double> numbers(int index) const;
  Paddings paddings(int index) const;

  /// A tensor that stays on the host, such as a shape.
  Tensor constant(HostTensor values) const { return host_tensor(std::move(values), backend); }
  /// 0, 1, ... `count - 1` as an int32 vector. A short one stays on the host.
  Tensor positions(int count) const;
};

/// What a foreign op gives: a tensor, or several. One that nothing reads may be undefined.
struct OpResults : Tensors {
  using Tensors::vector;
  OpResults(Tensors tensors) : Tensors{std::move(tensors)} {}
  OpResults(Tensor tensor) : Tensors{std::move(tensor)} {}
};

/// How many inputs a node may list.
struct Arity {
  static constexpr int kMany = std::numeric_limits<int>::max();

  Arity(int exactly) : least{exactly}, most{exactly} {}
  Arity(int least, int most) : least{least}, most{most} {}

  /// Throws unless a node may list `count` inputs.
  void expect(std::size_t count) const;

  int least;
  int most;
};

}  // namespace fragflow
