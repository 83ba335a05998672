#include <array>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "fragflow/fragflow.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

using StateValues = std::vector<double>;

/// State that an extension adds: how to make it harmful, and how to read it.
struct ExtensionState {
  std::string extension;
  std::function<void()> set;
  std::function<StateValues()> read;
};

template <typename... Args>
void call_by_name(const HostContext& host, const std::string& name, Args... args) {
  reinterpret_cast<void (*)(Args...)>(host.loader()(name.c_str()))(args...);
}

std::function<StateValues()> reader_of(const gl::Functions& gl, GLenum name) {
  return [&gl, name] {
    std::array<GLint, 4> values{};
    gl.GetIntegerv(name, values.data());
    return StateValues(values.begin(), values.end());
  };
}

std::function<StateValues()> switch_reader_of(const gl::Functions& gl, GLenum name) {
  return [&gl, name] { return StateValues(1, gl.IsEnabled(name)); };
}

/// A switch and four numbers for each of the first four draw buffers or viewports.
StateValues indexed_values(const gl::Functions& gl, GLenum switch_name, GLenum name) {
  StateValues all;
  for (GLuint n = 0; n < 4; ++n) {
    std::array<GLint, 4> values{};
    gl.GetIntegeri_v(name, n, values.data());
    all.insert(all.end(), values.begin(), values.end());
    all.push_back(gl.IsEnabledi(switch_name, n));
  }
  return all;
}

ExtensionState indexed_blending(const gl::Functions& gl) {
  const auto set = [&gl] {
    gl.BlendFunc(GL_ZERO, GL_ONE);
    gl.Enablei(GL_BLEND, 1);
    gl.ColorMaski(0, GL_TRUE, GL_FALSE, GL_TRUE, GL_TRUE);
    gl.ColorMaski(2, GL_FALSE, GL_TRUE, GL_TRUE, GL_FALSE);
  };
  return {"GL_OES_draw_buffers_indexed", set, [&gl] { return indexed_values(gl, GL_BLEND, GL_COLOR_WRITEMASK); }};
}

ExtensionState viewport_array(const gl::Functions& gl) {
  const auto set = [&gl] {
    gl.ViewportIndexedfv(0, std::array{0.5F, 1.25F, 3.0F, 4.0F}.data());
    gl.ViewportIndexedfv(2, std::array{5.0F, 6.0F, 7.0F, 8.0F}.data());
    gl.ScissorIndexedv(1, std::array{1, 2, 3, 4}.data());
    gl.Enablei(GL_SCISSOR_TEST, 3);
  };
  const auto read = [&gl] {
    StateValues all = indexed_values(gl, GL_SCISSOR_TEST, GL_SCISSOR_BOX);
    for (GLuint n = 0; n < 4; ++n) {
      std::array<GLfloat, 4> area{};
      gl.GetFloati_v(GL_VIEWPORT, n, area.data());
      all.insert(all.end(), area.begin(), area.end());
    }
    return all;
  };
  return {gl.is_desktop ? "GL_ARB_viewport_array" : "GL_OES_viewport_array", set, read};
}

std::vector<ExtensionState> extension_states(const HostContext& host) {
  constexpr GLenum kReverseRows = 0x93A4, kInvertRows = 0x8758, kQueryBuffer = 0x9192, kQueryBufferBinding = 0x9193;
  constexpr GLenum kClipOrigin = 0x935C, kZeroToOne = 0x935F;
  const gl::Functions& gl = host.gl();
  const auto bind_query_buffer = [&gl] {
    GLuint buffer = 0;
    gl.GenBuffers(1, &buffer);
    gl.BindBuffer(kQueryBuffer, buffer);
  };
  const auto flip = [&host] {
    call_by_name(host, host.gl().is_desktop ? "glClipControl" : "glClipControlEXT", GLenum{GL_UPPER_LEFT}, kZeroToOne);
  };
  return {
      indexed_blending(gl),
      viewport_array(gl),
      {"GL_EXT_sRGB_write_control", [&gl] { gl.Disable(GL_FRAMEBUFFER_SRGB); },
       switch_reader_of(gl, GL_FRAMEBUFFER_SRGB)},
      {"GL_ANGLE_pack_reverse_row_order", [&gl] { gl.PixelStorei(kReverseRows, 1); }, reader_of(gl, kReverseRows)},
      {"GL_MESA_pack_invert", [&gl] { gl.PixelStorei(kInvertRows, 1); }, reader_of(gl, kInvertRows)},
      {"GL_EXT_clip_cull_distance", [&gl] { gl.Enable(GL_CLIP_DISTANCE0); }, switch_reader_of(gl, GL_CLIP_DISTANCE0)},
      {"GL_ANGLE_polygon_mode", [&gl] { gl.PolygonMode(GL_FRONT_AND_BACK, GL_LINE); }, reader_of(gl, GL_POLYGON_MODE)},
      {"GL_ARB_query_buffer_object", bind_query_buffer, reader_of(gl, kQueryBufferBinding)},
      {gl.is_desktop ? "GL_ARB_clip_control" : "GL_EXT_clip_control", flip, reader_of(gl, kClipOrigin)}};
}

TEST_CASE("the state of extensions spoils no result, and comes back", "[gl][embedding]") {
  const HostApi api = GENERATE(from_range(host_apis()));
  CAPTURE(api);
  const HostContext host{api};
  FaultyDriver driver{host};
  if (api == HostApi::es) driver.version = "OpenGL ES 3.0";  // So that only extensions give the indexed functions.
  const GlTexture shown = host.texture(GL_SRGB8_ALPHA8, 2, 3);
  std::vector<ExtensionState> states = extension_states(host);
  std::erase_if(states, [&](const ExtensionState& state) { return !host.gl().has_extension(state.extension); });
  std::vector<StateValues> before;
  for (const ExtensionState& state : states) {
    CAPTURE(state.extension);
    const StateValues usual = state.read();
    state.set();
    before.push_back(state.read());
    REQUIRE(before.back() != usual);
  }
  REQUIRE(host.gl().GetError() == GL_NO_ERROR);

  const Backend backend{driver.adopting()};
  std::vector<float> values(std::size_t{24} * 24);
  std::iota(values.begin(), values.end(), 0.0F);
  std::vector<float> identity(values.size());
  for (std::size_t n = 0; n < identity.size(); n += 25) identity[n] = 1;
  const Tensor same = matmul(backend.tensor({24, 24}, values), backend.tensor({24, 24}, identity));
  CHECK(same.to_vector() == values);
  CHECK(Readback{same}.to_vector() == values);
  std::vector<float> bytes(24);
  for (std::size_t n = 0; n < bytes.size(); ++n) bytes[n] = static_cast<float>(10 * n + 5);
  to_texture(backend.tensor({3, 2, 4}, bytes), shown, {.high = 255});
  CHECK(all_close(from_texture(backend, shown, {.channels = "rgba", .high = 255}), backend.tensor({3, 2, 4}, bytes),
                  {.atol = 1.5}));

  for (std::size_t n = 0; n < states.size(); ++n) {
    CAPTURE(states[n].extension);
    CHECK(states[n].read() == before[n]);
  }
  CHECK(host.gl().GetError() == GL_NO_ERROR);
}

}  // namespace
}  // namespace fragflow::test
