#include <map>

#include "fragflow/fragflow.h"
#include "tests/support/host_context.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

constexpr int kSceneSide = 8;

/// An application's renderer, which sets its state once and relies on it from then on.
class Scene {
 public:
  explicit Scene(const HostContext& host) : gl_{host.gl()}, frame{host.texture(GL_RGBA8, kSceneSide, kSceneSide)} {
    const GLuint program = gl_.CreateProgram();
    add_shader(program, GL_VERTEX_SHADER,
               "layout(location = 0) in vec2 at; void main() { gl_Position = vec4(at, 0, 1); }");
    add_shader(
        program, GL_FRAGMENT_SHADER,
        "precision highp float; uniform sampler2D paint; out vec4 color;"
        "void main() { color = texture(paint, vec2(0.5)) + vec4(floor(gl_FragCoord.xy) * 20.0 / 255.0, 0, 0); }");
    gl_.LinkProgram(program);
    gl_.UseProgram(program);
    gl_.BindFramebuffer(GL_FRAMEBUFFER, generate(gl_.GenFramebuffers));
    gl_.FramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, frame.name, 0);
    gl_.Viewport(0, 0, kSceneSide, kSceneSide);
    const float corners[] = {-1, -1, 3, -1, -1, 3};
    gl_.BindVertexArray(generate(gl_.GenVertexArrays));
    gl_.BindBuffer(GL_ARRAY_BUFFER, generate(gl_.GenBuffers));
    gl_.BufferData(GL_ARRAY_BUFFER, sizeof corners, corners, GL_STATIC_DRAW);
    gl_.VertexAttribPointer(0, 2, GL_FLOAT, GL_FALSE, 0, nullptr);
    gl_.EnableVertexAttribArray(0);
    const std::uint8_t paint[] = {5, 6, 70, 255};
    host.texture(GL_RGBA8, 1, 1, paint);
  }

  void render() const {
    gl_.Clear(GL_COLOR_BUFFER_BIT);
    gl_.DrawArrays(GL_TRIANGLES, 0, 3);
  }

  static Array expected_frame() {
    Array frame{{kSceneSide, kSceneSide, 4}};
    for_each_index(frame.shape, [&](const std::vector<int>& at) {
      frame[at] = std::array{5 + 20 * at[1], 6 + 20 * at[0], 70, 255}[at[2]];
    });
    return frame;
  }

  static GLuint generate(PFNGLGENTEXTURESPROC gen) {
    GLuint name = 0;
    gen(1, &name);
    return name;
  }

 private:
  void add_shader(GLuint program, GLenum stage, const char* body) const {
    const char* parts[] = {gl_.is_desktop ? "#version 330 core\n" : "#version 300 es\n", body};
    const GLuint shader = gl_.CreateShader(stage);
    gl_.ShaderSource(shader, 2, parts, nullptr);
    gl_.CompileShader(shader);
    gl_.AttachShader(program, shader);
  }

  const gl::Functions& gl_;

 public:
  const GlTexture frame;
};

constexpr GLenum kLegacyAlphaTest = 0x0BC0;
constexpr GLenum kLegacyFragmentClamp = 0x891B;
constexpr int kHostileUnits = 6;

std::vector<GLenum> hostile_switches(HostApi api) {
  std::vector<GLenum> names{GL_BLEND,        GL_CULL_FACE,          GL_DEPTH_TEST,      GL_STENCIL_TEST,
                            GL_SCISSOR_TEST, GL_RASTERIZER_DISCARD, GL_SAMPLE_COVERAGE, GL_SAMPLE_ALPHA_TO_COVERAGE};
  if (api != HostApi::es) names.insert(names.end(), {GL_COLOR_LOGIC_OP, GL_POLYGON_SMOOTH, GL_CLIP_DISTANCE0 + 1});
  if (api == HostApi::compatibility) names.push_back(kLegacyAlphaTest);
  return names;
}

std::vector<GLenum> hostile_pixel_store(HostApi api) {
  std::vector<GLenum> names{GL_PACK_ALIGNMENT,      GL_PACK_ROW_LENGTH,   GL_PACK_SKIP_PIXELS,   GL_PACK_SKIP_ROWS,
                            GL_UNPACK_ALIGNMENT,    GL_UNPACK_ROW_LENGTH, GL_UNPACK_SKIP_PIXELS, GL_UNPACK_SKIP_ROWS,
                            GL_UNPACK_IMAGE_HEIGHT, GL_UNPACK_SKIP_IMAGES};
  if (api != HostApi::es) names.insert(names.end(), {GL_PACK_SWAP_BYTES, GL_UNPACK_SWAP_BYTES});
  return names;
}

