#pragma once

#include <cstddef>

#include "runtime/backend/engine.h"

namespace fragflow {

/// The stage and the GLSL of a draw with this many outputs. An application's program stays plain GLSL ES 3.00, unless
/// it or the options ask for the compute stage.
glsl::Dialect dialect_for(const Engine& engine, const ProgramSpec& spec, std::size_t outputs);

/// How a plan whose inputs are bound is to read them.
glsl::Fetch fetch_for(const glsl::Plan& plan);

}  // namespace fragflow
