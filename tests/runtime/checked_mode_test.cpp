#include <string>

#include "fragflow/fragflow.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

std::function<Tensor()> strict_run(const Backend& backend, const ProgramOutput& output, const std::string& code) {
  return [=] { return backend.run(GPGPUProgram{{.name = "Mine", .output = output, .user_code = code}}, {}); };
}

/// Its shaders are not dumped, since `discard` is not valid in a compute shader.
Backend strict_gpu(Stage stage, Precision precision = Precision::automatic) {
  BackendOptions chosen = options();
  chosen.stage = stage;
  chosen.precision = precision;
  chosen.max_texture_size = 16;
  chosen.dump_shaders.clear();
  return Backend{chosen};
}

}  // namespace

TEST_CASE("checked mode finds an element that is not set, discarded or leaked into", "[checked]") {
  const auto [stage, precision, dtype] = GENERATE(table<Stage, Precision, DType>(
      {{Stage::fragment, Precision::half, DType::float32}, {Stage::compute, Precision::full, DType::int32}}));
  if (stage == Stage::compute && !has_compute()) return;
  const Backend backend = strict_gpu(stage, precision);
  const ProgramOutput paged{{300, 7}, dtype};
  CHECK(refuses(strict_run(backend, paged, "void main() { if (output_index() < 2095) set_output(Value(0)); }"),
                {"Mine: no set_output is reached for 5 of 2100 elements, the first at [299,2]"}));
  CHECK(
      refuses(strict_run(backend, paged, "void main() { set_output(Value(1)); if (output_index() == 2092) discard; }"),
              {"Mine: `discard` is reached for element [298,6]"}));
  CHECK(refuses(
      strict_run(backend, paged,
                 "int seen = 0; void main() { set_output(Value(seen)); if (output_index() == 2095) seen = 9; }"),
      {"Mine: a global", "element [299,3] is 9 after its neighbours, but 0 alone"}));
}

TEST_CASE("checked mode finds a block, or a side of it, that is not stored", "[checked]") {
  const Stage stage = GENERATE(Stage::fragment, Stage::compute);
  if (stage == Stage::compute && !has_compute()) return;
  const Backend backend = strict_gpu(stage);
  const ProgramOutput blocks{.shape = {3, 5, 14}, .block = 2, .span = 2};
  CHECK(refuses(strict_run(backend, blocks, "void main() { if (block_origin() != ivec3(1, 4, 2)) store(vec4(0.0)); }"),
                {"Mine: no store is reached for 6 of 210 elements, the first at [1,4,8]"}));
  CHECK(refuses(strict_run(backend, blocks, "void main() { store(0, filled_block(vec4(1.0))); }"),
                {"90 of 210 elements, the first at [0,0,4]"}));
  CHECK(refuses(strict_run(backend, blocks, "void main() { if (block_origin().x == 2) discard; store(vec4(1.0)); }"),
                {"`discard` is reached for element [2,0,0]", "store"}));
}

TEST_CASE("checked mode takes globals and a discard that do no harm", "[checked]") {
  const std::int64_t readbacks = gpu().statistics().readbacks;
  const Tensor result = strict_run(gpu(), {{6}}, R"glsl(
    float scratch, gain = 2.0, cached;
    bool is_cached = false;
    void add(float value) { scratch += value; }
    void main() {
      if (!is_cached) { cached = 10.0; is_cached = true; }
      if (output_index() > 5) discard;
      scratch = cached;
      add(gain * float(output_index()));
      set_output(output_index() == 3 ? NAN : scratch);
    })glsl")();
  CHECK(gpu().statistics().readbacks == readbacks);
  CHECK(matches(result, {6}, {10, 12, 14, NAN, 18, 20}));
}

TEST_CASE("without checked mode an element that is not set is still 0", "[checked]") {
  BackendOptions unchecked = options();
  unchecked.checked = false;
  const auto run = strict_run(Backend{unchecked}, {{3}}, "void main() { if (output_index() == 1) set_output(5.0); }");
  CHECK(matches(run(), {3}, {0, 5, 0}));
}

TEST_CASE("checked mode says how many iterations a program needs", "[checked]") {
  const auto count_to = [](int count) {
    return [count] {
      gpu().run(GPGPUProgram{{.output = {{5}},
                              .uniforms = {{"count", count}},
                              .iterations = 3,
                              .user_code = "void main() { for (int i = 0; i < $count + output_index(); ++i) "
                                           "set_output(float(i)); }"}},
                {});
    };
  };
  for (const int count : {1, 96, 8188}) CHECK(refuses(count_to(count), {"it needs " + std::to_string(count + 4)}));
  CHECK(refuses(count_to(8189), {"declared 3", "past the limit of 8192"}));
}

TEST_CASE("all_close gives the first difference and the largest by their coordinates", "[checked]") {
  const Tensor ones = gpu().tensor({2, 2}, {1.0F, 1.0F, 1.0F, 1.0F});
  CHECK(all_close(gpu().tensor({2, 2}, {1.0F, 2.0F, -4.0F, 3.0F}), ones).failure ==
        "3 of 4 values differ; at [0,1] got 2, expected 1; the largest error is 5, at [1,0]");
  CHECK_THAT(all_close(gpu().tensor({2, 2}, {9.0F, NAN, 99.0F, 1.0F}), ones).failure, Catch::EndsWith("nan, at [0,1]"));
}

}  // namespace fragflow::test