/// Sets, or takes back, state under which no plain draw, upload or read would work. The scene's bindings stay.
void set_hostile(const HostContext& host, HostApi api, bool on) {
  const gl::Functions& gl = host.gl();
  for (const GLenum name : hostile_switches(api)) (on ? gl.Enable : gl.Disable)(name);
  for (const GLenum name : hostile_pixel_store(api)) {
    gl.PixelStorei(name, on ? 8 : name == GL_PACK_ALIGNMENT || name == GL_UNPACK_ALIGNMENT ? 4 : 0);
  }
  gl.BlendFunc(GL_ZERO, GL_ONE);
  gl.CullFace(GL_FRONT_AND_BACK);
  gl.DepthFunc(GL_NEVER);
  gl.StencilFunc(GL_NEVER, 0, 0);
  gl.SampleCoverage(0, GL_FALSE);
  gl.Scissor(0, 0, 1, 1);
  gl.ColorMask(!on, GL_TRUE, !on, !on);
  for (const GLenum target : {GL_PIXEL_PACK_BUFFER, GL_PIXEL_UNPACK_BUFFER}) {
    gl.BindBuffer(target, on ? Scene::generate(gl.GenBuffers) : 0);
  }
  for (int unit = 0; unit < kHostileUnits; ++unit) {
    gl.ActiveTexture(GL_TEXTURE0 + unit);
    gl.BindSampler(unit, on ? Scene::generate(gl.GenSamplers) : 0);  // Its default filter needs mipmaps.
    gl.BindTexture(GL_TEXTURE_2D_ARRAY, on ? Scene::generate(gl.GenTextures) : 0);
  }
  if (on && gl.Enablei != nullptr) {
    gl.Disablei(GL_BLEND, 2);
    gl.ColorMaski(1, GL_TRUE, GL_FALSE, GL_FALSE, GL_TRUE);
  }
  if (api == HostApi::es) return;
  gl.LogicOp(GL_CLEAR);
  gl.PolygonMode(GL_FRONT_AND_BACK, on ? GL_POINT : GL_FILL);
  gl.ClampColor(GL_CLAMP_READ_COLOR, on ? GL_TRUE : GL_FIXED_ONLY);
  if (api == HostApi::core) return;
  gl.ClampColor(kLegacyFragmentClamp, on ? GL_TRUE : GL_FIXED_ONLY);
  reinterpret_cast<void (*)(GLenum, GLfloat)>(host.loader()("glAlphaFunc"))(GL_NEVER, 0);
}

/// Each value by its name and its unit or draw buffer.
std::map<std::pair<GLenum, int>, std::array<GLint, 4>> gl_state(const gl::Functions& gl, HostApi api) {
  std::vector<GLenum> names{GL_CURRENT_PROGRAM,
                            GL_VERTEX_ARRAY_BINDING,
                            GL_ARRAY_BUFFER_BINDING,
                            GL_DRAW_FRAMEBUFFER_BINDING,
                            GL_READ_FRAMEBUFFER_BINDING,
                            GL_PIXEL_PACK_BUFFER_BINDING,
                            GL_PIXEL_UNPACK_BUFFER_BINDING,
                            GL_ACTIVE_TEXTURE,
                            GL_VIEWPORT,
                            GL_SCISSOR_BOX,
                            GL_COLOR_WRITEMASK,
                            GL_DITHER,
                            GL_DRAW_BUFFER0,
                            GL_READ_BUFFER};
  for (const auto& more : {hostile_switches(api), hostile_pixel_store(api)})
    names.insert(names.end(), more.begin(), more.end());
  if (api != HostApi::es) names.insert(names.end(), {GL_POLYGON_MODE, GL_CLAMP_READ_COLOR, GL_FRAMEBUFFER_SRGB});
  if (api == HostApi::compatibility) names.push_back(kLegacyFragmentClamp);
  std::map<std::pair<GLenum, int>, std::array<GLint, 4>> state;
  for (const GLenum name : names) gl.GetIntegerv(name, state[{name, -1}].data());
  for (int buffer = 0; buffer < 4 && gl.Enablei != nullptr; ++buffer) {
    state[{GL_BLEND, buffer}][0] = gl.IsEnabledi(GL_BLEND, buffer);
    gl.GetIntegeri_v(GL_COLOR_WRITEMASK, buffer, state[{GL_COLOR_WRITEMASK, buffer}].data());
  }
  const GLint active = gl.integer(GL_ACTIVE_TEXTURE);
  for (int unit = 0; unit < 2 * kHostileUnits; ++unit) {
    gl.ActiveTexture(GL_TEXTURE0 + unit);
    for (const GLenum name : {GL_TEXTURE_BINDING_2D, GL_TEXTURE_BINDING_2D_ARRAY, GL_SAMPLER_BINDING}) {
      state[{name, unit}][0] = gl.integer(name);
    }
  }
  gl.ActiveTexture(active);
  return state;
}

