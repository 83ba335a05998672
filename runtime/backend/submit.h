#pragma once

#include <cstdint>
#include <functional>

#include "runtime/backend/engine.h"

namespace fragflow {

/// One run of a program, as a grid of cells that can be drawn in any pieces, and again.
struct Submission {
  /// In the units of `Tuning::work_per_submission`.
  std::int64_t work_per_cell;
  /// The width and the height of the smallest piece. Pieces start at multiples of it.
  int grain;
  std::function<void(const gl::Area&)> draw;
};

/// Draws an area in pieces that are short enough for the GPU's watchdog. Needs a scope.
///
/// Where a watchdog kills silently, each long piece is timed. One that took as long as the watchdog allows may be
/// unfinished, so it is drawn again in smaller pieces, and at the smallest is an error.
void submit(Engine& engine, const Submission& submission, const gl::Area& area);

}  // namespace fragflow
