#include "glsl/compiler.h"

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "tests/support/support.h"

// Nothing here needs a context.

namespace fragflow::test {
namespace {

/// A program of one input with an epilogue, and everything else that its plan points to.
struct PlannedShader {
  ProgramSpec spec{.name = "Scaled",
                   .output = {.shape = {6, 5}, .block = 2},
                   .constants = {{"k", 2}},
                   .uniforms = {{"gain", 0.5}},
                   .user_code = "void main() { store(x_texel($k, 0) * $gain); }  // Why.",
                   .pieces = {"// First.\n"}};
  glsl::Dialect dialect{};
  glsl::Sampler input{"x", {6, 5}, true, false, {{6, 5}, {4, 4}}};
  glsl::Placement output{{6, 5, 2}, {4, 2}};
  glsl::Epilogue epilogue{.code = "result = value;", .uniforms = {}, .results = {{"result"}}};

  glsl::Plan plan() const { return {spec, dialect, {input}, {output}, &epilogue}; }
  std::string text() const { return glsl::compile(plan()).text; }
  bool says(std::string_view part) const { return text().find(part) != std::string::npos; }
  std::string key() const {
    std::string key;
    glsl::write_key(plan(), key);
    return key;
  }
};

}  // namespace

TEST_CASE("a layout gives each texel a place of its own", "[glsl][no context]") {
  for (const int planes : {1, 2, 8}) {
    for (const int run : {0, 3, 4, 12}) {
      const glsl::Layout layout{.rows = 24, .row_length = 9, .planes = planes, .run = run};
      CAPTURE(planes, run);
      for (int row = 0; row < layout.rows; ++row) {
        CHECK(layout.stored_row(row) < layout.stored_row(row + 1));
        CHECK((layout.stored_row(row) / planes + 1) * 3 <= layout.positions());
        if (run != 0 && row % run == 0) CHECK(layout.stored_row(row) % planes == 0);
      }
    }
  }
  CHECK(glsl::Layout{24, 9, 8, 3}.positions() == 8 * 3);
}

TEST_CASE("a layout takes another row length only where no texel moves", "[glsl][no context]") {
  CHECK(glsl::Layout{6, 8}.with_row_length(12).value_or(glsl::Layout{}).rows == 4);
  CHECK(glsl::Layout{6, 5, 2}.with_row_length(5).has_value());
  CHECK(!glsl::Layout{6, 8}.with_row_length(6));
  CHECK(!glsl::Layout{8, 6}.with_row_length(12));
  CHECK(!glsl::Layout{6, 8, 2}.with_row_length(12));
}

TEST_CASE("a compiled shader is whole, and names a uniform for each value", "[glsl][no context]") {
  const PlannedShader planned;
  const glsl::Shader shader = glsl::compile(planned.plan());
  CHECK(shader.text.starts_with("#version 300 es\n// Scaled\n"));
  CHECK(shader.text.find('$') == std::string::npos);
  CHECK(planned.says("#line 1\n// First.\nvoid main() {"));
  CHECK(planned.says("// Why."));
  CHECK(planned.says("layout(location = 1) out vec4"));
  CHECK(!planned.says("location = 2"));
  CHECK(!planned.says("get_x("));
  CHECK(!shader.has_loops);
  CHECK(shader.inputs.size() == 1);
  std::vector<ShaderValue> values;
  glsl::uniform_values(planned.plan(), values);
  std::set<std::string> names;
  for (const gl::UniformSource& uniform : shader.uniforms) names.insert(uniform.name);
  CHECK(names.size() == values.size());
  CHECK(planned.says("uniform float " + shader.uniforms[0].name + ";"));
}

TEST_CASE("a dialect decides how a shader fetches, checks and gets its uniforms", "[glsl][no context]") {
  CHECK(PlannedShader{}.says("textureLod("));
  CHECK(!PlannedShader{}.says("discard"));
  CHECK(PlannedShader{.dialect = {.desktop = true}}.says("#version 330 core"));
  CHECK(!PlannedShader{.dialect = {.fetch = glsl::Fetch::texel}}.says("textureLod("));
  CHECK(PlannedShader{.dialect = {.checked = true}}.says("discard"));
  const glsl::Shader relayed = glsl::compile(PlannedShader{.dialect = {.relays_uniforms = true}}.plan());
  CHECK(relayed.text.find("uniform float") == std::string::npos);
  CHECK(relayed.uniforms[0].relayed_at == 0);
  CHECK(PlannedShader{.dialect = {.fetch = glsl::Fetch::image, .images = 1}}.says("imageLoad("));
  CHECK(!PlannedShader{.dialect = {.fetch = glsl::Fetch::image, .images = 0}}.says("imageLoad("));
}

TEST_CASE("a compute shader writes images, and its inputs take the units after them", "[glsl][no context]") {
  const PlannedShader planned{.dialect = {.computes = true, .fetch = glsl::Fetch::image, .images = 2}};
  const glsl::Shader shader = glsl::compile(planned.plan());
  CHECK(shader.text.starts_with("#version 310 es\n"));
  CHECK(shader.vertex_text.empty());
  CHECK(planned.says("imageStore("));
  CHECK(!planned.says("gl_FragCoord"));
  CHECK(shader.inputs[0].image_unit == 1);
  CHECK(PlannedShader{.dialect = {.desktop = true, .computes = true}}.says("#version 430 core"));
}

TEST_CASE("a layout says truly whether four rows have one position", "[glsl][no context]") {
  for (const int planes : {1, 4, 8}) {
    for (const int run : {0, 3, 4, 6, 12}) {
      for (const int line : {2, 3, 4, 6, 8, 12, 24}) {
        const glsl::Layout layout{.rows = 24, .row_length = 9, .planes = planes, .run = run};
        CAPTURE(planes, run, line);
        for (int row = 0; row < layout.rows && layout.keeps_fours(line); ++row) {
          const std::int64_t first = layout.stored_row(row - row % line % 4);
          CHECK(first % 4 == 0);
          CHECK(layout.stored_row(row) == first + row % line % 4);
        }
        CHECK(glsl::tiled_layout({24 / line, line, 9}).keeps_fours(line));
      }
    }
  }
}

TEST_CASE("a cache key changes exactly when the shader does", "[glsl][no context]") {
  using Change = std::function<void(PlannedShader&)>;
  const std::vector<Change> of_sizes{[](auto& p) { p.spec.uniforms[0].value = 3.0; },
                                     [](auto& p) {
                                       p.spec.output.shape = {60, 7};
                                     },
                                     [](auto& p) {
                                       p.input = {"x", {70, 3}, true, false, {{70, 3, 8, 7}, {16, 2}}};
                                     }};
  const std::vector<Change> of_code{[](auto& p) { p.spec.constants[0].value = 3; },
                                    [](auto& p) { p.spec.uniforms[0].value = 3; },
                                    [](auto& p) { p.spec.user_code += ' '; },
                                    [](PlannedShader& p) { p.spec.pieces = {"// Other.\n"}; },
                                    [](auto& p) { p.spec.output.block = 4; },
                                    [](auto& p) { p.spec.output.span = 2; },
                                    [](auto& p) { p.dialect.computes = true; },
                                    [](auto& p) { p.spec.output.dtype = DType::int32; },
                                    [](auto& p) {
                                      p.spec.output.shape = {1, 6, 5};
                                    },
                                    [](auto& p) {
                                      p.input.view = {1, 6, 5};
                                    },
                                    [](auto& p) { p.input.placement.fold.pages = 2; },
                                    [](auto& p) { p.input.placement.encoding = glsl::Encoding::real_bits; },
                                    [](auto& p) { p.output.encoding = glsl::Encoding::real_bits; },
                                    [](auto& p) { p.epilogue.code = "result = -value;"; },
                                    [](auto& p) { p.epilogue.results[0].is_integer = true; }};
  const PlannedShader plain;
  for (const auto* changes : {&of_sizes, &of_code}) {
    for (const Change& change : *changes) {
      CAPTURE(&change - changes->data());
      PlannedShader changed = plain;
      change(changed);
      CHECK((changed.text() == plain.text()) == (changes == &of_sizes));
      CHECK((changed.key() == plain.key()) == (changes == &of_sizes));
    }
  }
}

}  // namespace fragflow::test
