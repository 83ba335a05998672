#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "runtime/backend/compile_helpers.h"
#include "runtime/backend/draw.h"

namespace fragflow {

/// Thrown by whatever a rehearsal must not do: read a value, or run code that might keep one.
struct RehearsalOver {};

/// Where shaders can compile in parallel, calls `work` without drawing, so that all its programs are known before the
/// first is waited for. The tensors that it computes have no texture. It ends quietly at an error. Needs a scope.
void rehearse(Engine& engine, const std::function<void()>& work);

/// The new programs of one call of `rehearse`.
class Rehearsal {
 public:
  explicit Rehearsal(Engine& engine) : engine_{engine} {}

  /// Takes the place of a draw, and starts to compile its program.
  void note(const glsl::Plan& plan, const Storages& sources, const Storages& outputs);
  /// Has them compiled by helpers, if the driver takes those.
  void finish();

 private:
  Engine& engine_;
  std::unordered_set<const ProgramCache::Entry*> seen_;
  /// What the helpers are to draw. Empty without helpers.
  std::vector<FirstDraw> draws_;
  /// One of each for each of `draws_`.
  std::vector<ProgramCache::Entry*> entries_;
  std::vector<ProgramSpec> specs_;
};

}  // namespace fragflow
