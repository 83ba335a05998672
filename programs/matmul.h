#pragma once

#include "fragflow/gpgpu_program.h"
#include "programs/tuning.h"

namespace fragflow {

/// The sizes of `batch` products of a `[rows, inner]` matrix and an `[inner, columns]` one.
struct MatMulInfo {
  int batch = 1;
  int rows = 0;
  int inner = 0;
  int columns = 0;
  /// Whether one matrix serves the whole batch.
  bool shares_a = false;
  bool shares_b = false;
  /// Whether a matrix is stored with its two axes swapped.
  bool transpose_a = false;
  bool transpose_b = false;
  DType dtype = DType::float32;
  /// If not 0, both hold their matrices in groups of this many, with their rows in turn:
  /// `[batch / interleaved, rows, interleaved, length]`.
  int interleaved = 0;
};

/// It reads a and b, and writes partial sums over the inner axis: `[parts * batch, rows, columns]`.
class MatMulPackedProgram final : public GPGPUProgram {
 public:
  MatMulPackedProgram(const MatMulInfo& product, const Tuning& tuning);
};

}  // namespace fragflow
