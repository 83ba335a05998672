#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/formats/onnx/ops/op_table.h"

// What the families of ops share: attributes that only old opsets have, vectors as matrices, and the declared integer
// types.

namespace fragflow {

/// A list of integers that is an attribute in old opsets, and an input in newer ones.
class OnnxList {
 public:
  /// An attribute's entries past int32 are refused or, with `clamps`, brought into its range.
  OnnxList(const OnnxNode& node, std::string_view attribute, int input, bool clamps = false);

  /// Nothing if the node has neither.
  std::optional<std::vector<int>> find(const OpInputs& in) const;
  std::vector<int> get(const OpInputs& in) const;

 private:
  std::optional<std::vector<int>> attribute_;
  int input_;
};

/// Whether a node from before opset 7 has an `is_test` of 0. One without it is in test mode, as in the later opsets.
bool denies_test_mode(const OnnxNode& node);

/// Calls `product` as NumPy does `matmul`: a vector is one row on the left, and one column on the right.
Tensor onnx_matrix_product(const Tensor& a, const Tensor& b,
                           const std::function<Tensor(const Tensor&, const Tensor&)>& product);

/// The least and the greatest value of an integer type.
struct OnnxLimits {
  explicit OnnxLimits(OnnxType type);
  double least;
  double most;
};

/// A result of arithmetic, wrapped round if its type is an integer of fewer than 32 bits.
Tensor onnx_wrapped(const Tensor& x, OnnxType type);
/// Integers as floats that keep 32 bits under half precision too.
Tensor onnx_estimate(const Tensor& x);
/// `y`, a result of a 64-bit type, but a run in which it does not fit int32 throws. Such a result is off by a multiple
/// of 2^32, which shows against `estimate`, the same arithmetic on `onnx_estimate`s.
Tensor onnx_checked(const Tensor& y, const Tensor& estimate, OnnxType type);
/// Values that compare as int32 the way `x` does in its type. It is its own inverse, and changes only uint32.
Tensor onnx_ordered(const Tensor& x, OnnxType type);
/// The op `Cast`. All floats have 32 bits, so it does not round to 16.
Tensor onnx_cast(const Tensor& x, OnnxType from, OnnxType to);

}  // namespace fragflow
