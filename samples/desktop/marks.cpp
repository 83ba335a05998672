#include "samples/desktop/marks.h"

#include <stdexcept>

#include "fragflow/shaping.h"

namespace samples {
namespace {

constexpr const char* kMarksVertexShader = R"glsl(
uniform highp sampler2D places;
uniform vec2 screen_size;
void main() {
  gl_Position = vec4(texelFetch(places, ivec2(gl_VertexID, 0), 0).xy / screen_size * 2.0 - 1.0, 0.0, 1.0);
  gl_PointSize = 2.0;
})glsl";

constexpr const char* kMarksFragmentShader = R"glsl(
uniform mediump vec3 colour;
out mediump vec4 pixel;
void main() { pixel = vec4(colour, 1.0); })glsl";

void attach_shader(GLuint program, GLenum stage, const char* text) {
  const std::array pieces{gl.ES_VERSION_3_0 != 0 ? "#version 300 es" : "#version 330 core", text};
  const GLuint shader = gl.CreateShader(stage);
  gl.ShaderSource(shader, 2, pieces.data(), nullptr);
  gl.CompileShader(shader);
  gl.AttachShader(program, shader);
  gl.DeleteShader(shader);
}

}  // namespace

Marks::Marks(int count, Style style, const std::array<float, 3>& colour)
    : places_{count, 1, true}, style_{style}, program_{gl.CreateProgram()} {
  attach_shader(program_, GL_VERTEX_SHADER, kMarksVertexShader);
  attach_shader(program_, GL_FRAGMENT_SHADER, kMarksFragmentShader);
  gl.LinkProgram(program_);
  GLint is_linked = GL_FALSE;
  gl.GetProgramiv(program_, GL_LINK_STATUS, &is_linked);
  if (is_linked == GL_FALSE) throw std::runtime_error{"GL cannot link the shaders that draw points"};
  gl.UseProgram(program_);
  gl.Uniform3fv(gl.GetUniformLocation(program_, "colour"), 1, colour.data());
  gl.GenVertexArrays(1, &vertex_array_);
  if (gl.ES_VERSION_3_0 == 0) gl.Enable(GL_PROGRAM_POINT_SIZE);
}

Marks::~Marks() {
  gl.DeleteVertexArrays(1, &vertex_array_);
  gl.DeleteProgram(program_);
}

void Marks::set(const fragflow::Tensor& points) const {
  to_texture(expand_dims(points), places_.texture(), {.channels = "rg"});
}

void Marks::draw(const Surface& screen) const {
  const auto [name, width, height] = screen.texture();
  gl.BindFramebuffer(GL_DRAW_FRAMEBUFFER, screen.framebuffer_);
  gl.Viewport(0, 0, width, height);
  gl.UseProgram(program_);
  gl.Uniform2f(gl.GetUniformLocation(program_, "screen_size"), static_cast<float>(width), static_cast<float>(height));
  gl.BindTexture(GL_TEXTURE_2D, places_.texture().name);
  gl.BindVertexArray(vertex_array_);
  gl.DrawArrays(style_ == Style::dots ? GL_POINTS : GL_LINE_LOOP, 0, places_.texture().width);
}

}  // namespace samples
