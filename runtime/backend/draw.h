#pragma once

#include <string>

#include "fragflow/error.h"
#include "glsl/plan.h"
#include "runtime/backend/bound_draw.h"

namespace fragflow {

/// The driver cannot compile or run a built-in shader. One with a smaller block may do.
class ShaderRefused final : public Error {
 public:
  explicit ShaderRefused(const std::string& message) : Error{ErrorCode::device, message} {}
};

/// Runs a plan's shader over all of its outputs. `sources` has one storage for each of the plan's samplers. If the
/// driver refuses a shader with images, it runs as a plain fragment shader. While the engine has a
/// `DrawQueue`, it only joins that. Needs a scope.
void draw(Engine& engine, glsl::Plan& plan, const Storages& sources, const Storages& outputs);

/// Runs a plain fragment shader over an area of one of the application's textures.
void draw_to_host(Engine& engine, const glsl::Plan& plan, Storage& source, unsigned texture, const gl::Area& area);

}  // namespace fragflow
