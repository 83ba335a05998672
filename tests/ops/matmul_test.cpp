#include <nlohmann/json.hpp>

#include <cmath>

#include "fragflow/fragflow.h"
#include "runtime/core/apply.h"
#include "runtime/ops/registry.h"
#include "tests/support/support.h"
#include "tests/support/twins.h"

namespace fragflow::test {
namespace {

Tensor run_with_json(std::string_view name, const Tensors& inputs, const char* attrs) {
  const nlohmann::json parsed = nlohmann::json::parse(attrs);
  AttrReader reader{parsed};
  const OpDef& op = builtin_registry().op(name);
  return apply_op(op, inputs, op.run.parse(reader));
}

}  // namespace

TEST_CASE("matmul matches a reference, transposed and broadcast", "[matmul]") {
  const MatMulOptions options{GENERATE(false, true), GENERATE(false, true)};
  const Backend& backend = GENERATE(0, 1) == 0 ? gpu() : small_gpu();
  for (const auto& [a_outer, a_batch, b_batch] : {std::array{1, 3, 3}, {2, 1, 3}, {1, 3, 1}}) {
    const Tensor a = random_floats(
        options.transpose_a ? Shape{a_outer, a_batch, 7, 11} : Shape{a_outer, a_batch, 11, 7}, 1, -1, 1, backend);
    const Tensor b =
        random_floats(options.transpose_b ? Shape{1, b_batch, 6, 7} : Shape{1, b_batch, 7, 6}, 2, -1, 1, backend);
    CHECK(halves_match(twin::matmul(twin_of(a), twin_of(b), options)));
  }
}

TEST_CASE("long sums that neighbouring fragments share keep their columns apart", "[matmul]") {
  // An odd number of whole texels and a tail, into two pairs of texels of which the last is partly used.
  const MatMulOptions options = GENERATE(MatMulOptions{}, MatMulOptions{true, true});
  const Tensor a = random_floats(options.transpose_a ? Shape{1, 1, 22, 11} : Shape{1, 1, 11, 22}, 1);
  std::vector<float> values = random_floats({22 * 15}, 2).to_vector();
  values[1] = INFINITY;
  values[100] = NAN;
  const Tensor b = gpu().tensor(options.transpose_b ? Shape{1, 1, 15, 22} : Shape{1, 1, 22, 15}, values);
  CHECK(halves_match(twin::matmul(twin_of(a), twin_of(b), options)));
}

TEST_CASE("matmul's gradients match finite differences, for shared weights too", "[matmul][grad]") {
  const MatMulOptions options{GENERATE(false, true), GENERATE(false, true)};
  const auto product = [&](const Tensors& in) { return matmul(in[0], in[1], options); };
  CHECK(check_gradients(product, {random_floats({2, 7, 7}, 1), random_floats({7, 7}, 2)}, {.samples = 8}));
}

TEST_CASE("a dense layer's gradients compile nothing for another batch size", "[matmul]") {
  const Backend backend{options()};
  const auto gradients = [&](int batch) {
    grad([](const Tensors& in) { return sum(matmul(in[0], in[1])); },
         {random_floats({batch, 20}, 1, -1, 1, backend), random_floats({20, 8}, 2, -1, 1, backend)});
    return backend.statistics().programs_compiled;
  };
  const std::int64_t compiled = gradients(32);
  for (const int batch : {5, 18, 51}) CHECK(gradients(batch) == compiled);
}

TEST_CASE("matmul of int32 is exact", "[matmul]") {
  const Tensor a = random_ints({1, 1, 3, 5}, 1, -20'000, 20'000);
  const Tensor b = random_ints({1, 1, 5, 2}, 2, -20'000, 20'000);
  CHECK(halves_match(twin::matmul(twin_of(a), twin_of(b))));
}

TEST_CASE("matmul sums an inner size of 0 and of a million", "[matmul][size]") {
  CHECK(matches(matmul(gpu().ones({2, 0}), gpu().ones({0, 3})), Array{Shape{2, 3}}));
  CHECK(matches(matmul(gpu().ones({2, 1'000'003}), gpu().ones({1'000'003, 2})), Array{{2, 2}, 1'000'003}, {0, 0}));
}

TEST_CASE("matmul refuses bad arguments", "[matmul]") {
  CHECK(refuses([] { matmul(gpu().ones({2, 3}), gpu().ones({4, 2})); }, {"BatchMatMul", "[4,2]", "[2,3]"}));
  CHECK(refuses([] { matmul(gpu().ones({3}), gpu().ones({3, 2})); }, {"a has shape [3]", "rank 2"}));
  CHECK(refuses([] { matmul(gpu().ones({2, 1, 1}), gpu().ones({3, 1, 1})); }, {"[2]", "[3]"}));
}

TEST_CASE("the fused kernels equal their parts, and have gradients", "[matmul][windows]") {
  const Tensor x = random_floats({1, 2, 3, 4}, 1);
  const Tensor w = random_floats({1, 1, 4, 4}, 2);
  const Tensor bias = random_floats({4}, 3);
  CHECK(all_close(run_with_json("FusedConv2D", {x, w, bias, bias}, R"({"activation": "prelu"})"),
                  prelu(conv2d(x, w) + bias, bias)));
  CHECK(all_close(
      run_with_json("FusedDepthwiseConv2D", {x, w, {}, {}}, R"({"activation": "leakyrelu", "leakyreluAlpha": 0.5})"),
      leaky_relu(depthwise_conv2d(x, w), 0.5)));
  const auto dense = [](const Tensors& in) {
    return run_with_json("_FusedMatMul", {in[0], in[1], in[2], {}}, R"({"activation": "sigmoid"})");
  };
  CHECK(all_close(dense({x, w, bias}), sigmoid(matmul(x, w) + bias)));
  CHECK(check_gradients(dense, {x, w, bias}, {.samples = 4}));
  CHECK(refuses(
      [&] {
        run_with_json("FusedConv2D", {x, w, gpu().ones({3}), {}}, "{}");
      },
      {"bias", "[3]", "[1,2,3,4]"}));
  CHECK(refuses(
      [&] {
        run_with_json("FusedConv2D", {x, w, {}, {}}, R"({"pad": "full"})");
      },
      {"pad", "full", "same, valid"}));
}

}  // namespace fragflow::test
