#include <functional>
#include <string>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/ops/contract.h"
#include "tests/models/model_support.h"
#include "tests/ops/math_support.h"

namespace fragflow::test {
namespace {

/// An op of a graph. Its inputs count from a, b and the scalars 0 and 1, on into the links before it.
struct ChainLink {
  std::string op;
  std::vector<int> inputs;
};

/// With `is_stored`, every link is an output too, so that none is fused.
Tensor run_links(const std::vector<ChainLink>& links, bool is_stored, const Tensors& arguments) {
  TestGraph graph;
  std::vector<Edge> edges{graph.floats("a"), graph.floats("b"), graph.scalar(0.0F), graph.scalar(1.0F)};
  for (const ChainLink& link : links) {
    std::vector<Edge> inputs;
    for (const int input : link.inputs) inputs.push_back(edges[input]);
    edges.push_back(graph.add(link.op, inputs));
  }
  return graph.model({is_stored ? edges.begin() + 4 : edges.end() - 1, edges.end()}).run(arguments).back();
}

}  // namespace

TEST_CASE("a fused chain gives what its ops give one by one, special values included", "[glsl][fusion]") {
  const std::vector<float> values{0, 1, -1, 3, 1e-30F, 1e30F, -1e30F, 3e38F, 100, kInfinity, -kInfinity, kNaN};
  const auto count = static_cast<int>(values.size());
  const Tensors arguments{tile(gpu().tensor({count, 1}, values), {1, count}),
                          tile(gpu().tensor({1, count}, values), {count, 1})};
  const std::vector<std::vector<ChainLink>> chains{{{"Sub", {0, 0}}, {"Exp", {4}}},
                                                   {{"Mul", {0, 2}}, {"Add", {4, 1}}},
                                                   {{"Add", {0, 1}}, {"Sub", {4, 1}}},
                                                   {{"Neg", {0}}, {"Add", {4, 0}}},
                                                   {{"Exp", {0}}, {"Exp", {0}}, {"Sub", {4, 5}}},
                                                   {{"RealDiv", {0, 0}}, {"Mul", {4, 3}}},
                                                   {{"Equal", {0, 0}}, {"LogicalNot", {4}}},
                                                   {{"Less", {0, 1}}, {"LogicalNot", {4}}},
                                                   {{"Maximum", {0, 1}}, {"Maximum", {4, 1}}},
                                                   {{"Log", {0}}, {"Exp", {4}}},
                                                   {{"Square", {0}}, {"Sqrt", {4}}},
                                                   {{"Mul", {0, 0}}, {"Mul", {0, 1}}, {"Sub", {4, 5}}},
                                                   {{"Reciprocal", {0}}, {"Reciprocal", {4}}}};
  for (const std::vector<ChainLink>& links : chains) {
    CAPTURE(links.front().op, links.back().op);
    Tensor fused;
    CHECK(draws_of([&] { fused = run_links(links, false, arguments); }) == 1);
    CHECK(matches(fused, Array{run_links(links, true, arguments)}, {0, 0}));
  }
}

TEST_CASE("an epilogue's result need not have the dtype of the product", "[glsl][fusion]") {
  // The longer sum is split, so that its epilogue follows a reduction.
  const int inner = GENERATE(3, 20'000);
  for (const DType from : {DType::float32, DType::int32}) {
    for (const DType to : {DType::float32, DType::int32, DType::boolean}) {
      const Formula epilogue{
          .code = to == DType::float32 ? "result = float(value) + 0.5;" : "result = int(int(value) > 2);",
          .results = {{"result", to}}};
      const Tensor y = multiply_matrices(gpu().ones({2, inner}, from), gpu().ones({inner, 1}, from),
                                         {.rows = 2, .inner = inner, .columns = 1}, {2, 1}, &epilogue);
      CHECK(y.dtype() == to);
      CHECK(matches(y, Array{{2, 1}, to == DType::float32 ? inner + 0.5 : 1}, {0, 0}));
    }
  }
}

TEST_CASE("a graph fuses what follows a product of integers", "[glsl][fusion]") {
  TestGraph graph;
  const Edge product = graph.add("MatMul", {graph.ints("a"), graph.ints("b")});
  const Edge odd = graph.add("Add", {product, graph.scalar(1)});
  const Model model = graph.model({graph.add("Cast", {odd}, {{"DstT", DType::float32}})});
  const Tensors arguments{gpu().tensor({1, 1}, {2}), gpu().tensor({1, 1}, {3})};
  Tensor y;
  CHECK(draws_of([&] { y = model.run(arguments)[0]; }) == 1);
  CHECK(y.dtype() == DType::float32);
  CHECK(matches(y, {1, 1}, {7}));
}

}  // namespace fragflow::test
