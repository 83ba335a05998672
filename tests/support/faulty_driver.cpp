#include "tests/support/faulty_driver.h"

#include <utility>

namespace fragflow::test {
namespace {

FaultyDriver* faulty = nullptr;

}  // namespace

FaultyDriver::FaultyDriver(const HostContext& host) : host_{host}, real_{host.gl()} { faulty = this; }

FaultyDriver::~FaultyDriver() { faulty = nullptr; }

BackendOptions FaultyDriver::adopting() const {
  BackendOptions adopted = host_.adopting();
  adopted.adopt_context = [loader = host_.loader()](const char* name) {
    const GLADapiproc ours = intercept(name);
    return ours != nullptr ? ours : loader(name);
  };
  return adopted;
}

void FaultyDriver::inject(Fault fault, int successes) {
  fault_ = fault;
  successes_ = successes;
}

bool FaultyDriver::heal() {
  fault_ = Fault::none;
  error_ = GL_NO_ERROR;
  return std::exchange(struck_, false);
}

bool FaultyDriver::strikes(std::string_view call, Fault kind, GLenum error) {
  ++calls[call];
  if (is_lost()) return true;
  if (fault_ != kind || kind == Fault::none || successes_-- > 0) return false;
  struck_ = true;
  if (error_ == GL_NO_ERROR) error_ = error;
  return true;
}

bool FaultyDriver::allocation_fails(std::string_view call) {
  return fault_ == Fault::size_limit ? strikes(call, Fault::size_limit, GL_INVALID_OPERATION)
                                     : strikes(call, Fault::allocation, GL_OUT_OF_MEMORY);
}

bool FaultyDriver::draw_fails() {
  if (on_draw) on_draw();
  if (strikes("draw", fault_ == Fault::context_loss ? Fault::context_loss : Fault::draw, GL_OUT_OF_MEMORY)) return true;
  return skips && skips(source_of_program_[real_.integer(GL_CURRENT_PROGRAM)]);
}

GLADapiproc FaultyDriver::intercept(std::string_view name) {
  const auto entry = [](auto lambda) { return reinterpret_cast<GLADapiproc>(+lambda); };
  static const std::map<std::string_view, GLADapiproc> kFunctions{
      {"glGetError", entry([]() -> GLenum {
         ++faulty->calls["glGetError"];
         if (faulty->is_lost()) return GL_CONTEXT_LOST;
         return faulty->error_ != GL_NO_ERROR ? std::exchange(faulty->error_, GL_NO_ERROR) : faulty->real_.GetError();
       })},
      {"glGetString", entry([](GLenum name) {
         const std::string* own = name == GL_RENDERER  ? &faulty->renderer
                                  : name == GL_VERSION ? &faulty->version
                                                       : nullptr;
         return own != nullptr && !own->empty() ? reinterpret_cast<const GLubyte*>(own->c_str())
                                                : faulty->real_.GetString(name);
       })},
      {"glTexStorage3D",
       entry([](GLenum target, GLsizei levels, GLenum format, GLsizei width, GLsizei height, GLsizei layers) {
         if (faulty->allocation_fails("glTexStorage3D")) return;
         // ES cannot render to this format, so the real driver reports an incomplete framebuffer.
         if (faulty->unrenderable.contains(format)) format = GL_RGB32UI;
         faulty->real_.TexStorage3D(target, levels, format, width, height, layers);
       })},
      {"glTexSubImage3D", entry([](GLenum target, GLint level, GLint x, GLint y, GLint z, GLsizei width, GLsizei height,
                                   GLsizei layers, GLenum format, GLenum type, const void* texels) {
         if (faulty->strikes("glTexSubImage3D", Fault::allocation, GL_OUT_OF_MEMORY)) return;
         faulty->real_.TexSubImage3D(target, level, x, y, z, width, height, layers, format, type, texels);
       })},
      {"glBufferData", entry([](GLenum target, GLsizeiptr size, const void* data, GLenum usage) {
         if (faulty->allocation_fails("glBufferData")) return;
         faulty->real_.BufferData(target, size, data, usage);
       })},
      {"glShaderSource", entry([](GLuint shader, GLsizei count, const GLchar* const* texts, const GLint* lengths) {
         const GLchar* broken = "#error injected fault\n";
         faulty->source_of_shader_[shader] = faulty->sources.emplace_back(texts[0]);
         if (faulty->strikes("glShaderSource", Fault::compile) || (faulty->refuses && faulty->refuses(texts[0])))
           return faulty->real_.ShaderSource(shader, 1, &broken, nullptr);
         faulty->real_.ShaderSource(shader, count, texts, lengths);
       })},
      {"glAttachShader", entry([](GLuint program, GLuint shader) {
         faulty->source_of_program_[program] = faulty->source_of_shader_[shader];
         faulty->real_.AttachShader(program, shader);
       })},
      {"glProgramBinary", entry([](GLuint program, GLenum format, const void* bytes, GLsizei size) {
         if (faulty->strikes("glProgramBinary", Fault::stale_binaries, GL_INVALID_ENUM)) return;
         faulty->real_.ProgramBinary(program, format, bytes, size);
       })},
      {"glDrawArrays", entry([](GLenum mode, GLint first, GLsizei count) {
         if (!faulty->draw_fails()) faulty->real_.DrawArrays(mode, first, count);
       })},
      {"glDispatchCompute", entry([](GLuint x, GLuint y, GLuint z) {
         if (!faulty->draw_fails()) faulty->real_.DispatchCompute(x, y, z);
       })},
      {"glReadPixels",
       entry([](GLint x, GLint y, GLsizei width, GLsizei height, GLenum format, GLenum type, void* pixels) {
         if (!faulty->strikes("glReadPixels", Fault::none))
           faulty->real_.ReadPixels(x, y, width, height, format, type, pixels);
       })},
      {"glFinish", entry([] {
         if (faulty->on_finish) faulty->on_finish();
         if (!faulty->strikes("glFinish", Fault::none)) faulty->real_.Finish();
       })},
      {"glGenFramebuffers", entry([](GLsizei count, GLuint* names) {
         ++faulty->calls["glGenFramebuffers"];
         faulty->real_.GenFramebuffers(count, names);
       })},
  };
  const auto found = kFunctions.find(name);
  return found != kFunctions.end() ? found->second : nullptr;
}

}  // namespace fragflow::test
