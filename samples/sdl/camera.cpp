// A whole SDL 2 program: it dims all but the person in a camera's picture. docs/embedding.md walks through it.
//
//   ffmpeg -i /dev/video0 -s 1280x720 -pix_fmt nv12 -f rawvideo - | camera SEGMENTER.tflite 1280 720 [QUARTER_TURNS]

#define SDL_MAIN_HANDLED
#include <SDL.h>
#include <fragflow/fragflow.h>
#include <glad/gl.h>

#include <charconv>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using namespace fragflow;
using namespace std::chrono_literals;

GladGLContext gl;

GLADapiproc find_function(const char* name) { return reinterpret_cast<GLADapiproc>(SDL_GL_GetProcAddress(name)); }

/// With a current context of OpenGL ES 3.0 or, failing that, OpenGL 3.3.
SDL_Window* open_window(int width, int height) {
  SDL_SetMainReady();
  for (const bool is_es : {true, false}) {
    if (SDL_Init(SDL_INIT_VIDEO) != 0) break;
    SDL_GL_SetAttribute(SDL_GL_CONTEXT_PROFILE_MASK, is_es ? SDL_GL_CONTEXT_PROFILE_ES : SDL_GL_CONTEXT_PROFILE_CORE);
    SDL_GL_SetAttribute(SDL_GL_CONTEXT_MAJOR_VERSION, 3);
    SDL_GL_SetAttribute(SDL_GL_CONTEXT_MINOR_VERSION, is_es ? 0 : 3);
    SDL_Window* window =
        SDL_CreateWindow("camera", SDL_WINDOWPOS_UNDEFINED, SDL_WINDOWPOS_UNDEFINED, width, height, SDL_WINDOW_OPENGL);
    if (window != nullptr && SDL_GL_CreateContext(window) != nullptr) {
      (is_es ? gladLoadGLES2Context : gladLoadGLContext)(&gl, find_function);
      return window;
    }
    if (window != nullptr) SDL_DestroyWindow(window);
  }
  throw std::runtime_error{SDL_GetError()};
}

GlTexture make_texture(GLint format, GLenum channels, int width, int height) {
  GlTexture texture{.width = width, .height = height};
  gl.GenTextures(1, &texture.name);
  gl.BindTexture(GL_TEXTURE_2D, texture.name);
  gl.TexImage2D(GL_TEXTURE_2D, 0, format, width, height, 0, channels, GL_UNSIGNED_BYTE, nullptr);
  return texture;
}

bool read_plane(const GlTexture& plane, GLenum channels) {
  std::vector<char> bytes(std::size_t{channels == GL_RG ? 2U : 1U} * plane.width * plane.height);
  if (std::fread(bytes.data(), 1, bytes.size(), stdin) < bytes.size()) return false;
  gl.BindTexture(GL_TEXTURE_2D, plane.name);
  gl.PixelStorei(GL_UNPACK_ALIGNMENT, 1);
  gl.TexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, plane.width, plane.height, channels, GL_UNSIGNED_BYTE, bytes.data());
  return true;
}

void play(const char* model_path, int width, int height, int quarter_turns) {
  SDL_Window* window = open_window(width, height);
  const GlTexture y = make_texture(GL_R8, GL_RED, width, height);
  const GlTexture cb_cr = make_texture(GL_RG8, GL_RG, (width + 1) / 2, (height + 1) / 2);
  const GlTexture screen = make_texture(GL_RGBA8, GL_RGBA, width, height);
  GLuint framebuffer = 0;
  gl.GenFramebuffers(1, &framebuffer);
  gl.BindFramebuffer(GL_READ_FRAMEBUFFER, framebuffer);
  gl.FramebufferTexture2D(GL_READ_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, screen.name, 0);

  const Backend gpu{{.adopt_context = find_function}};
  const Model model = Model::load(gpu, model_path);
  const InputFrame frame = InputFrame::nv12(gpu, y, cb_cr);
  const FrameView whole{frame, {.size = {height, width}}};
  const FrameView view{frame, {.size = 256, .quarter_turns = quarter_turns, .fit = FrameFit::letterbox}};
  Tensor mask = gpu.ones({1, height, width, 1});
  std::optional<PendingRun> run;

  int results = 0;
  while (SDL_QuitRequested() == 0 && read_plane(y, GL_RED) && read_plane(cb_cr, GL_RG)) {
    {
      const Backend::Scope scope{gpu};
      if (!run) run = model.start({view.pixels({.antialias = true})});
      if (run->advance(8ms)) {
        mask = view.mask_to_frame(run->outputs()[0]);
        run.reset();
        ++results;
      }
      to_texture(whole.pixels() * (0.25F + 0.75F * mask), screen, {.flip = true});
    }
    gl.BlitFramebuffer(0, 0, width, height, 0, 0, width, height, GL_COLOR_BUFFER_BIT, GL_NEAREST);
    SDL_GL_SwapWindow(window);
  }
  std::cout << results << " masks; the last covers " << std::lround(100 * mean(mask).item()) << "% of the frame\n";
}

int whole_number(const std::string& name, const std::string& text, int least) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc{} && end == text.data() + text.size() && number >= least) return number;
  throw std::runtime_error{name + " is " + text + ", expected a whole number of at least " + std::to_string(least)};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error{"usage: camera SEGMENTER WIDTH HEIGHT [QUARTER_TURNS] < NV12_FRAMES"};
  play(argv[1], whole_number("WIDTH", argv[2], 1), whole_number("HEIGHT", argv[3], 1),
       argc > 4 ? whole_number("QUARTER_TURNS", argv[4], -3) : 0);
  SDL_Quit();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "camera: " << error.what() << '\n';
  return 1;
}
