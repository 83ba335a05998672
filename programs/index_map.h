#pragma once

#include <optional>
#include <vector>

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// An axis of a copy's output. Its position `i` reads position `begin + i * step` of an axis of the source.
struct MappedAxis {
  int length = 1;  ///< In the output.
  int size = 1;    ///< In the source.
  int stride = 0;  ///< Between the source's positions, in elements.
  int begin = 0;
  int step = 1;

  /// An axis that repeats one position.
  static MappedAxis broadcast(int length) { return {.length = length, .step = 0}; }
  bool is_whole() const { return length == size && begin == 0 && step == 1; }
};

/// What a position outside the source's axis reads.
enum class Border { fill, wrap, reflect, symmetric };

/// Where each element of a slice, padding, tiling, reversal, broadcast or transpose comes from.
struct IndexMap {
  /// The map that changes nothing.
  explicit IndexMap(const Shape& source);

  Shape output_shape() const;
  /// The same map with as few axes as the lanes of the source and of the output allow. Neither may be empty.
  IndexMap simplified() const;
  /// The map for complex values stored as pairs of floats.
  IndexMap over_pairs() const;
  /// Of a simplified map: whether it gives all elements in their old order.
  bool is_reshape() const;

  Shape source;
  std::vector<MappedAxis> axes;
  int offset = 0;  ///< Added to every element's index.
  Border edge = Border::fill;
  /// How many of the source's rows lie in each stored one, as after a reshape into heads. They are whole texels.
  int rows_in_stored_row = 1;
};

/// Copies through a simplified map. The output has its elements, under another shape.
class IndexMapProgram final : public GPGPUProgram {
 public:
  /// With `real_fill`, `fill` goes only to the first of each pair.
  IndexMapProgram(const IndexMap& map, DType dtype, double fill, bool real_fill, int block);
};

/// Copies through a simplified map that swaps the source's lanes with the output's, in tiles of 4 x 4: one fetch for
/// each texel instead of four.
class TransposeProgram final : public GPGPUProgram {
 public:
  static constexpr int kBlock = 4;

  /// Nothing if the map is not of that kind.
  static std::optional<TransposeProgram> for_map(IndexMap map, DType dtype);

 private:
  using GPGPUProgram::GPGPUProgram;
};

}  // namespace fragflow
