#include "glsl/template.h"

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "glsl/library.h"
#include "tests/support/support.h"

// Nothing here needs a context.

namespace fragflow::test {
namespace {

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string expanded(std::string_view code, const std::vector<ShaderParameter>& constants = {},
                     const std::vector<ShaderParameter>& uniforms = {}) {
  return glsl::expand({.code = code, .prefix = "p_", .constants = constants, .uniforms = uniforms, .block = 2});
}

}  // namespace

TEST_CASE("fill replaces whole names, once", "[glsl][no context]") {
  CHECK(glsl::fill("$a $ab ${a}b get_$a $c", {{"$a", "$ab"}, {"$ab", 7}}) == "$ab 7 $abb get_$ab $c");
  CHECK(glsl::fill("max(a, b).a + ab", {{"a", "b"}, {"b", "a"}}) == "max(b, a).a + ab");
  CHECK(glsl::fill("a / a // a\n/* a */ a /* a", {{"a", "b"}}) == "b / b // a\n/* a */ b /* a");
  CHECK(glsl::fill("s.x_shape $ ${", {{"x_shape", "y"}}) == "s.y $ ${");
  CHECK(glsl::repeat(3, " + ", "c$i * $k") == "c0 * $k + c1 * $k + c2 * $k");
  CHECK(glsl::repeat(0, " + ", "c$i").empty());
}

TEST_CASE("a template keeps its comments, and reads nothing in them", "[glsl][no context]") {
  CHECK(expanded("x = $k; // while $none {\n/* for ( */ y", {{"k", 1}}) == "x = p_k; // while $none {\n/* for ( */ y");
  CHECK(expanded("// caf\xc3\xa9 \\\nx") == "// caf?? ?\nx");
  CHECK(refuses([] { expanded("// $k", {{"k", 1}}); }, {"$k", "never used"}));
}

TEST_CASE("a template unrolls loops, and keeps their line numbers", "[glsl][no context]") {
  const std::string code = expanded(R"(
#pragma unroll
for (int n = 0; n < BLOCK; ++n) {  // }
#pragma unroll
  for (int j=0;j<$taps;++j) { inner(); }
}
after();)",
                                    {{"taps", 3}});
  CHECK(occurrences(code, "inner();") == 6);
  CHECK(occurrences(code, "#line 3\n{ const int n = 1;") == 1);
  CHECK(occurrences(code, "#line 5\n{ const int j = 2;") == 2);
  CHECK(code.ends_with("#line 6\n}\nafter();"));
  CHECK(occurrences(expanded("#pragma unroll\nfor (int n = 0; n < 0; ++n) { f($k); }", {{"k", 1}}), "f(") == 0);
}

TEST_CASE("a template counts the passes of every loop", "[glsl][no context]") {
  CHECK(glsl::expand(
            {.code = "for (i = f(0); i < 3; ++i) for (; g(); /* no step */) forward(x);", .count_loops = true}) ==
        "for (i = f(0); i < 3; ++i, ++ff_iterations) for (; g(); /* no step */++ff_iterations) forward(x);");
}

TEST_CASE("a faulty template is refused with its line", "[glsl][no context]") {
  const auto loop = [](const std::string& header) {
    return [=] { expanded("\n#pragma unroll\nfor " + header + " { f($c, $u); }", {{"c", 1.5}}, {{"u", 2}}); };
  };
  CHECK(refuses(loop("(int n = 1; n < 3; ++n)"), {"line 2", "expected `for (int n = 0;"}));
  CHECK(refuses(loop("(int n = 0; m < 3; ++n)"), {"line 2", "expected `for (int n = 0;"}));
  CHECK(refuses(loop("(int n = 0; n < 257; ++n)"), {"line 2", "count is 257", "0 to 256"}));
  CHECK(refuses(loop("(int n = 0; n < $u; ++n)"), {"line 2", "$constant"}));
  CHECK(refuses(loop("(int n = 0; n < $c; ++n)"), {"line 2", "$constant"}));
  CHECK(refuses(loop("(int n = 0; n < 3; ++n) {"), {"line 3", "no `}`"}));
  CHECK(refuses([] { expanded("#pragma unroll"); }, {"line 1", "expected `for"}));
  CHECK(refuses([] { expanded("/*\n*/\ndo {} while (x);"); }, {"line 3", "while"}));
  CHECK(refuses([] { expanded("$k\n$kk", {{"k", 1}}); }, {"line 2", "$kk", "neither"}));
  CHECK(refuses([] { expanded("$k", {{"k", 1}}, {{"k", 2}}); }, {"$k", "twice"}));
  CHECK(refuses([] { expanded("$a__b", {{"a__b", 1}}); }, {"a__b", "no GLSL name"}));
}

TEST_CASE("a constant is declared with its type and its exact value", "[glsl][no context]") {
  CHECK(glsl::declare_constant("k", true) == "const bool k = bool(true);\n");
  CHECK(glsl::declare_constant("k", {1, -2}) == "const ivec2 k = ivec2(1, -2);\n");
  CHECK(glsl::declare_constant("k", {0.1F}) == "const float[1] k = float[1](1.00000001e-01);\n");
  CHECK(glsl::declare_constant("k", std::numeric_limits<float>::infinity()) ==
        "const float k = float(intBitsToFloat(2139095040));\n");
  CHECK(glsl::parameter_type({1, 2, 3, 4, 5}) == "int[5]");
}

TEST_CASE("a driver's log comes with the lines around its first error", "[glsl][no context]") {
  const ProgramSpec spec{.name = "mine", .uniforms = {{"c", 1.0}, {"d", 1}}, .user_code = "a\nb\n$c\n$d\ne"};
  for (const auto& [fault, named] :
       std::map<std::string, std::string>{{"0:4(2): error: bad", "mine:4: error: bad"},
                                          {"ERROR: 0:4: bad", "ERROR: mine:4: bad"},
                                          {"0(4) : error C0: bad", "mine:4 : error C0: bad"}}) {
    CHECK(glsl::explain_log("0:1(1): warning: odd\n" + fault, spec) ==
          named + "\n    2 | b\n    3 | $c\n>   4 | $d\n    5 | e\n$d has the type int");
  }
  CHECK(glsl::explain_log("out of registers: 0", spec) == "out of registers: 0");
  CHECK_THAT(glsl::explain_log("0:30002(1): error: bad", spec), Catch::Contains("generated code"));
}

TEST_CASE("a shader gets the library functions that it calls, after those that they call", "[glsl][no context]") {
  glsl::Words words = glsl::words_of("int lane = 1; float y = guarded_expm1 (x); // guarded_pow(x, y)");
  const std::string library = glsl::library_for(words);
  CHECK(library.find("bool is_nan(") < library.find("float guarded_exp("));
  CHECK(library.find("float guarded_exp(") < library.find("float guarded_expm1("));
  CHECK(occurrences(library, "float guarded_expm1(") == 1);
  CHECK(occurrences(library, "lane") + occurrences(library, "guarded_pow") == 0);
}

}  // namespace fragflow::test
