#include <numbers>
#include <numeric>
#include <random>

#include "runtime/graph/lengths.h"
#include "runtime/graph/staging.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/shaping.h"
#include "tests/graph/graph_support.h"

// Each pass on its own. None of these tests opens a GL context.

namespace fragflow::test {
namespace {

Graph specialized(const std::vector<Shape>& shapes, const TracedFunction& function) {
  Graph graph = specialize(traced(shapes, function), key_for(shapes).arguments, {});
  prune(graph);
  return graph;
}

Graph marked(const std::vector<Shape>& shapes, const TracedFunction& function, bool watches_first = false) {
  PlanKey key = key_for(shapes);
  key.arguments[0].is_watched = watches_first;
  Graph graph = specialized(shapes, function);
  mark_values(graph, key.arguments, [](const Variable&) { return false; });
  return graph;
}

std::string fused_ops(const std::vector<Shape>& shapes, const TracedFunction& function, bool watches_first = false) {
  Graph graph = marked(shapes, function, watches_first);
  fuse(graph, false);
  return ops_of(graph);
}

}  // namespace

TEST_CASE("tracing infers types, with lengths that are unknown", "[passes][no context]") {
  const Graph graph = traced({{-1, -1, 9, 3}, {3, 3, 3, 8}}, [](const Tensors& in) {
    const Tensor y = max_pool(conv2d(in[0], in[1], {.strides = 2}), {.filter_size = 2, .strides = 2});
    return Tensors{y, argmax(mean(y, {1, 2}), 1)};
  });
  CHECK(graph.type(graph.results[0])->shape == Shape{-1, -1, 2, 8});
  CHECK(graph.type(graph.results[1])->shape == Shape{-1});
  CHECK(graph.type(graph.results[1])->dtype == DType::int32);
}

TEST_CASE("choose_mode computes only one side", "[passes][no context]") {
  const bool training = GENERATE(false, true);
  Graph graph = traced({{2}}, [](const Tensors& in) { return Tensors{relu(in_training(sin(in[0]), cos(in[0])))}; });
  choose_mode(graph, training, [](const Variable&) { return false; });
  CHECK(ops_of(graph) == (training ? "Cos Relu" : "Sin Relu"));
}

TEST_CASE("prune keeps the arguments, and what the results need", "[passes][no context]") {
  Graph graph = traced({{2}, {2}}, [](const Tensors& in) {
    exp(in[1]);
    return Tensors{sin(in[0])};
  });
  CHECK(prune(graph) == std::vector{0, 1, -1, 2});
  CHECK(graph.results == Edges{{2}});
}

TEST_CASE("specialize does the shape arithmetic", "[passes][no context]") {
  Graph open = traced({{-1, -1, 3}}, [](const Tensors& in) {
    return Tensors{reshape_to(in[0], {Length{in[0], 0} * Length{in[0], 1} / 2, 6})};
  });
  prune(open);
  const Graph graph = specialize(open, key_for({{2, 5, 3}}).arguments, {});
  CHECK(ops_of(graph) == "Reshape");
  CHECK(graph.type(graph.results[0])->shape == Shape{5, 6});
  CHECK(refuses([&] { specialize(open, key_for({{3, 5, 3}}).arguments, {}); }, {"Reshape", "[7,6]"}));
}

TEST_CASE("what follows a node that needs values is deferred", "[passes][no context]") {
  Graph graph = specialized({{4}}, [](const Tensors& in) {
    const Composite picking{"Pick", [](const Tensors& x) { return Tensors{slice(x[0], {0}, x[1].to_vector<int>())}; }};
    const Tensor picked = once_shapes_are_known(picking, {in[0], argmax(expand_dims(in[0]), 1)}, {{.shape = {-1}}})[0];
    return Tensors{relu(picked + sum(in[0])), cos(in[0])};
  });
  defer_untyped(graph);
  CHECK(ops_of(graph) == "ExpandDims ArgMax Composite Sum Call Cos");
  CHECK(ops_of(*graph.from(graph.results[0]).bodies[0]) == "Add Relu");
}

TEST_CASE("move_channels_last leaves one transpose at each end", "[passes][no context]") {
  const Graph graph = specialized({{1, 4, 6, 6}, {1, 1, 4, 4}, {1, 1, 8, 4}}, [](const Tensors& in) {
    const Tensor y = relu(to_first(conv2d(to_last(in[0]), in[1])) * constant_of({4, 1, 1}, 2)) + in[0];
    const Tensor wide = pad(concat({y, y * mean(y, {2, 3}, true)}, 1), {{0, 0}, {0, 0}, {1, 0}, {0, 0}});
    return Tensors{to_first(conv2d(to_last(wide), in[2]))};
  });
  CHECK(ops_of(move_channels_last(graph, {})) ==
        "Transpose Conv2D Reshape Multiply Relu Add Mean Multiply Concat PadV2 Conv2D Transpose");
}

TEST_CASE("move_channels_last sees through reshapes", "[passes][no context]") {
  const auto transposes = [](const std::function<Tensor(const Tensor&)>& between) {
    const Graph graph =
        specialized({{2, 5, 3, 4}}, [&](const Tensors& in) { return Tensors{between(to_first(in[0]))}; });
    Graph moved = move_channels_last(graph, {});
    prune(moved);
    return std::ranges::count(moved.nodes, &kTranspose, &Node::op);
  };
  // Patches as tokens, a shuffle of channels, and one of pixels.
  CHECK(transposes([](const Tensor& x) { return transpose(relu(reshape(x, {2, 4, 15})), {0, 2, 1}); }) == 0);
  CHECK(transposes([](const Tensor& x) {
          return to_last(relu(reshape(transpose(reshape(x, {2, 2, 2, 5, 3}), {0, 2, 1, 3, 4}), x.shape())));
        }) == 1);
  CHECK(transposes([](const Tensor& x) {
          return to_last(relu(reshape(transpose(reshape(x, {2, 2, 2, 5, 3}), {0, 1, 3, 4, 2}), {2, 2, 5, 6})));
        }) == 1);
}

TEST_CASE("move_channels_last keeps the values of any chain of reshapes and transposes", "[passes]") {
  const Tensor x = random_floats({2, 3, 2, 2}, 1);
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    // Small host tensors move without a shader.
    const auto chain = [seed](const Tensors& in) {
      std::mt19937 random{seed};
      Tensor y = to_first(in[0]);
      for (int step = 0; step < 3; ++step) {
        std::vector<int> lengths(2 + random() % 4, 1);
        for (const int factor : {2, 2, 2, 3}) lengths[random() % lengths.size()] *= factor;
        std::vector<int> perm(lengths.size());
        std::iota(perm.begin(), perm.end(), 0);
        std::swap(perm[random() % perm.size()], perm.back());
        y = transpose(reshape(y, lengths), perm);
        if (random() % 2 == 0) y = y + y;
      }
      return Tensors{y};
    };
    const Tensor values = host_tensor(HostTensor::read(x), gpu());
    CAPTURE(seed);
    const Backend::Scope scope{gpu()};
    CHECK(matches(run_fused(chain, {values})[0], Array{chain({values})[0]}));
  }
}

