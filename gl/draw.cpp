#include <algorithm>
#include <bit>

#include "gl/state.h"

namespace fragflow::gl {
namespace {

void set_uniform(const Functions& gl, Program::Uniform& uniform, const ShaderValue& value) {
  const std::span<const std::int32_t> words = value.words();
  if (uniform.location < 0 || std::equal(words.begin(), words.end(), uniform.words.begin())) return;
  std::copy(words.begin(), words.end(), uniform.words.begin());
  const auto size = static_cast<GLsizei>(words.size());
  const GLsizei width = size <= 4 ? size : 1;
  if (value.type() == ShaderValue::Type::real) {
    const std::array setters{gl.Uniform1fv, gl.Uniform2fv, gl.Uniform3fv, gl.Uniform4fv};
    setters[width - 1](uniform.location, size / width, std::bit_cast<std::array<float, 16>>(uniform.words).data());
  } else {
    const std::array setters{gl.Uniform1iv, gl.Uniform2iv, gl.Uniform3iv, gl.Uniform4iv};
    setters[width - 1](uniform.location, size / width, words.data());
  }
}

}  // namespace

void Context::State::prepare_program(const Draw& draw) {
  Program& program = *draw.program;
  use_program(program);
  // Every unit that the program reads is bound anew, so none can still hold a target.
  for (int n = 0; n < std::ssize(draw.inputs); ++n) {
    const int image_unit = program.image_units[n];
    image_unit < 0 ? bind_texture(n, *draw.inputs[n]) : bind_image(image_unit, *draw.inputs[n], GL_READ_ONLY);
  }
  std::array<GLint, kRelayedWords> relayed{};
  for (std::size_t n = 0; n < draw.uniforms.size(); ++n) {
    Program::Uniform& uniform = program.uniforms[n];
    set_uniform(gl, uniform, draw.uniforms[n]);
    if (uniform.relayed_at >= 0) std::ranges::copy(draw.uniforms[n].words(), relayed.begin() + uniform.relayed_at);
  }
  if (program.relay != 0)
    gl.ProgramUniform4iv(program.relay, program.relay_location, kRelayedWords / 4, relayed.data());
}

void Context::State::run_program(const Draw& draw) {
  prepare_program(draw);
  set_scissor(draw.area);

  // A software driver clips a triangle that overhangs the viewport into two, and shades each group of fragments on
  // their shared edge twice: in a narrow texture, all of them. So it gets a triangle inside a larger viewport.
  const auto [x, y, width, height] = draw.area;
  const int margin = width / 2 + 2;
  const int side = height + 2 * margin;
  const bool inscribes = capabilities.device.is_software && side <= capabilities.max_viewport;
  const Area viewport = inscribes ? Area{x, y - margin, side, side} : draw.area;
  if (std::exchange(bound.viewport, viewport) != viewport) {
    gl.Viewport(viewport.x, viewport.y, viewport.width, viewport.height);
  }
  gl.DrawArrays(GL_TRIANGLES, inscribes ? 3 : 0, 3);
}

// GL orders a store to an image neither after earlier reads of that texture, nor before later ones.
void Context::State::run_compute(const Draw& draw) {
  prepare_program(draw);
  for (int n = 0; n < std::ssize(draw.targets); ++n) bind_image(n, *draw.targets[n].texture, GL_WRITE_ONLY);
  if (std::exchange(used_framebuffer, false)) gl.MemoryBarrier(GL_SHADER_IMAGE_ACCESS_BARRIER_BIT);
  gl.DispatchCompute(draw.area.height, 1, 1);
  gl.MemoryBarrier(GL_TEXTURE_FETCH_BARRIER_BIT | GL_SHADER_IMAGE_ACCESS_BARRIER_BIT | GL_FRAMEBUFFER_BARRIER_BIT |
                   GL_TEXTURE_UPDATE_BARRIER_BIT);
}

void Context::draw(const Draw& draw) {
  State& state = *state_;
  state.throw_if_failed();
  if (draw.program->computes) return state.run_compute(draw);
  state.bind_targets(draw.targets);
  state.run_program(draw);
}

bool Context::any_fragment_survives(const Draw& draw) {
  State& state = *state_;
  const Functions& gl = state.gl;
  state.throw_if_failed();
  state.bind_targets(draw.targets);  // Whatever can throw comes before the query begins.
  const Handle query = state.generate(ObjectKind::query, gl.GenQueries);
  gl.BeginQuery(GL_ANY_SAMPLES_PASSED, query.id());
  this->draw(draw);
  gl.EndQuery(GL_ANY_SAMPLES_PASSED);
  GLuint passed = GL_FALSE;
  gl.GetQueryObjectuiv(query.id(), GL_QUERY_RESULT, &passed);
  state.check();
  return passed != GL_FALSE;
}

}  // namespace fragflow::gl
