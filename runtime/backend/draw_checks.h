#pragma once

#include <string>

#include "fragflow/error.h"
#include "glsl/plan.h"
#include "runtime/backend/bound_draw.h"

// The trial draws of checked mode. They leave anything in the outputs, and need a scope.

namespace fragflow {

/// A shader loops more often than it has declared.
class LoopOverrun final : public Error {
 public:
  LoopOverrun(const std::string& message, int needed) : Error{ErrorCode::invalid_argument, message}, needed{needed} {}

  /// The most passes that one call of `main` makes, or 0 if that is past the budget.
  int needed;
};

/// Throws a `LoopOverrun` if there is one. `draw` is of a fragment shader.
void expect_declared_loops(const ProgramSpec& spec, BoundDraw& draw);

/// Throws unless a strict shader writes every element, with a value that does not depend on the elements before it.
void expect_sound_elements(Engine& engine, const ProgramSpec& spec, BoundDraw& draw, Storage& output);

}  // namespace fragflow
