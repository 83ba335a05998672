#pragma once

#include <any>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/core/op_def.h"

namespace fragflow {

/// A call as a tape keeps it.
struct RecordedCall {
  /// An input or output: always its type, but its values only if a needed gradient asked for them.
  struct Value {
    /// 0 for an absent optional input.
    std::uint64_t id = 0;
    TensorType type{};
    bool is_watched = false;
    Tensor saved{};
  };

  const OpDef* op;
  std::any attrs;
  std::vector<Value> inputs{};
  std::vector<Value> outputs{};
};

/// What a gradient function knows of the forward call.
class Backprop {
 public:
  Backprop(const RecordedCall& call, const Tensors& dys, std::size_t position, Tensors& shared);

  const OpDef& op;
  /// The gradient of the first output, and of all. An output that the loss did not use has zeros; an int32 or bool
  /// output has an undefined tensor.
  const Tensor& dy;
  const Tensors& dys;
  /// Which input is asked for: among all, and within a list.
  const std::size_t position;
  const int index;
  /// Empty at first, and common to the gradient functions of one call, for work that they share.
  Tensors& shared;

  /// A value that the gradient listed under `saves`: an input, item `item` of a list input, or "output".
  const Tensor& saved(std::string_view name, int item = 0) const;
  /// The type or the shape of any input, or of "output".
  const TensorType& type(std::string_view name, int item = 0) const;
  const Shape& shape(std::string_view name, int item = 0) const { return type(name, item).shape; }
  /// The number of tensors under a name: a list's length, or 0 for an absent optional input.
  int count(std::string_view name) const { return static_cast<int>(values(name).size()); }
  /// The forward call's attrs.
  template <typename Attrs>
  const Attrs& attrs() const {
    return std::any_cast<const Attrs&>(call_.attrs);
  }

 private:
  std::span<const RecordedCall::Value> values(std::string_view name) const;

  const RecordedCall& call_;
};

/// The gradient of an input that the output is piecewise constant in.
inline Tensor zero_gradient(const Backprop& /*unused*/) { return {}; }
/// The gradient of an input that the output is a copy of, or a broadcast of.
inline Tensor pass_gradient(const Backprop& g) { return g.dy; }

}  // namespace fragflow
