#pragma once

#include "fragflow/gpgpu_program.h"

// Complex values are pairs of floats here.

namespace fragflow {

/// One pass of Stockham's transform over `[rows, length, 2]`: it joins `radix` transforms of length `span` into one.
/// The passes leave the terms in order, for any factors of the length.
class FFTProgram final : public GPGPUProgram {
 public:
  FFTProgram(int rows, int length, int span, int radix, bool inverse);
};

/// Bluestein's chirp `exp(-pi i j^2 / length)` for each j below `length`, or its conjugate if `inverse`.
class ChirpProgram final : public GPGPUProgram {
 public:
  ChirpProgram(int length, bool inverse);
};

}  // namespace fragflow
