#include "base/errors.h"
#include "gl/capabilities.h"
#include "gl/state.h"

namespace fragflow::gl {
namespace {

Error no_memory_to_compile() { return resource_exhausted("the driver has no memory to compile a shader"); }

Handle start_compiling(const Functions& gl, DeletionQueue& queue, GLenum stage, const std::string& text) {
  Handle shader{queue, ObjectKind::shader, gl.CreateShader(stage)};
  if (shader.id() == 0) throw no_memory_to_compile();
  const GLchar* characters = text.c_str();
  gl.ShaderSource(shader.id(), 1, &characters, nullptr);
  gl.CompileShader(shader.id());
  return shader;
}

void link_shaders(const Functions& gl, GLuint program, std::initializer_list<GLuint> shaders) {
  for (const GLuint shader : shaders) gl.AttachShader(program, shader);
  gl.LinkProgram(program);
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

GLuint Context::State::vertex_shader_for(const std::string& text) {
  Handle& shader = vertex_shaders[text];
  if (shader.id() == 0) shader = start_compiling(gl, dropped, GL_VERTEX_SHADER, text);
  return shader.id();
}

void Context::State::open_relay(const std::string& vertex_text) {
  if (relay.id() != 0) return;
  Handle program{dropped, ObjectKind::program, gl.CreateProgram()};
  const GLuint shader = vertex_shader_for(vertex_text);
  gl.ProgramParameteri(program.id(), GL_PROGRAM_SEPARABLE, GL_TRUE);
  link_shaders(gl, program.id(), {shader});
  expect_linked(program.id(), shader);
  relay = std::move(program);
}

Handle Context::State::start_link(GLuint program, const ProgramSource& source) {
  const bool computes = source.vertex_text.empty();
  Handle shader = start_compiling(gl, dropped, computes ? GL_COMPUTE_SHADER : GL_FRAGMENT_SHADER, source.text);
  if (binaries) gl.ProgramParameteri(program, GL_PROGRAM_BINARY_RETRIEVABLE_HINT, GL_TRUE);
  if (computes || source.relays_uniforms) {
    link_shaders(gl, program, {shader.id()});
  } else {
    link_shaders(gl, program, {vertex_shader_for(source.vertex_text), shader.id()});
  }
  if (ran_out_of_memory()) throw no_memory_to_compile();
  return shader;
}

void Context::State::expect_linked(GLuint program, GLuint shader) {
  const bool linked = is_linked(gl, program);
  if (ran_out_of_memory()) throw no_memory_to_compile();
  if (linked) return;
  vertex_shaders.clear();  // The fault may have been one of theirs, and may pass.
  GLint compiled = GL_FALSE;
  gl.GetShaderiv(shader, GL_COMPILE_STATUS, &compiled);
  throw invalid_argument(
      "{}", compiled == GL_TRUE ? info_log(program, gl.GetProgramInfoLog) : info_log(shader, gl.GetShaderInfoLog));
}

void Context::State::open_binary_cache(const BackendOptions& options) {
  const std::optional<std::filesystem::path> folder = cache_folder_of(options);
  if (!folder || gl.ProgramBinary == nullptr || gl.integer(GL_NUM_PROGRAM_BINARY_FORMATS) == 0) return;
  binaries.emplace(*folder, driver_key(capabilities.device));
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

std::shared_ptr<Program> Context::start_linking(ProgramSource source) {
  State& state = *state_;
  const Functions& gl = state.gl;
  state.delete_dropped();
  state.check();
  auto program = std::make_shared<Program>();
  program->handle = {state.dropped, ObjectKind::program, gl.CreateProgram()};
  program->computes = source.vertex_text.empty();
  const GLuint id = program->handle.id();
  if (id == 0) throw no_memory_to_compile();
  if (source.relays_uniforms && !program->computes) gl.ProgramParameteri(id, GL_PROGRAM_SEPARABLE, GL_TRUE);
  Handle shader = state.load_binary(id, source.vertex_text + source.text) ? Handle{} : state.start_link(id, source);
  program->linking = {std::move(source), std::move(shader)};
  return program;
}

const ProgramSource* Context::source_in_work(const Program& program) {
  return program.linking && program.linking->shader.id() != 0 ? &program.linking->source : nullptr;
}

bool Context::is_still_linking(const Program& program) const {
  GLint is_complete = GL_TRUE;
  if (capabilities().compiles_in_parallel) {
    state_->gl.GetProgramiv(program.handle.id(), GL_COMPLETION_STATUS_KHR, &is_complete);
  }
  return is_complete == GL_FALSE;
}

void Context::finish_linking(Program& program) {
  State& state = *state_;
  const Functions& gl = state.gl;
  const GLuint id = program.handle.id();
  const auto& [source, shader] = *program.linking;
  if (shader.id() != 0) {
    state.expect_linked(id, shader.id());
    // Detaching would have waited for the link.
    gl.DetachShader(id, shader.id());
    state.store_binary(id, source.vertex_text + source.text);
  }
  if (source.relays_uniforms && !program.computes) {
    state.open_relay(source.vertex_text);
    program.pipeline = state.generate(ObjectKind::pipeline, gl.GenProgramPipelines);
    gl.UseProgramStages(program.pipeline.id(), GL_VERTEX_SHADER_BIT, state.relay.id());
    gl.UseProgramStages(program.pipeline.id(), GL_FRAGMENT_SHADER_BIT, id);
    gl.ActiveShaderProgram(program.pipeline.id(), id);
  }
  if (source.relays_uniforms) {
    program.relay = program.computes ? id : state.relay.id();
    program.relay_location = gl.GetUniformLocation(program.relay, kRelayedUniform);
  }

  state.use_program(program);
  for (int unit = 0; const auto& [name, image_unit] : source.inputs) {
    if (image_unit < 0) gl.Uniform1i(gl.GetUniformLocation(id, name.c_str()), unit);
    program.image_units.push_back(image_unit);
    ++unit;
  }
  for (int unit = kFirstHostUnit; const char* name : kHostSamplers)
    gl.Uniform1i(gl.GetUniformLocation(id, name), unit++);
  for (const auto& [name, relayed_at] : source.uniforms) {
    program.uniforms.push_back({gl.GetUniformLocation(id, name.c_str()), relayed_at});
  }
  program.linking.reset();
}

}  // namespace fragflow::gl
