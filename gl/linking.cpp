#include "base/errors.h"
#include "gl/platform/folders.h"
#include "gl/state.h"

namespace fragflow::gl {
namespace {

Handle start_compiling(const Functions& gl, DeletionQueue& queue, GLenum stage, const std::string& text) {
  Handle shader{queue, ObjectKind::shader, gl.CreateShader(stage)};
  if (shader.id() == 0) return shader;
  const GLchar* characters = text.c_str();
  gl.ShaderSource(shader.id(), 1, &characters, nullptr);
  gl.CompileShader(shader.id());
  return shader;
}

std::string info_log(GLuint object, PFNGLGETSHADERINFOLOGPROC get_log) {
  std::string log(4096, '\0');
  GLsizei length = 0;
  get_log(object, static_cast<GLsizei>(log.size()), &length, log.data());
  log.resize(length);
  return log;
}

bool is_linked(const Functions& gl, GLuint program) {
  GLint status = GL_FALSE;
  gl.GetProgramiv(program, GL_LINK_STATUS, &status);
  return status == GL_TRUE;
}

}  // namespace

void Context::State::compile_into(GLuint program, const std::string& vertex_text, const std::string& fragment_text) {
  const Handle vertex_shader = start_compiling(gl, dropped, GL_VERTEX_SHADER, vertex_text);
  const Handle fragment_shader = start_compiling(gl, dropped, GL_FRAGMENT_SHADER, fragment_text);
  const bool has_objects = program != 0 && vertex_shader.id() != 0 && fragment_shader.id() != 0;
  if (has_objects) {
    gl.AttachShader(program, vertex_shader.id());
    gl.AttachShader(program, fragment_shader.id());
    if (binaries) gl.ProgramParameteri(program, GL_PROGRAM_BINARY_RETRIEVABLE_HINT, GL_TRUE);
    gl.LinkProgram(program);
    gl.DetachShader(program, vertex_shader.id());
    gl.DetachShader(program, fragment_shader.id());
  }
  const bool linked = has_objects && is_linked(gl, program);
  if (ran_out_of_memory() || !has_objects) throw resource_exhausted("the driver has no memory to compile a shader");
  if (linked) return;
  GLint compiled = GL_FALSE;
  gl.GetShaderiv(fragment_shader.id(), GL_COMPILE_STATUS, &compiled);
  throw invalid_argument("{}", compiled == GL_TRUE ? info_log(program, gl.GetProgramInfoLog)
                                                   : info_log(fragment_shader.id(), gl.GetShaderInfoLog));
}

void Context::State::open_binary_cache() {
  const std::optional<std::filesystem::path> folder = user_cache_folder();
  if (!folder || gl.ProgramBinary == nullptr || gl.integer(GL_NUM_PROGRAM_BINARY_FORMATS) == 0) return;
  const DeviceInfo& device = capabilities.device;
  binaries.emplace(*folder, fmt::format("{}\n{}\n{}", device.vendor, device.renderer, device.version));
}

bool Context::State::load_binary(GLuint program, const std::string& text) {
  const std::optional<ProgramBinary> binary = binaries ? binaries->load(text) : std::nullopt;
  if (!binary) return false;
  gl.ProgramBinary(program, binary->format, binary->bytes.data(), static_cast<GLsizei>(binary->bytes.size()));
  // A driver that has changed under the same version may refuse the format, or the bytes.
  return !was_refused() && is_linked(gl, program);
}

void Context::State::store_binary(GLuint program, const std::string& text) {
  if (!binaries) return;
  GLint size = 0;
  gl.GetProgramiv(program, GL_PROGRAM_BINARY_LENGTH, &size);
  ProgramBinary binary{.bytes = std::string(size, '\0')};
  GLsizei written = 0;
  gl.GetProgramBinary(program, size, &written, &binary.format, binary.bytes.data());
  binary.bytes.resize(written);
  if (!was_refused() && written > 0) binaries->store(text, binary);
}

std::shared_ptr<Program> Context::link(const ProgramSource& source) {
  State& state = *state_;
  const Functions& gl = state.gl;
  state.delete_dropped();
  state.check();
  auto program = std::make_shared<Program>();
  program->handle = {state.dropped, ObjectKind::program, gl.CreateProgram()};
  const GLuint id = program->handle.id();
  const std::string both_texts = source.vertex_text + source.fragment_text;
  if (!state.load_binary(id, both_texts)) {
    state.compile_into(id, source.vertex_text, source.fragment_text);
    state.store_binary(id, both_texts);
  }

  state.use_program(*program);
  for (std::size_t unit = 0; unit < source.samplers.size(); ++unit) {
    gl.Uniform1i(gl.GetUniformLocation(id, source.samplers[unit].c_str()), static_cast<GLint>(unit));
  }
  for (const std::string& name : source.uniforms)
    program->uniforms.push_back({gl.GetUniformLocation(id, name.c_str())});
  return program;
}

}  // namespace fragflow::gl
