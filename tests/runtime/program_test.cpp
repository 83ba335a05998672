#include <cmath>
#include <numeric>
#include <random>

#include "runtime/backend/program_cache.h"
#include "runtime/backend/tensors.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

GPGPUProgram on_x(const Shape& shape, std::string code, DType dtype = DType::float32) {
  return GPGPUProgram{
      {.name = "Mine", .inputs = {"x"}, .output = {.shape = shape, .dtype = dtype}, .user_code = std::move(code)}};
}

/// Copies a rank-3 tensor into the layout that a block of this size writes.
Tensor copy_in_blocks(const Tensor& x, int block, bool wraps) {
  return x.backend().run(
      GPGPUProgram{
          {.inputs = {"x"}, .output = {.shape = x.shape(), .block = block, .block_wraps = wraps}, .user_code = R"glsl(
    void main() {
      Block copy;
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        ivec3 at = block_coords(n);
        copy[n] = x_texel(at.x, at.y, at.z);
      }
      store(copy);
    })glsl"}},
      {x});
}

}  // namespace

TEST_CASE("a program indexes by logical coordinates, over several layers too", "[program]") {
  const Backend& backend = GENERATE(0, 1) == 0 ? gpu() : small_gpu();
  const Tensor x = random_floats({3, 71, 97}, 1, -1, 1, backend);
  const Array in{x};
  Array expected{{97, 3, 71}};
  for_each_index(expected.shape, [&](const auto& at) { expected[at] = in[{at[1], at[2], at[0]}] + at[1]; });
  const auto code = "void main() { ivec3 at = output_coords(); set_output(get_x(at.yzx) + float(output_coord(1))); }";
  CHECK(matches(backend.run(on_x(expected.shape, code), {x}), expected));
}

TEST_CASE("every layout reads back, and is read by every kind of program", "[program]") {
  const int block = GENERATE(1, 4);
  const bool wraps = GENERATE(false, true);
  const Tensor x = random_floats({6, 5, 8}, 2);
  const Array expected{x};
  const Tensor stored = copy_in_blocks(x, block, wraps);
  CHECK(matches(stored, expected));
  CHECK(matches(evaluate({.operands = {{"x", stored}}, .code = "result = x;"}), expected));
  CHECK(matches(gpu().run(on_x({240}, "void main() { set_output(get_x_flat(output_index())); }"), {stored}), {240},
                expected.values));
  for (const Shape& shape : {Shape{3, 10, 8}, Shape{10, 3, 8}, Shape{5, 3, 16}, Shape{8, 10, 3}, Shape{2, 120, 1}}) {
    CAPTURE(shape);
    CHECK(matches(copy_in_blocks(view_as(stored, shape), 4, false), shape, expected.values));
  }
}

TEST_CASE("a formula broadcasts its operands and gives several results", "[program]") {
  const Backend& backend = GENERATE(0, 1) == 0 ? gpu() : small_gpu();
  const Tensor a = random_floats({2, 5, 7}, 1, -1, 1, backend);
  const Tensor b = random_floats({2, 1, 7}, 2, -1, 1, backend);
  const Tensor c = random_ints({5, 1}, 3, -9, 9, backend);
  const Tensors results = evaluate_all({.operands = {{"a", a}, {"b", b}, {"c", c}},
                                        .uniforms = {{"k", 3.0F}},
                                        .code = "total = a * $k + b; twice = 2 * c;",
                                        .results = {{"total"}, {"twice", DType::int32}}});
  const Array x{a};
  const Array y{b};
  const Array z{c};
  Array total{a.shape()};
  Array twice{a.shape()};
  for_each_index(a.shape(), [&](const auto& at) {
    total[at] = 3 * x[at] + y[{at[0], 0, at[2]}];
    twice[at] = 2 * z[{at[1], 0}];
  });
  CHECK(matches(results[0], total));
  CHECK(matches(results[1], twice));
}

