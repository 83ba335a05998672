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

void Context::State::run_program(const Draw& draw, const std::array<int, 4>& area) {
  use_program(*draw.program);
  // Every unit that the program samples is bound anew, so none can still hold a target.
  for (std::size_t unit = 0; unit < draw.inputs.size(); ++unit)
    bind_texture(static_cast<int>(unit), *draw.inputs[unit]);
  for (std::size_t n = 0; n < draw.uniforms.size(); ++n) set_uniform(gl, draw.program->uniforms[n], draw.uniforms[n]);
  set_scissor(area);

  // A software driver clips a triangle that overhangs the viewport into two, and shades each group of fragments on
  // their shared edge twice: in a narrow texture, all of them. So it gets a triangle inside a larger viewport.
  const auto [x, y, width, height] = area;
  const int margin = width / 2 + 2;
  const int side = height + 2 * margin;
  const bool inscribes = capabilities.device.is_software && side <= capabilities.max_viewport;
  const std::array viewport = inscribes ? std::array{x, y - margin, side, side} : area;
  if (std::exchange(bound.viewport, viewport) != viewport)
    gl.Viewport(viewport[0], viewport[1], viewport[2], viewport[3]);
  gl.DrawArrays(GL_TRIANGLES, inscribes ? 3 : 0, 3);
}

void Context::draw(const Draw& draw) {
  State& state = *state_;
  state.throw_if_failed();
  state.bind_targets(draw.targets);
  state.run_program(draw, {0, draw.first_row, draw.targets[0].texture->spec.width, draw.rows});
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