TEST_CASE("a network runs between two frames under hostile state, and all three come out right", "[gl][embedding]") {
  const HostApi api = GENERATE(from_range(host_apis()));
  CAPTURE(api);
  const HostContext host{api};
  const GlTexture shown = host.texture(GL_RGBA32F, kSceneSide, kSceneSide);
  const Scene scene{host};
  scene.render();
  set_hostile(host, api, true);
  const auto state = gl_state(host.gl(), api);
  host.gl().Enable(GL_FLOAT);  // An error of the application's own.

  const Backend backend{host.adopting()};
  CHECK(gl_state(host.gl(), api) == state);
  const Tensor weights = random_floats({1, 1, 4, 4}, 1, -1, 1, backend);
  const Tensor frame = from_texture(backend, scene.frame, {.channels = "rgba", .high = 255});
  const Tensor result = conv2d(reshape(frame, {1, kSceneSide, kSceneSide, 4}), weights);
  to_texture(result, shown);
  const Readback pending{result};

  const Array pixels = Scene::expected_frame();
  const Array w{weights};
  Array expected{result.shape()};
  for_each_index(expected.shape, [&](const std::vector<int>& at) {
    for (int c = 0; c < 4; ++c) expected[at] += pixels[{at[1], at[2], c}] * w[{0, 0, c, at[3]}];
  });
  const Tolerance tolerance{.atol = 1e-3};
  CHECK(matches(frame, pixels, tolerance));
  CHECK(matches(result, expected, tolerance));
  CHECK(refuses([&] { from_texture(backend, {12345, 1, 1}); }, {"names no texture"}));
  CHECK(gl_state(host.gl(), api) == state);
  CHECK(host.gl().GetError() == GL_NO_ERROR);

  set_hostile(host, api, false);
  scene.render();
  CHECK(host.read(scene.frame) == pixels.values);
  CHECK(matches(result, result.shape(), host.read(shown, GL_FLOAT), {.rtol = 0, .atol = 0}));
}

TEST_CASE("an adopted context must be current, and is left empty", "[gl][embedding]") {
  const HostContext host;
  {
    const Backend backend{host.adopting()};
    const Tensor x = backend.tensor({2}, {1.0F, 2.0F});
    const Readback pending{x + x};
    host.release();
    CHECK(refuses([&] { x.to_vector(); }, {"not current"}, ErrorCode::device));
    CHECK(refuses([&] { Backend{host.adopting()}; }, {"no GL context is current"}, ErrorCode::device));
    {
      const HostContext other;
      CHECK(refuses([&] { x.to_vector(); }, {"not current"}, ErrorCode::device));
    }
    host.make_current();
    CHECK(pending.to_vector() == std::vector{2.0F, 4.0F});
    CHECK(host.objects() > 0);
  }
  CHECK(host.objects() == 0);

  BackendOptions both = host.adopting();
  both.device = "0";
  CHECK(refuses([&] { Backend{both}; }, {"adopt_context", "device"}));
}

TEST_CASE("a context that only shares with the adopted one does not pass for it", "[gl][embedding]") {
  const HostApi api = GENERATE(from_range(host_apis()));
  const HostContext host{api};
  const Tensor x = Backend{host.adopting()}.scalar(2.0F);
  Tensor dropped = Backend{host.adopting()}.scalar(3.0F);
  {
    const HostContext sharing{api, &host};
    const gl::Functions& gl = sharing.gl();
    CHECK(refuses([&] { square(x); }, {"not current"}, ErrorCode::device));
    // Now the backends' names mean something here too.
    for (int n = 0; n < 8; ++n) gl.BindVertexArray(Scene::generate(gl.GenVertexArrays));
    const GLint bound = gl.integer(GL_VERTEX_ARRAY_BINDING);
    const int objects = sharing.objects();
    CHECK(refuses([&] { square(x); }, {"not current"}, ErrorCode::device));
    dropped = {};
    CHECK(sharing.objects() == objects);
    CHECK(gl.integer(GL_VERTEX_ARRAY_BINDING) == bound);
    CHECK(gl.GetError() == GL_NO_ERROR);
  }
  host.make_current();
  CHECK(square(x).item() == 4);
}

TEST_CASE("a backend may outlive the context that it adopted", "[gl][embedding]") {
  Tensor survivor;
  {
    const HostContext host;
    survivor = Backend{host.adopting()}.scalar(1.0F);
  }
  CHECK(refuses([&] { survivor.item(); }, {"not current"}, ErrorCode::device));
  // Its names mean other objects in another context.
  const HostContext next;
  next.texture(GL_RGBA8, 1, 1);
  next.texture(GL_RGBA8, 1, 1);
  survivor = {};
  CHECK(next.objects() == 2);
}

TEST_CASE("a backend with its own context gives the application's back", "[gl][embedding]") {
  const HostContext host{GENERATE(from_range(host_apis()))};
  const Scene scene{host};
  CHECK(gpu().scalar(3.0F).item() == 3);
  CHECK(Backend{options()}.scalar(4.0F).item() == 4);
  REQUIRE(host.is_current());
  scene.render();
  CHECK(host.read(scene.frame) == Scene::expected_frame().values);
}

}  // namespace
}  // namespace fragflow::test
