#pragma once

#include <cstdint>

#include "fragflow/gpgpu_program.h"

// Random values from Threefry-4x32-20 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011), which
// needs no 64-bit product. The seed is the key, and element `i` takes word `i % 4` of counter `i / 4`.

namespace fragflow {

/// Which values to make.
struct RandomStream {
  Shape shape;
  std::uint64_t seed = 0;
};

/// Floats from `low` to `highest`, both included, that are spread evenly from `low` to `high`.
class UniformFloatProgram final : public GPGPUProgram {
 public:
  UniformFloatProgram(const RandomStream& stream, float low, float high, float highest);
};

/// One of the `count` integers from `low` on.
class UniformIntProgram final : public GPGPUProgram {
 public:
  UniformIntProgram(const RandomStream& stream, int low, std::uint32_t count);
};

/// Normal values by the Box-Muller transform. If `truncated`, those past two deviations are drawn again.
class NormalProgram final : public GPGPUProgram {
 public:
  NormalProgram(const RandomStream& stream, float mean, float stddev, bool truncated);
};

}  // namespace fragflow
