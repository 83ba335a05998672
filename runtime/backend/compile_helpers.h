#pragma once

#include <functional>
#include <vector>

#include "gl/context.h"

// llvmpipe compiles a shader in its first draw, on the calling thread, and keeps the result in Mesa's disk cache. So
// other threads, each with a context of its own, can draw a part of a model's shaders first, for the backend to find.

namespace fragflow {

/// A shader with all else that a driver compiles it for.
struct FirstDraw {
  gl::ProgramSource source;
  std::vector<gl::TextureSpec> inputs{};
  std::vector<gl::TextureSpec> outputs{};
  int drawn_layers = 1;
};

/// Draws each once into tiny textures, on as many threads as the machine has cores. `context` takes them from the
/// front, as it will need those first, with the programs that `own_program` gives it, or null for one that it lacks.
void draw_with_helpers(gl::Context& context, const BackendOptions& options, const std::vector<FirstDraw>& draws,
                       const std::function<gl::Program*(std::size_t)>& own_program);

}  // namespace fragflow
