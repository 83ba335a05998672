#include <functional>
#include <string>
#include <vector>

#include "fragflow/fragflow.h"
#include "programs/tuning_table.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

struct TunedOp {
  std::string name;
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> run;
};

/// The result, then the gradient of each input.
Tensors values_and_gradients(const TunedOp& op, const Backend& backend) {
  Tensors inputs;
  for (const Shape& shape : op.shapes) inputs.push_back(random_floats(shape, inputs.size(), -1, 1, backend));
  const Tensor y = op.run(inputs);
  Tensors results = vjp([&](const Tensors& in) { return Tensors{op.run(in)}; }, inputs,
                        {random_floats(y.shape(), 9, -1, 1, backend)});
  results.insert(results.begin(), y);
  return results;
}

void check_same_results(const TunedOp& op, const Backend& backend) {
  const Tensors expected = values_and_gradients(op, gpu());
  const Tensors actual = values_and_gradients(op, backend);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(op.name, i);
    CHECK(matches(actual[i], Array{expected[i]}, {.atol = 1e-4}));
  }
}

const std::vector<TunedOp>& tuned_ops() {
  using In = const Tensors&;
  static const Shape image{2, 5, 11, 6};
  static const std::vector<TunedOp> ops{
      {"conv2d", {image, {3, 3, 6, 5}}, [](In in) { return conv2d(in[0], in[1], {.pad = Padding::same()}); }},
      {"grouped", {image, {2, 2, 3, 4}}, [](In in) { return conv2d(in[0], in[1], {.strides = 2}); }},
      {"depthwise", {image, {2, 3, 6, 2}}, [](In in) { return depthwise_conv2d(in[0], in[1], {.dilations = 2}); }},
      {"conv3d", {{1, 3, 3, 5, 2}, {2, 2, 2, 2, 3}}, [](In in) { return conv3d(in[0], in[1]); }},
      {"max_pool",
       {image},
       [](In in) {
         return max_pool(in[0], {3, 2, Padding::same()});
       }},
      {"avg_pool",
       {image},
       [](In in) {
         return avg_pool(in[0], {2, 1, Padding::same()});
       }},
      {"matmul", {{9, 531}, {531, 7}}, [](In in) { return matmul(in[0], in[1]); }},
      {"layers",
       {{2, 4, 12, 3}, {3, 3, 3, 8}, {3, 3, 8, 1}, {1, 1, 8, 16}},
       [](In in) {
         const Tensor y = depthwise_conv2d(conv2d(in[0], in[1], {.pad = Padding::same()}), in[2], {2, Padding::same()});
         return conv2d(y + y, in[3]);
       }},
      {"softmax", {{3, 600}}, [](In in) { return softmax(in[0]); }},
      {"broadcast",
       {image, {5, 1, 6}},
       [](In in) {
         return mean(tanh(in[0] * in[1]), {0, 2});
       }},
      {"transpose",
       {image},
       [](In in) {
         return transpose(in[0], {0, 3, 1, 2});
       }},
      {"concat", {{7, 3}, {7, 6}, {7, 1}}, [](In in) { return cumsum(concat(in, 1), 1); }},
      {"resize", {image}, [](In in) {
         return resize_bilinear(in[0], {4, 19});
       }}};
  return ops;
}

}  // namespace

TEST_CASE("ops and their gradients give the same under every row of the tuning table", "[tuning]") {
  // The rows take turns, so that each op meets several, and each row a part of the ops.
  constexpr std::size_t kTurns = 4;
  for (std::size_t turn = 0; const TuningRow& row : tuning_table()) {
    const Backend backend = tuned_gpu(std::string{row.name});
    CAPTURE(row.name);
    for (std::size_t i = turn++ % kTurns; i < tuned_ops().size(); i += kTurns)
      check_same_results(tuned_ops()[i], backend);
  }
}

TEST_CASE("ops and their gradients give the same in both stages", "[tuning][stages]") {
  const Stage stage = GENERATE(Stage::fragment, Stage::compute);
  if (stage == Stage::compute && !has_compute()) return;
  const Backend backend = tuned_gpu("", stage);
  for (const TunedOp& op : tuned_ops()) check_same_results(op, backend);
}

}  // namespace fragflow::test
