#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "fragflow/fragflow.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

bool is_compute_shader(const std::string& source) { return source.find("local_size_x") != std::string::npos; }

/// y[row, column] = x[row, column] + 100 * the texel's place in its span.
GPGPUProgram spanning_program(const Shape& shape, int block, int span, Stage stage = Stage::automatic) {
  return GPGPUProgram{{.inputs = {{"x", {}, Access::fours}},
                       .output = {.shape = shape, .block = block, .span = span},
                       .constants = {{"span", span}},
                       .user_code = R"glsl(
    void main() {
      ivec3 at = block_origin();
      Block block;
#pragma unroll
      for (int side = 0; side < $span; ++side) {
#pragma unroll
        for (int n = 0; n < BLOCK; ++n) { block[n] = x_texel(x_row(at.x, at.y, n), at.z + side) + 100.0 * float(side); }
        store(side, block);
      }
    })glsl",
                       .stage = stage}};
}

}  // namespace

TEST_CASE("a block of two axes gives the same in both stages, and over several pages", "[stages]") {
  BackendOptions small = options();
  small.max_texture_size = 16;
  small.stage = GENERATE(Stage::fragment, Stage::compute);
  if (small.stage == Stage::compute && !has_compute()) return;
  const Backend backend{small};
  const auto [rows, block, span] = GENERATE(table<int, int, int>({{9, 4, 2}, {3, 3, 4}}));
  const Tensor x = random_floats({50, rows, 29}, 1, -1, 1, backend);
  Array expected{x};
  for_each_index(x.shape(), [&, span = span](const std::vector<int>& at) { expected[at] += 100 * (at[2] / 4 % span); });
  CHECK(matches(backend.run(spanning_program(x.shape(), block, span), {x}), expected));
}

TEST_CASE("a span must divide a row", "[stages]") {
  const Tensor x = gpu().zeros({1, 4, 12});
  CHECK(refuses([&] { gpu().run(spanning_program(x.shape(), 4, 2), {x}); }, {"span is 2", "3 texels"}));
  CHECK(refuses([&] { gpu().run(spanning_program(x.shape(), 4, 3), {x}); }, {"span is 3"}));
}

TEST_CASE("the options' stage comes before a program's own, and an application's programs are fragment shaders",
          "[stages]") {
  if (!has_compute()) return;
  const HostContext host{GENERATE(from_range(host_apis()))};
  const auto computes = [&](Stage of_backend, Stage of_program) {
    const FaultyDriver driver{host};
    BackendOptions chosen = driver.adopting();
    chosen.tuning = "nvidia";
    chosen.stage = of_backend;
    const Backend backend{chosen};
    const Tensor x = random_floats({1, 4, 4}, 1, -1, 1, backend);
    CHECK(matches(backend.run(spanning_program(x.shape(), 4, 1, of_program), {x}), Array{x}));
    return std::ranges::any_of(driver.sources, is_compute_shader);
  };
  CHECK(!computes(Stage::automatic, Stage::automatic));
  CHECK(computes(Stage::automatic, Stage::compute));
  CHECK(computes(Stage::compute, Stage::fragment));
  CHECK(!computes(Stage::fragment, Stage::compute));
}

TEST_CASE("a program that is only a fragment shader of ES 3.0 still runs under the compute stage", "[stages]") {
  if (!has_compute()) return;
  BackendOptions chosen = options();
  chosen.stage = Stage::compute;
  chosen.dump_shaders.clear();  // These are not meant to be valid.
  const Backend backend{chosen};
  const auto run = [&](const char* code) {
    return backend.run(GPGPUProgram{{.output = {{2}}, .user_code = code}}, {});
  };
  CHECK(matches(run("void main() { float shared = 3.0; set_output(shared); }"), {2}, {3, 3}));
  CHECK(matches(run("void main() { set_output(fract(gl_FragCoord.x)); }"), {2}, {0.5, 0.5}));
  CHECK(refuses([&] { run("void main() { set_output(nothing); }"); }, {"does not compile", "nothing"}));
  CHECK(refuses([&] { run("void main() { for (int i = 0; i < 3; ++i) set_output(1.0); }"); }, {"loops more often"}));
}

TEST_CASE("ES 3.0 refuses the compute stage, and runs a tuning that asks for it in fragment shaders", "[stages]") {
  const HostContext host;
  FaultyDriver driver{host};
  driver.version = "OpenGL ES 3.0";
  BackendOptions chosen = driver.adopting();
  chosen.tuning = GENERATE("nvidia", "llvmpipe");
  const Backend backend{chosen};
  CHECK(matches(matmul(backend.ones({9, 20}), backend.ones({20, 8})), Array{{9, 8}, 20}));
  for (const std::string& source : driver.sources) CHECK(source.starts_with("#version 300 es"));
  chosen.stage = Stage::compute;
  CHECK(refuses([&] { Backend{chosen}; }, {"stage is compute", "OpenGL ES 3.0", "3.1"}, ErrorCode::device));
}

TEST_CASE("an adopted context gets its images, buffers and pipeline back", "[stages][embedding]") {
  if (!has_compute()) return;
  const HostContext host{GENERATE(from_range(host_apis()))};
  const gl::Functions& gl = host.gl();
  GLuint texture = 0, buffer = 0, pipeline = 0;
  gl.GenTextures(1, &texture);
  gl.BindTexture(GL_TEXTURE_2D_ARRAY, texture);
  gl.TexStorage3D(GL_TEXTURE_2D_ARRAY, 2, GL_RGBA8, 4, 4, 3);
  gl.BindImageTexture(0, texture, 1, GL_FALSE, 2, GL_READ_ONLY, GL_RGBA8);
  gl.BindImageTexture(2, texture, 0, GL_TRUE, 0, GL_WRITE_ONLY, GL_R32UI);
  gl.GenBuffers(1, &buffer);
  gl.BindBufferBase(GL_SHADER_STORAGE_BUFFER, 0, buffer);
  gl.GenProgramPipelines(1, &pipeline);
  gl.BindProgramPipeline(pipeline);
  const auto state = [&] {
    std::vector<GLint> values{gl.integer(GL_PROGRAM_PIPELINE_BINDING), gl.integer(GL_CURRENT_PROGRAM)};
    for (GLuint unit = 0; unit < 4; ++unit) {
      for (const GLenum name :
           {GL_IMAGE_BINDING_NAME, GL_IMAGE_BINDING_LEVEL, GL_IMAGE_BINDING_LAYERED, GL_IMAGE_BINDING_LAYER,
            GL_IMAGE_BINDING_ACCESS, GL_IMAGE_BINDING_FORMAT, GL_SHADER_STORAGE_BUFFER_BINDING}) {
        gl.GetIntegeri_v(name, unit, &values.emplace_back());
      }
    }
    return values;
  };
  const std::vector<GLint> before = state();

  BackendOptions chosen = host.adopting();
  chosen.stage = GENERATE(Stage::fragment, Stage::compute);
  const Backend backend{chosen};
  CHECK(matches(matmul(backend.ones({9, 20}), backend.ones({20, 8})), Array{{9, 8}, 20}));
  CHECK(state() == before);
  CHECK(gl.GetError() == GL_NO_ERROR);
}

}  // namespace fragflow::test
