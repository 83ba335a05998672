// A windowed op of one's own, with its gradient: L2 pooling, the Euclidean norm of each window of an image.
// It is checked against built-in ops and finite differences, which is how to test any shader with fragflow.

#include <fmt/core.h>

#include <stdexcept>

#include "fragflow/fragflow.h"
#include "samples/common/sample.h"

namespace {

using namespace fragflow;

/// What both programs have in common. The window is compiled in, while the padding depends on the image's size and
/// so is a uniform: a new size compiles nothing.
ProgramSpec windowed_spec(const Conv2DInfo& pool, ProgramSpec spec) {
  spec.constants = {{"window", pool.filter_size}, {"stride", pool.strides}};
  spec.uniforms = {{"pad", pool.pad_before}};
  spec.iterations = std::int64_t{pool.filter_size[0]} * (pool.filter_size[1] + 1);
  return spec;
}

/// y[b, o, c] = sqrt(sum over taps k of x[b, o * stride + k - pad, c]^2)
class L2PoolProgram : public GPGPUProgram {
 public:
  explicit L2PoolProgram(const Conv2DInfo& pool)
      : GPGPUProgram{windowed_spec(
            pool, {.name = "L2PoolProgram", .inputs = {"x"}, .output = {pool.out_shape}, .user_code = R"glsl(
    void main() {
      ivec4 at = output_coords();  // batch, row, column, channel
      ivec2 corner = at.yz * $stride - $pad;
      float total = 0.0;
      for (int i = 0; i < $window.x; ++i) {
        for (int j = 0; j < $window.y; ++j) {
          float value = get_x_or_zero(at.x, corner.x + i, corner.y + j, at.w);
          total += value * value;
        }
      }
      set_output(sqrt(total));
    })glsl"})} {}
};

/// dx[b, p, c] = x[b, p, c] * sum over the windows o that cover p of dy[b, o, c] / y[b, o, c]
/// A fragment writes only its own element, so the gradient gathers from those windows.
class L2PoolBackpropProgram : public GPGPUProgram {
 public:
  explicit L2PoolBackpropProgram(const Conv2DInfo& pool)
      : GPGPUProgram{windowed_spec(pool, {.name = "L2PoolBackpropProgram",
                                          .inputs = {"dy", "x", "y"},
                                          .output = {pool.in_shape},
                                          .user_code = R"glsl(
    void main() {
      ivec4 at = output_coords();
      float total = 0.0;
      for (int i = 0; i < $window.x; ++i) {
        for (int j = 0; j < $window.y; ++j) {
          ivec2 corner = at.yz + $pad - ivec2(i, j);  // Of the window that would have this cell as tap (i, j).
          if (corner.x < 0 || corner.y < 0) continue;  // GLSL leaves the division of negative ints undefined.
          ivec2 o = corner / $stride;
          float norm = get_y_or_zero(at.x, o.x, o.y, at.w);
          if (o * $stride == corner && norm > 0.0) total += get_dy(at.x, o.x, o.y, at.w) / norm;
        }
      }
      set_output(get_x(at) * total);
    })glsl"})} {}
};

Tensor l2_pool(const Tensor& x, const Window<2>& window) {
  const Backend gpu = x.backend();
  const Conv2DInfo pool = compute_conv2d_info(x.shape(), window, x.shape()[-1]);
  const auto forward = [=](const Tensors& inputs) { return gpu.run(L2PoolProgram{pool}, inputs); };
  const auto x_gradient = [=](const Tensor& dy, const Tensors& inputs, const Tensor& y) {
    return gpu.run(L2PoolBackpropProgram{pool}, {dy, inputs[0], y});
  };
  return custom_gradient(forward, {x}, {x_gradient});
}

/// The same from built-in ops.
Tensor reference_l2_pool(const Tensor& x, const Window<2>& window) {
  const Tensor ones = x.backend().ones({window.filter_size[0], window.filter_size[1], x.shape()[-1], 1});
  return sqrt(depthwise_conv2d(square(x), ones, {.strides = window.strides, .pad = window.pad}));
}

void require(std::string_view claim, const CheckResult& result) {
  if (!result) throw std::runtime_error{fmt::format("expected that {}: {}", claim, result.failure)};
  fmt::print("  {}\n", claim);
}

}  // namespace

int main(int argc, char** argv) {
  return samples::run_sample(argc, argv, "Defines and checks an op of its own.", {}, [](const samples::Setup& setup) {
    BackendOptions options = setup.backend;
    options.checked = true;  // A read out of range now gives NaN, so it cannot go unnoticed.
    const Backend gpu{options};
    // Unequal sides expose swapped axes.
    const Tensor x = gpu.random_normal({2, 9, 7, 3}, {.seed = 1});
    for (const Window<2>& window : {Window<2>{.filter_size = 2, .strides = 2},
                                    Window<2>{.filter_size = {3, 4}, .strides = {2, 1}, .pad = Padding::same()}}) {
      const Tensor y = l2_pool(x, window);
      fmt::print("L2 pooling of {} to {}, in windows of {} x {}:\n", to_string(x.shape()), to_string(y.shape()),
                 window.filter_size[0], window.filter_size[1]);
      require("the values match those of built-in ops", all_close(y, reference_l2_pool(x, window)));
      require("the gradient matches finite differences",
              check_gradients([&](const Tensors& inputs) { return l2_pool(inputs[0], window); }, {x}));
    }
  });
}
