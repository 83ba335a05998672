#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fragflow/backend.h"
#include "programs/tuning.h"
#include "runtime/backend/formula.h"

// What kernels do with tensors below the tape: nothing here is recorded.

namespace fragflow {

/// Draws a program. An empty output draws nothing. With no inputs, name the backend.
Tensor run(const GPGPUProgram& program, const Tensors& inputs);
Tensor run(const Backend& backend, const GPGPUProgram& program, const Tensors& inputs = {});

/// Draws a program through an epilogue, which may be null. The result has `shape`, which the epilogue's operands must
/// broadcast to. Its element count is that of the program's output, and with an epilogue so is its last axis.
Tensor run(const GPGPUProgram& program, const Tensors& inputs, const Formula* epilogue, const Shape& shape);

/// The same values under another shape. It never draws: a program that cannot read the layout repacks it then.
Tensor view_as(const Tensor& tensor, const Shape& shape);

/// The same words under another dtype, without a draw: bool as int32 and back (the values must be 0 or 1), complex64
/// as float32 with a last axis of 2 added, and back. Programs never see complex64.
Tensor reinterpret(const Tensor& tensor, DType dtype);

/// The tuning table's row for the tensor's device.
const Tuning& tuning_of(const Tensor& tensor);

/// The next seed of the backend's own sequence, and the state of that sequence, which `Backend::set_seed` restores.
std::uint64_t next_seed(const Backend& backend);
std::uint64_t seed_state(const Backend& backend);

/// While one lives, new float tensors keep 32 bits under `Precision::half`. It also acts as a `Backend::Scope`.
class FullPrecision {
 public:
  /// With `active` false it leaves the precision as it is.
  explicit FullPrecision(const Backend& backend, bool active = true);
  ~FullPrecision();
  FullPrecision(const FullPrecision&) = delete;
  FullPrecision& operator=(const FullPrecision&) = delete;

 private:
  Backend::Scope scope_;
  Engine& engine_;
  bool was_active_;
};

}  // namespace fragflow