TEST_CASE("recognize_patterns finds swish, GELU, ReLU6 and squares", "[passes][no context]") {
  const auto recognized = [](const std::function<Tensor(const Tensor&)>& function) {
    Graph graph = specialized({{100}}, [&](const Tensors& in) { return Tensors{function(in[0])}; });
    recognize_patterns(graph);
    return ops_of(graph);
  };
  constexpr double kRoot = std::numbers::sqrt2;
  CHECK(recognized([](const Tensor& x) { return sigmoid(x) * x; }) == "Swish");
  CHECK(recognized([](const Tensor& x) { return x * x; }) == "Square");
  CHECK(recognized([](const Tensor& x) { return maximum(minimum(relu(x), 6), 0); }) == "Relu6");
  CHECK(recognized([](const Tensor& x) { return maximum(minimum(relu(x), 6), 1e-8); }) == "Relu6 Maximum");
  CHECK(recognized([&](const Tensor& x) { return x * ((erf(x / kRoot) + 1) * 0.5); }) == "Gelu");
  CHECK(recognized([&](const Tensor& x) { return 0.5 * x * (1 + erf(x * constant_of({}, 1 / kRoot))); }) == "Gelu");
  CHECK(recognized([&](const Tensor& x) { return x * ((erf(kRoot / x) + 1) * 0.5); }) ==
        "RealDiv Erf Add Multiply Multiply");
}

