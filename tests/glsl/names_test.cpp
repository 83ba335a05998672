#include <string>

#include "fragflow/fragflow.h"
#include "glsl/text.h"
#include "runtime/backend/formula.h"
#include "runtime/backend/tensors.h"
#include "tests/support/support.h"

namespace fragflow::test {

TEST_CASE("an input and a parameter can have any name", "[glsl][names]") {
  const std::string name = GENERATE("u", "e", "u_u", "ff", "ff_first", "ff_0", "ff_u", "gl", "GL", "output", "operand0",
                                    "epilogue", "get", "select", "float", "main");
  CAPTURE(name);
  const Tensor x = gpu().tensor({1, 2}, {1.0F, 2.0F});
  const GPGPUProgram program{{.inputs = {{name}},
                              .output = {.shape = x.shape(), .block = 1},
                              .constants = {{"shape", 10.0}, {"k", 100.0}},
                              .uniforms = {{name, 1000.0}},
                              .user_code = glsl::fill(R"glsl(
    float ff_fold, ff_iterations = 0.5, u_layout = 0.25;
    void main() {
      float u_k = get_$x(0, 1) * $shape + float(${x}_shape[1]) * $k + $$x;
      store(${x}_texel(${x}_row(0), 0) + u_k + ff_iterations + u_layout);
    })glsl",
                                                      {{"$x", name}})}};
  const Formula epilogue{.operands = {{"x", x}}, .uniforms = {{"shape", 2.0}}, .code = "result = value - $shape * x;"};
  CHECK(matches(run(program, {x}, &epilogue, x.shape()), {1, 2}, {1219.75, 1218.75}));
}

TEST_CASE("an operand of a formula can have any name", "[glsl][names]") {
  const std::string name = GENERATE("value", "computed", "in", "BLOCK", "Value", "keep_nan", "ff_page", "p", "gl_x");
  CAPTURE(name);
  const Tensor x = gpu().tensor({2}, {0.0F, 1.0F});
  const Formula formula{.operands = {{name, x}}, .code = "result = guarded_max(" + name + ", 0.5);"};
  CHECK(matches(evaluate(formula), {2}, {0.5, 1}));
  CHECK(matches(evaluate_after(-x, formula), {2}, {0.5, 1}));
}

}  // namespace fragflow::test
