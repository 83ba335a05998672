#include <string>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/files/file.h"
#include "tests/support/command.h"
#include "tools/shader/source.h"
#include "tools/shader/values.h"

namespace fragflow::test {
namespace {

/// A folder with an `in.npy` of shape [2,3], in which the command runs `mine.glsl`.
class ShaderBench {
 public:
  ShaderBench() { save("in.npy", gpu().tensor({2, 3}, {1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F})); }

  std::string path(const std::string& name) const { return to_utf8(folder_ / name); }
  std::string save(const std::string& name, const Tensor& tensor) const {
    name.ends_with(".npy") ? save_npy(folder_ / name, tensor) : save_image(folder_ / name, tensor);
    return path(name);
  }
  std::string write(const std::string& name, const std::string& text) const {
    write_file(folder_ / name, text);
    return path(name);
  }
  CommandOutcome run(const std::string& code, std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"shader", write("mine.glsl", code), "--input", "x=" + path("in.npy")});
    return run_fragflow(flags);
  }

 private:
  TemporaryFolder folder_;
};

constexpr const char* kDoubling = "void main() { set_output(2.0 * get_x(output_coords())); }";

}  // namespace

TEST_CASE("the shader command writes its output, and says where it differs", "[command][shader]") {
  const ShaderBench bench;
  const std::string right = bench.save("right.npy", gpu().tensor({2, 3}, {2.0F, 4.0F, 6.0F, 8.0F, 10.0F, 12.0F}));
  CHECK(bench.run(kDoubling, {"--shape", "2,3", "--output", bench.path("out.npy"), "--expect", right}).status == 0);
  CHECK(matches(load_npy(gpu(), bench.path("out.npy")), {2, 3}, {2, 4, 6, 8, 10, 12}));

  const std::string wrong = bench.save("wrong.npy", gpu().tensor({2, 3}, {2, 4, 7, 8, 13, 12}));
  const auto outcome =
      bench.run(kDoubling, {"--dtype", "float32", "--expect", wrong, "--diff", bench.path("diff.png")});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err,
             Catch::Contains("2 of 6 values differ; at [0,2] got 6, expected 7; the largest error is 3, at [1,1]"));
  const Array picture{load_image(gpu(), bench.path("diff.png"))};
  REQUIRE(picture.shape == Shape{172, 258, 3});
  for_each_index({2, 3}, [&](const std::vector<int>& at) {
    CHECK((picture[{at[0] * 86, at[1] * 86 + 85, 1}] == 0) == (at[0] + at[1] == 2));
  });
  CHECK(bench.run(kDoubling, {"--dtype", "float32", "--expect", wrong, "--atol", "3"}).status == 0);
  CHECK_THAT(bench.run(kDoubling, {"--shape", "3,2", "--expect", right}).err,
             Catch::Contains("[3,2], expected float32[2,3]"));
}

TEST_CASE("the shader command binds parameters, counts loops and times", "[command][shader]") {
  const ShaderBench bench;
  const std::string code = R"glsl(void main() {
      int total = $start[1];
      for (int i = 0; i < $count; ++i) total += $adds ? int(get_x_flat(i) * $gain) : 0;
      set_output(total);
    })glsl";
  std::vector<std::string> flags{"--uniform",
                                 "start=7,100",
                                 "--uniform",
                                 "count=4",
                                 "--uniform",
                                 "gain=2.",
                                 "--constant",
                                 "adds=true",
                                 "--time",
                                 "--expect",
                                 bench.save("want.npy", gpu().scalar(120))};
  const CommandOutcome counted = bench.run(code, flags);
  CHECK(counted.status == 0);
  CHECK_THAT(counted.out, Catch::Contains("int32 [], 4 iterations") && Catch::Contains("ms for each run"));
  flags.insert(flags.end(), {"--iterations", "3"});
  CHECK_THAT(bench.run(code, flags).err, Catch::Contains("mine.glsl loops more often than its declared 3"));
  CHECK_THAT(bench.run(kDoubling, {"--uniform", "gain=1"}).err, Catch::Contains("$gain is bound but never used"));
}

TEST_CASE("the shader command is strict, and shows reads out of range", "[command][shader]") {
  const ShaderBench bench;
  const auto unstored = bench.run("void main() { if (block_origin().x == 0) store(x_texel(0, 0)); }", {});
  CHECK(unstored.status == 1);
  CHECK_THAT(unstored.err, Catch::Contains("mine.glsl: no store is reached for 3 of 6 elements, the first at [1,0]"));
  CHECK_THAT(bench.run("void main() { set_output(get_x(output_coords() + 1)); }", {}).out,
             Catch::Contains("4 values are NaN, the first at [0,2]"));
}

