#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/formats/onnx/ops/op_table.h"

// What the families of simple ops share: lists that moved from an attribute to an input, and the declared integer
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

/// 0, 1, ... `count - 1`, as int32. A few stay on the host.
Tensor onnx_positions(const OpInputs& in, int count);
/// The numbers from 0 to `rank - 1`.
std::vector<int> onnx_all_axes(int rank);
/// A vector as a tensor of this rank that lies along one axis.
Tensor onnx_along_axis(const Tensor& vector, int axis, int rank);

/// The least and the greatest value of an integer type.
struct OnnxLimits {
  explicit OnnxLimits(OnnxType type);
  double least;
  double most;
};

/// A result of arithmetic, wrapped round if its type is an integer of fewer than 32 bits.
Tensor onnx_wrapped(const Tensor& x, OnnxType type);
/// Values that compare as int32 the way `x` does in its type. It is its own inverse, and changes only uint32.
Tensor onnx_ordered(const Tensor& x, OnnxType type);
/// The op `Cast`. All floats have 32 bits, so it does not round to 16.
Tensor onnx_cast(const Tensor& x, OnnxType from, OnnxType to);

}  // namespace fragflow
