#include "tools/bench/workloads.h"

#include "base/shapes.h"
#include "fragflow/fragflow.h"
#include "runtime/core/apply.h"
#include "runtime/ops/registry.h"

namespace fragflow::tools {
namespace {

using BenchOp = std::function<Tensor(const Tensors&)>;

/// An op on random inputs, of which the first `batched` have the batch as their first axis. Each value of the last
/// batched input, or with `per_output` of the result, takes `operations`.
Workload on_random(std::string name, std::vector<Shape> shapes, std::size_t batched, double operations, BenchOp op,
                   bool per_output = true) {
  return {std::move(name), [=, shapes = std::move(shapes), op = std::move(op)](const Backend& backend, int scale) {
            TimedJob job;
            Tensors inputs;
            for (Shape shape : shapes) {
              if (inputs.size() < batched) shape[0] = checked_length("the batch", std::int64_t{shape[0]} * scale);
              inputs.push_back(backend.random_uniform(shape, {.low = -1}));
              job.values_read += static_cast<double>(shape.elements());
            }
            job.run = [op, inputs] { return op(inputs); };
            job.operations =
                operations * static_cast<double>((per_output ? job.run() : inputs[batched - 1]).elements());
            return job;
          }};
}

/// The gradient of `op` for its x (0) or its filter (1), as an op on x, dy and the filter.
BenchOp gradient_of(BenchOp op, int input) {
  return [op = std::move(op), input](const Tensors& in) {
    const auto varied = [&](const Tensors& x) {
      return Tensors{op(input == 0 ? Tensors{x[0], in[2]} : Tensors{in[0], x[0]})};
    };
    return vjp(varied, {in[input == 0 ? 0 : 2]}, {in[1]})[0];
  };
}

Shape with_batch_of(const Tensor& dy, const Shape& shape) { return with_length(shape, 0, dy.shape()[0]); }

}  // namespace

TimedJob multiply_add_ceiling(const Backend& backend) {
  constexpr int kChains = 4;
  constexpr int kUnrolled = 16;
  constexpr int kPasses = 32;
  const Shape shape{backend.device().is_software ? 1 << 14 : 1 << 21, 4};
  const GPGPUProgram program{{.name = "MultiplyAddProgram",
                              .output = {.shape = shape, .block = 1},
                              .constants = {{"chains", kChains}, {"unrolled", kUnrolled}},
                              .uniforms = {{"passes", kPasses}, {"factors", {0.999F, 0.001F}}},
                              .iterations = kPasses,
                              .user_code = R"glsl(
    void main() {
      vec4 v[$chains];
#pragma unroll
      for (int c = 0; c < $chains; ++c) { v[c] = vec4(0, 1, 2, 3) + float(block_origin().x + 4 * c); }
      for (int pass = 0; pass < $passes; ++pass) {
#pragma unroll
        for (int u = 0; u < $unrolled; ++u) {
#pragma unroll
          for (int c = 0; c < $chains; ++c) { v[c] = v[c] * $factors.x + $factors.y; }
        }
      }
#pragma unroll
      for (int c = 0; c < $chains; ++c) { v[0] += v[c]; }
      store(v[0]);
    })glsl"}};
  return {[backend, program] { return backend.run(program, {}); },
          2.0 * kChains * kUnrolled * kPasses * static_cast<double>(shape.elements())};
}

TimedJob copy_ceiling(const Backend& backend) {
  // Larger than the last cache of a large GPU.
  const Tensor x = backend.zeros({backend.device().is_software ? 1 << 13 : 1 << 16, 256});
  const GPGPUProgram program{{.name = "CopyProgram",
                              .inputs = {"x"},
                              .output = {.shape = x.shape(), .block = 1},
                              .user_code = "void main() { ivec2 at = block_origin(); store(x_texel(at.x, at.y)); }"}};
  return {[x, program] { return x.backend().run(program, {x}); }, 0, static_cast<double>(x.elements())};
}

std::vector<Workload> tuning_workloads(Bearing kind) {
  using In = const Tensors&;
  const Conv2DOptions same{.pad = Padding::same()};
  const Conv2DOptions halving{.strides = 2, .pad = Padding::same()};
  const Shape image{1, 28, 28, 32};
  const Shape filter{3, 3, 32, 32};
  // A layer first makes its input, so that this lies as it would in a network.
  const auto layer = [&](std::string name, const Shape& weights, BenchOp op) {
    return on_random(std::move(name), {image, weights}, 1, 0, [op = std::move(op)](In in) {
      return op({relu(in[0]), in[1]});
    });
  };
  if (kind == Bearing::products) {
    return {on_random("matmul", {{128, 128}, {128, 128}}, 1, 2 * 128, [](In in) { return matmul(in[0], in[1]); }),
            layer("conv2d 3x3", filter, [=](In in) { return conv2d(in[0], in[1], same); }),
            layer("conv2d 5x5 stride 2", {5, 5, 32, 16}, [=](In in) { return conv2d(in[0], in[1], halving); }),
            layer("conv2d 3x3, dw", filter, [=](In in) { return conv2d_backprop_filter(in[0], in[0], filter, same); })};
  }
  if (kind == Bearing::windows) {
    return {layer("depthwise 3x3", {3, 3, 32, 1}, [=](In in) { return depthwise_conv2d(in[0], in[1], same); }),
            layer("depthwise 5x5", {5, 5, 32, 1}, [=](In in) { return depthwise_conv2d(in[0], in[1], same); }),
            layer("max_pool 3x3 stride 2", {1}, [](In in) {
              return max_pool(in[0], {3, 2, Padding::same()});
            })};
  }
  return {layer("add a bias", {32}, [](In in) { return in[0] + in[1]; }), layer("mean over pixels", {1}, [](In in) {
            return mean(in[0], {0, 1, 2});
          })};
}

std::vector<Workload> bench_workloads() {
  using In = const Tensors&;
  const Conv2DOptions same{.pad = Padding::same()};
  const Conv2DOptions halving{.strides = 2, .pad = Padding::same()};
  const Conv3DOptions same3d{.pad = Padding::same()};
  const Shape mobile{8, 56, 56, 96};
  const Shape resnet{8, 28, 28, 64};
  const Shape clip{2, 8, 14, 14, 32};
  const Shape grey{8, 64, 64, 16};
  const BenchOp dilate = [=](In in) { return dilation2d(in[0], in[1], same); };
  return {
      on_random("matmul 1024^3", {{1024, 1024}, {1024, 1024}}, 1, 2 * 1024, [](In in) { return matmul(in[0], in[1]); }),
      on_random("conv2d 1x1", {mobile, {1, 1, 96, 144}}, 1, 2 * 96, [](In in) { return conv2d(in[0], in[1]); }),
      on_random("conv2d 3x3", {resnet, {3, 3, 64, 64}}, 1, 2 * 9 * 64,
                [=](In in) { return conv2d(in[0], in[1], same); }),
      on_random("conv2d 3x3 of RGB", {{8, 224, 224, 3}, {3, 3, 3, 32}}, 1, 2 * 9 * 3,
                [=](In in) { return conv2d(in[0], in[1], halving); }),
      on_random("conv2d 3x3, dx", {resnet, {3, 3, 64, 64}}, 1, 2 * 9 * 64,
                [=](In in) { return conv2d_transpose(in[0], in[1], in[0].shape(), same); }),
      on_random(
          "conv2d 3x3, dw", {resnet, resnet}, 2, 2 * 9 * 64,
          [=](In in) {
            return conv2d_backprop_filter(in[0], in[1], {3, 3, 64, 64}, same);
          },
          false),
      on_random("conv3d 3x3x3", {clip, {3, 3, 3, 32, 64}}, 1, 2 * 27 * 32,
                [=](In in) { return conv3d(in[0], in[1], same3d); }),
      on_random(
          "conv3d 3x3x3, dw", {clip, with_length(clip, 4, 64)}, 2, 2 * 27 * 32,
          [=](In in) {
            return conv3d_backprop_filter(in[0], in[1], {3, 3, 3, 32, 64}, same3d);
          },
          false),
      on_random("depthwise 3x3", {mobile, {3, 3, 96, 1}}, 1, 2 * 9,
                [=](In in) { return depthwise_conv2d(in[0], in[1], same); }),
      on_random(
          "depthwise 3x3 stride 2, dx", {{8, 28, 28, 96}, {3, 3, 96, 1}}, 1, 2 * 9,
          [=](In in) { return depthwise_conv2d_transpose(in[0], in[1], with_batch_of(in[0], mobile), halving); },
          false),
      on_random(
          "depthwise 3x3, dw", {mobile, mobile}, 2, 2 * 9,
          [=](In in) {
            return depthwise_conv2d_backprop_filter(in[0], in[1], {3, 3, 96, 1}, same);
          },
          false),
      on_random("max_pool 3x3 stride 2", {{4, 112, 112, 64}}, 1, 9,
                [](In in) {
                  return max_pool(in[0], {3, 2, Padding::same()});
                }),
      on_random("max_pool3d 2x2x2, dx", {{2, 4, 28, 28, 64}, {2, 8, 56, 56, 64}}, 2, 2,
                [](In in) {
                  return apply_op(builtin_registry().op("MaxPool3DGrad"), {in[0], in[1], {}}, Pool3DOptions{2, 2});
                }),
      on_random("dilation2d 5x5, and dx", {grey, grey, {5, 5, 16}}, 2, 5 * 25, gradient_of(dilate, 0), false),
      on_random("dilation2d 5x5, and dw", {grey, grey, {5, 5, 16}}, 2, 5 * 25, gradient_of(dilate, 1), false),
      on_random("add a bias", {mobile, {96}}, 1, 1, [](In in) { return in[0] + in[1]; }),
      on_random(
          "mean over pixels", {mobile}, 1, 1,
          [](In in) {
            return mean(in[0], {0, 1, 2});
          },
          false),
      on_random("softmax", {{512, 1000}}, 1, 5, [](In in) { return softmax(in[0]); }),
      on_random("transpose to NCHW", {mobile}, 1, 0,
                [](In in) {
                  return transpose(in[0], {0, 3, 1, 2});
                }),
  };
}

}  // namespace fragflow::tools