TEST_CASE("the shader command reads, writes and expects images", "[command][shader]") {
  const ShaderBench bench;
  const std::string grey = bench.save("grey.png", gpu().tensor({1, 3}, {0.2F, 0.4F, 1.0F}));
  const auto run = [&](const char* gain, const char* flag) {
    return bench.run("void main() { set_output($gain * get_p(0, output_coord(1), 0)); }",
                     {"--input", "p=" + grey, "--shape", "1,3", "--uniform", gain, flag, bench.path("bright.png")});
  };
  CHECK(run("gain=1.51", "--output").status == 0);
  CHECK(matches(load_image(gpu(), bench.path("bright.png"), {1, 0, 255}), {1, 3, 1}, {77, 154, 255}));
  CHECK(run("gain=1.51", "--expect").status == 0);
  CHECK_THAT(run("gain=1.52", "--expect").err, Catch::Contains("2 of 3 values differ"));
}

TEST_CASE("the shader command checks a second file as the gradient", "[command][shader]") {
  const ShaderBench bench;
  const std::string gradient = bench.write("back.glsl", R"glsl(void main() {
      ivec2 at = output_coords();
      set_output(output_index() == $flaw ? 0.0 : get_dy(at) * 2.0 * get_y(at) / get_x(at));
    })glsl");
  const auto run = [&](const char* flaw) {
    return bench.run("void main() { set_output($k * pow(get_x(output_coords()), 2.0)); }",
                     {"--gradient", gradient, "--uniform", "k=0.5", "--uniform", flaw});
  };
  const CommandOutcome right = run("flaw=-1");
  CHECK(right.status == 0);
  CHECK_THAT(right.out, Catch::Contains("agrees with finite differences at 6 of 6 elements"));
  const CommandOutcome wrong = run("flaw=4");
  CHECK(wrong.status == 1);
  CHECK_THAT(wrong.err, Catch::Contains("back.glsl, the gradient for x, is wrong at [1,1]: the gradient is 0"));
}

TEST_CASE("a shader as an editor saves it runs, and keeps its line numbers", "[command][shader]") {
  const ShaderBench bench;
  const std::string start =
      "\xEF\xBB\xBF#version 300 es\r\n/* Caf\xC3\xA9\r\n*/ precision mediump float;\rprecision lowp int;\r\n"
      "void add(in float a, out float b) { b = a + 4096.0; }\r\nvoid main() {\r\n  float y;\r\n";
  const std::string want = bench.save("want.npy", gpu().tensor({1}, {4097.0F}));
  CHECK(bench.run(start + "add(get_x(0, 0), y); set_output(y); }  // End.", {"--expect", want}).status == 0);
  const CommandOutcome broken = bench.run(start + "  y = nothing;\r\n}", {});
  CHECK(broken.status == 1);
  CHECK_THAT(broken.err, Catch::Contains("mine.glsl:8") && Catch::Contains(">   8 |   y = nothing;\n"));
  CHECK_THAT(broken.err, Catch::Contains("x is float32 [2,3]"));
}

TEST_CASE("a shader's file is refused with the cause", "[shader][no context]") {
  using namespace std::string_literals;
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"\xFF\xFEv\0o\0"s, "UTF-16"},
      {"// main\n", "no `void main()`"},
      {"\n# version 330 core\nvoid main() {}", "line 2: it has `#version 330 core`"},
      {"\n\nuniform float gain;\nvoid main() {}", "line 3: nothing would set"},
      {"layout(location = 0) out vec4 colour;\nvoid main() {}", "line 1: it declares an `out`"},
      {"void main() {}\n/*/", "line 2: the comment has no"},
      {"\nvoid main() {\n  if (true) {}\n", "line 2: the `{` has no `}`"},
      {"void main() {\n\xC2\xA0}", "line 2: a character is not ASCII"},
  }));
  CHECK(refuses([text = text] { tools::user_code_of(text); }, {cause}));
}

TEST_CASE("a parameter has the type that its text would have in GLSL", "[shader][no context]") {
  const auto [text, type, is_list, size] = GENERATE(table<std::string, ShaderValue::Type, bool, std::size_t>({
      {"a=-2", ShaderValue::Type::integer, false, 1},
      {"a=2,", ShaderValue::Type::integer, true, 1},
      {"a=1e-3", ShaderValue::Type::real, false, 1},
      {"a=1, .5,-inf", ShaderValue::Type::real, true, 3},
      {"a=false", ShaderValue::Type::boolean, false, 1},
  }));
  const ShaderValue value = tools::parse_shader_parameter(text).value;
  CHECK((value.type() == type && value.is_list() == is_list && value.words().size() == size));
  for (const char* bad : {"a=", "a=1;", "a=1,,2", "a=3000000000", "a=1e39", "a=x"})
    CHECK(refuses([&] { tools::parse_shader_parameter(bad); }, {"$a: the value"}));
  CHECK(refuses([] { tools::parse_shape("4x8"); }, {"4x8", "commas"}));
}

}  // namespace fragflow::test