TEST_CASE("quotient is exact over all of int32", "[program]") {
  std::mt19937 random{1};
  std::vector<std::int32_t> pairs{INT32_MAX, 1, INT32_MAX, INT32_MAX, INT32_MAX - 1, INT32_MAX, 0, 7};
  while (pairs.size() < 60'000) {
    const auto divisor = static_cast<std::int32_t>((random() >> (2 + random() % 30)) + 1);
    const auto multiple = static_cast<std::int32_t>((random() >> (1 + random() % 8)) / divisor * divisor);
    pairs.insert(pairs.end(), {multiple, divisor, std::max(multiple - 1, 0), divisor});
  }
  std::vector<double> expected;
  for (std::size_t i = 0; i < pairs.size(); i += 2) expected.push_back(std::div(pairs[i], pairs[i + 1]).quot);
  const auto code = "void main() { int i = output_index(); set_output(quotient(get_x(i, 0), get_x(i, 1))); }";
  CHECK(matches(gpu().run(on_x({30'000}, code, DType::int32), {gpu().tensor({30'000, 2}, pairs)}), {30'000}, expected));
}

TEST_CASE("a read out of range gives 0, or NaN in checked mode", "[program]") {
  BackendOptions unchecked = options();
  unchecked.checked = false;
  const GPGPUProgram shifted = on_x({2}, "void main() { set_output(get_x(output_index() + 1)); }");
  const Backend plain{unchecked};
  CHECK(matches(plain.run(shifted, {plain.tensor({2}, {5.0F, 6.0F})}), {2}, {6, 0}));
  CHECK(matches(gpu().run(shifted, {gpu().tensor({2}, {5.0F, 6.0F})}), {2}, {6, NAN}));
}

TEST_CASE("loops are held to what a program declares", "[program]") {
  const auto count_to = [](int count, int declared) {
    return gpu().run(
        GPGPUProgram{
            {.name = "Counter",
             .output = {.shape = {5}},
             .uniforms = {{"count", count}},
             .iterations = declared,
             .user_code = "void main() { float s = 0.0; for (int i = 0; i < $count; ++i) s += 1.0; set_output(s); }"}},
        {});
  };
  CHECK(matches(count_to(8192, 8192), Array{{5}, 8192}));
  CHECK(refuses([&] { count_to(11, 10); }, {"Counter", "declared 10"}));
  CHECK(refuses([&] { count_to(70'000, 70'000); }, {"Counter", "70000", "8192"}, ErrorCode::resource_exhausted));
}

TEST_CASE("a faulty shader is refused with its own lines", "[program]") {
  BackendOptions undumped = options();
  undumped.dump_shaders.clear();
  const Backend backend{undumped};
  const Tensor x = backend.tensor({1}, {1.0F});
  const auto run_code = [&](const char* code) { return [&backend, &x, code] { backend.run(on_x({1}, code), {x}); }; };
  CHECK(refuses(run_code("void main() {\n#pragma unroll\nfor (int n = 0; n < 3; ++n) {\n}\nset_output(nonsense);\n}"),
                {"Mine does not compile", ">   5 | set_output(nonsense);"}));
  CHECK(refuses(run_code("void main() { // $fine\nset_output($gain); }"), {"Mine", "line 2", "$gain"}));
  CHECK(refuses(run_code("void main() { while (true) {} }"), {"Mine", "while"}));
  CHECK(refuses(
      [&] {
        backend.run(GPGPUProgram{{.uniforms = {{"gain", 1}}, .user_code = "void main() {}"}}, {});
      },
      {"$gain", "never used"}));
  CHECK(refuses([&] { backend.run(on_x({1}, "void main() {}"), {}); }, {"0 inputs", "expected 1"}));
  CHECK(matches(backend.run(on_x({1}, "void main() { set_output(get_x(0)); }"), {x}), {1}, {1}));
}

TEST_CASE("adding a bias keeps its shader at other batch sizes and widths", "[program]") {
  const auto add_bias = [](int batch, int width) {
    evaluate({.operands = {{"x", random_floats({batch, width, 6}, 1)}, {"bias", random_floats({6}, 2)}},
              .code = "result = x + bias;"});
  };
  add_bias(4, 9);
  const std::int64_t compiled = gpu().statistics().programs_compiled;
  add_bias(1, 9);
  add_bias(37, 12);
  CHECK(gpu().statistics().programs_compiled == compiled);
}

TEST_CASE("a row of a profile unpacks into a name, draws and a time", "[program]") {
  const auto [name, draws, milliseconds] = gpu().profile([] { gpu().ones({2}); })[0];
  CHECK(name == "FillProgram");
  CHECK(draws == 1);
  CHECK(milliseconds > 0);
}

}  // namespace fragflow::test
