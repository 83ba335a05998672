#pragma once

#include <optional>
#include <vector>

#include "fragflow/tensor.h"

namespace fragflow {

/// A transpose that is put off: it stands for `transpose(stored, order)`.
struct Reordered {
  Tensor stored{};
  std::vector<int> order{};

  Shape shape() const;
  /// Whether it takes no more than a reshape.
  bool is_in_order() const;
  /// The value that it stands for.
  Tensor tensor() const;

  Reordered transposed(const std::vector<int>& perm) const;
  /// The same elements in another shape, with the axes that are split or merged in one piece. If the stored axes do not
  /// allow that, they are transposed so that axis `last` of the new shape lies at the end. With no `last`, or if that
  /// axis cannot be moved alone, there is no result.
  std::optional<Reordered> reshaped(const Shape& target, std::optional<int> last = {}) const;
};

}  // namespace fragflow
