#pragma once

#include <functional>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/graph/graph_ops.h"

namespace fragflow {

/// The inputs of an op, in the forms that public ops take. All but the tensors are read on the host.
struct Inputs {
  const Backend& backend;
  Tensors values{};

  int size() const { return static_cast<int>(values.size()); }
  /// Throws for a list.
  const Tensor& operator[](int index) const;
  /// Those from `first` up to, but without, `last`.
  Tensors range(int first, int last) const;
  Tensors all() const { return range(0, size()); }

  double number(int index) const;
  int integer(int index) const;
  std::vector<int> ints(int index) const;
  /// The same, which must be `count` of them.
  std::vector<int> ints(int index, int count) const;
  Paddings paddings(int index) const;

  /// A constant of the backend.
  Tensor host(HostTensor value) const { return host_tensor(std::move(value), backend); }
};

struct Outputs : Tensors {
  using Tensors::vector;
  Outputs(Tensors tensors) : Tensors{std::move(tensors)} {}
  Outputs(Tensor tensor) : Tensors{std::move(tensor)} {}
};

/// An op with its attributes parsed.
using Op = std::function<Outputs(Inputs&)>;

}  // namespace fragflow
