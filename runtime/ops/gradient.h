#pragma once

#include <any>
#include <functional>
#include <string_view>
#include <vector>

#include "fragflow/tensor.h"

namespace fragflow {

struct TapeNode;

/// What a gradient function knows of the forward call.
class Backprop {
 public:
  Backprop(const TapeNode& node, const Tensors& dys, int index, Tensors& shared);

  /// The gradient of the first output, and of all. An output that the loss did not use has zeros; an int32 or bool
  /// output has an undefined tensor.
  const Tensor& dy;
  const Tensors& dys;
  /// Which item of a list input is asked for.
  const int index;
  /// Empty at first, and common to the gradient functions of one call, for work that they share.
  Tensors& shared;

  /// A value that the gradient listed under `saves`: an input, item `item` of a list input, or "output".
  const Tensor& saved(std::string_view name, int item = 0) const;
  /// The shape of any input, or of "output".
  const Shape& shape(std::string_view name, int item = 0) const;
  /// The number of tensors under a name: a list's length, or 0 for an absent optional input.
  int count(std::string_view name) const;
  /// The forward kernel's attrs.
  template <typename Attrs>
  const Attrs& attrs() const {
    return std::any_cast<const Attrs&>(any_attrs());
  }

 private:
  const std::any& any_attrs() const;

  const TapeNode& node_;
};

/// A kernel's gradient: one function per input, written in public ops so that it is differentiable in turn, and called
/// only if needed. The tape sums its result over broadcast axes and checks the shape. Only float32 and complex64
/// inputs are ever asked for; one with no function here is an error then.
struct GradConfig {
  struct Input {
    /// As in the `KernelConfig`, less any "?" or "...".
    std::string_view name;
    /// The values to keep for this function; all others are freed after the forward pass.
    std::vector<std::string_view> saves;
    /// An undefined result means zeros.
    std::function<Tensor(const Backprop&)> gradient;
  };

  std::string_view kernel_name;
  std::vector<Input> gradients;
  /// If false, an output that the loss did not use has an undefined `dy`, which saves drawing its zeros.
  bool fills_unused_dys = true;
};

/// The gradient of an input that the output is piecewise constant in.
inline Tensor zero_gradient(const Backprop& /*unused*/) { return {}; }

/// Whether a tape would record an op on this tensor. If not, a kernel may fuse away values that gradients need.
bool is_watched(const Tensor& tensor);

}  // namespace fragflow
