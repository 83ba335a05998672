#pragma once

#include <memory>
#include <vector>

#include "glsl/plan.h"
#include "glsl/trial.h"
#include "runtime/backend/storage.h"

namespace fragflow {

using Storages = std::vector<std::shared_ptr<Storage>>;

/// All of a draw but its textures. It outlives the plan that it was made from.
///
/// A draw can be cut between strips: pairs of rows for a fragment shader, and groups for a compute shader.
struct DrawCall {
  DrawCall(const glsl::Plan& plan, std::shared_ptr<gl::Program> program);

  int strips() const;
  /// In the units of `Tuning::work_per_submission`.
  std::int64_t work_per_strip() const;

  std::shared_ptr<gl::Program> program;
  std::vector<ShaderValue> uniforms;
  bool computes;
  int block;
  int planes;
  glsl::Fold fold;
  /// The texture rows to draw, over all pages. For a compute shader, the number of groups.
  int lines;
  /// The work of one fragment or invocation.
  std::int64_t work;
};

/// A draw with its textures. Needs a scope.
class BoundDraw {
 public:
  BoundDraw(Engine& engine, DrawCall& call, const Storages& sources, const Storages& outputs);

  void run_strips(int first, int count);
  void run_whole() { run_strips(0, call_.strips()); }
  /// Draws the first texel, and few others.
  void run_start();
  /// Whether `run_start` changes the first texel, which shows that the driver runs the shader.
  bool writes();
  /// Whether any fragment makes more loop passes than this. It needs a fragment shader in checked mode.
  bool loops_more_than(int iterations);
  /// Draws the whole output of a `Dialect::strict` shader, which reports or skips elements as `trial` says.
  void run_trial(const glsl::Trial& trial);
  /// Fills the outputs with what no result should be.
  void poison_outputs();

 private:
  gl::Draw piece(int page, const gl::Area& area);
  void run(int page, const gl::Area& area) { engine_.context.draw(piece(page, area)); }

  Engine& engine_;
  DrawCall& call_;
  std::vector<const gl::Texture*> textures_;
  std::vector<gl::Target> targets_;
  glsl::Trial trial_;
};

}  // namespace fragflow
