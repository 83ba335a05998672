#pragma once

#include <memory>
#include <span>

#include "glsl/plan.h"
#include "runtime/backend/storage.h"

namespace fragflow {

using Storages = std::vector<std::shared_ptr<Storage>>;

/// Runs a plan's shader over every page of its outputs, in strips short enough for the GPU's watchdog.
/// `sources` has one storage for each of the plan's samplers. Needs a scope.
void draw(Engine& engine, const glsl::Plan& plan, const Storages& sources, const Storages& outputs);

}  // namespace fragflow