TEST_CASE("fold_padding takes only zeros around the image", "[passes][no context]") {
  const auto folded = [](const Paddings& paddings, double value) {
    Graph graph = specialized({{1, 4, 4, 2}, {3, 3, 2 + paddings[3][1], 2}},
                              [&](const Tensors& in) { return Tensors{conv2d(pad(in[0], paddings, value), in[1])}; });
    fold_padding(graph);
    return ops_of(graph);
  };
  CHECK(folded({{0, 0}, {0, 1}, {2, 1}, {0, 0}}, 0) == "Conv2D");
  CHECK(folded({{0, 0}, {0, 1}, {2, 1}, {0, 0}}, 1) == "PadV2 Conv2D");
  CHECK(folded({{0, 0}, {0, 1}, {2, 1}, {0, 1}}, 0) == "PadV2 Conv2D");
}

TEST_CASE("hoist_steady moves what follows from constants out of each run", "[passes][no context]") {
  Graph graph =
      marked({{100}}, [](const Tensors& in) { return Tensors{sin(in[0]) * rsqrt(constant_of({100}, 4) + 1)}; });
  hoist_steady(graph);
  CHECK(ops_of(graph) == "Remember Sin Multiply");
}

TEST_CASE("assign_widths keeps 32 bits on the way to an index", "[passes][no context]") {
  Graph graph = marked({{100}}, [](const Tensors& in) {
    const Tensor id = in[0] + 3000;
    return Tensors{cast(floor(id), DType::int32), id, in[0] + 1};
  });
  assign_widths(graph);
  CHECK(graph.type(graph.results[1])->width == Width::full);
  CHECK(graph.type(graph.results[2])->width == Width::half);
}

TEST_CASE("fuse merges what has one shape and one reader, unless a gradient needs it", "[passes][no context]") {
  const std::vector<Shape> shapes{{5, 3}, {3, 4}, {4}};
  const auto dense = [](const Tensors& in) { return Tensors{relu(matmul(in[0], in[1]) + in[2])}; };
  CHECK(fused_ops(shapes, dense) == "Fused");
  CHECK(fused_ops(shapes, dense, true) == "Fused");
  // The gradient of a sine reads its input, and that of a ReLU its output.
  const auto wavy = [](const Tensors& in) { return Tensors{sin(matmul(in[0], in[1]) + in[2])}; };
  CHECK(fused_ops(shapes, wavy, true) == "Fused Sin");
  CHECK(fused_ops(
            shapes, [&](const Tensors& in) { return Tensors{dense(in)[0] + in[2]}; }, true) == "Fused Add");
  CHECK(fused_ops(shapes, [](const Tensors& in) { return Tensors{matmul(in[0], in[1]) + exp(in[2])}; }).find("Exp") !=
        std::string::npos);
  CHECK(fused_ops(shapes, [](const Tensors& in) {
          const Tensor y = matmul(in[0], in[1]);
          return Tensors{y, relu(y + in[2])};
        }) == "BatchMatMul Fused");
}

}  // namespace fragflow::test
