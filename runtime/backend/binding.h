#pragma once

#include <memory>
#include <string_view>

#include "runtime/backend/dispatch.h"
#include "runtime/backend/draw.h"

// How the tensors of a draw become a plan's samplers. All of it needs a scope.

namespace fragflow {

/// Throws unless a program can index a tensor by this shape.
void check_view(const ProgramSpec& spec, std::string_view name, const Shape& view);

/// Draws a copy of a tensor's storage in another layout, which may have up to four planes.
std::shared_ptr<Storage> repacked(const Tensor& tensor, const glsl::Layout& layout, gl::Format format);

/// Completes how a shader reads `tensor`, repacking it if need be, and adds its storage to `sources`.
glsl::Sampler bind_input(Engine& engine, const ProgramSpec& spec, const Tensor& tensor, glsl::Sampler sampler,
                         Storages& sources, Access access = Access::as_output);

/// The same for the operands of an epilogue, after the plan's inputs and outputs.
glsl::Epilogue plan_epilogue(Engine& engine, const glsl::Plan& plan, const EpilogueCall& call, Storages& sources);

}  // namespace fragflow
