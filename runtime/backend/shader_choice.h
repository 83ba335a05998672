#pragma once

#include "glsl/plan.h"
#include "runtime/backend/engine.h"

// Which of a program's shaders a draw takes. All give the same result.

namespace fragflow {

/// The stage and the GLSL for a plan whose tensors are bound. An application's program stays plain GLSL ES 3.00,
/// unless it or the options ask for the compute stage.
glsl::Dialect dialect_for(const Engine& engine, const glsl::Plan& plan);

/// Sets that dialect, and makes the choices that depend on the size. Where one is close, it goes to a shader that is
/// already compiled, so that the last batch of an epoch waits for none. `epilogue` is the plan's, or null.
void choose_shader(Engine& engine, glsl::Plan& plan, glsl::Epilogue* epilogue);

}  // namespace fragflow
