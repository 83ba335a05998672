#include "tools/selftest/checks.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "base/errors.h"
#include "fragflow/fragflow.h"
#include "tools/selftest/twin_ops.h"

namespace fragflow::tools {
namespace {

using twin::Input;

struct KnownAnswer {
  std::string_view what;
  Tensor actual;
  std::vector<double> expected;
};

CheckResult first_wrong(const std::vector<KnownAnswer>& answers) {
  for (const auto& [what, actual, expected] : answers) {
    const Tensor flat = reshape(actual, {-1});
    if (const CheckResult result = twin::compare_values(flat, {static_cast<int>(expected.size())}, expected); !result) {
      return {fmt::format("{}: {}", what, result.failure)};
    }
  }
  return {};
}

CheckResult check_transfers(const Backend& gpu) {
  std::vector<std::int32_t> words(3 * 100'001);
  std::iota(words.begin(), words.end(), 1 << 30);
  const Tensor x = gpu.tensor({100'001, 3}, words);
  if (Readback{x}.to_vector<std::int32_t>() != words) return {"a read-back differs from its upload"};
  return first_wrong({{"a drawn copy", x * 1, {words.begin(), words.end()}}});
}

CheckResult check_integers(const Backend& gpu) {
  const Tensor x = gpu.tensor({4}, {2'147'483'647, -7, 16'777'217, 60'000});
  return first_wrong({{"x + 1", x + 1, {-2'147'483'648, -6, 16'777'218, 60'001}},
                      {"floor_divide(x, 3)", floor_divide(x, 3), {715'827'882, -3, 5'592'405, 20'000}},
                      {"mod(x, 3)", mod(x, 3), {1, 2, 2, 0}}});
}

CheckResult check_special_values(const Backend& gpu) {
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Tensor x = gpu.tensor({5}, {kNaN, kInfinity, -kInfinity, -2.0F, 100.0F});
  return first_wrong({{"is_nan", is_nan(x), {1, 0, 0, 0, 0}},
                      {"relu", relu(x), {kNaN, kInfinity, 0, 0, 100}},
                      {"tanh", tanh(x), {kNaN, 1, -1, std::tanh(-2.0), 1}},
                      {"pow(x, 1)", pow(x, 1), {kNaN, kInfinity, -kInfinity, -2, 100}},
                      {"max", max(x), {kNaN}}});
}

CheckResult check_loop_budget(const Backend& gpu) {
  // One fragment computes four elements. The sum of squares keeps the compiler from working the loop out.
  constexpr int kPasses = kLoopBudget / 4;
  const GPGPUProgram loop{{.name = "LongLoopProgram",
                           .output = {.shape = {4}, .dtype = DType::int32},
                           .uniforms = {{"passes", kPasses}},
                           .iterations = kPasses,
                           .user_code = R"glsl(
    void main() {
      int total = 0;
      for (int i = 0; i < $passes; ++i) total += (i * i) & 7;
      set_output(total);
    })glsl"}};
  double total = 0;
  for (int i = 0; i < kPasses; ++i) total += (i * i) & 7;
  return first_wrong({{"the longest loop", gpu.run(loop, {}), std::vector<double>(4, total)}});
}

CheckResult check_large_tensors(const Backend& gpu) {
  // More than a layer holds on the smallest device.
  constexpr int kCount = 17'000'001;
  const Tensor ramp = gpu.arange(0, kCount, 1, DType::int32);
  const auto wrapped_total = static_cast<std::int32_t>(std::int64_t{kCount} * (kCount - 1) / 2);
  return first_wrong({{"the end of a ramp", slice(ramp, {kCount - 2}), {kCount - 2, kCount - 1}},
                      {"its sum", sum(ramp), {static_cast<double>(wrapped_total)}}});
}

CheckResult check_indices(const Backend& gpu) {
  const Tensor x = gpu.tensor({2, 2}, {1.0F, 4.0F, 3.0F, 2.0F});
  const Tensor row = gpu.tensor({1, 1}, {1});
  return first_wrong({{"argmax", argmax(x, 1), {1, 0}},
                      {"one_hot", one_hot(row, 3), {0, 1, 0}},
                      {"gather_nd", gather_nd(x, gpu.tensor({1, 2}, {1, 0})), {3}},
                      {"tensor_scatter_update", tensor_scatter_update(x, row, gpu.ones({1, 2})), {1, 4, 1, 1}},
                      {"max_pool_with_argmax", max_pool_with_argmax(reshape(x, {1, 2, 2, 1}), {2}).indices, {1}}});
}

CheckResult check_second_gradient(const Backend& gpu) {
  const Tensor x = gpu.tensor({1, 2, 2, 1}, {1.0F, 4.0F, 3.0F, 2.0F});
  const auto steepness = [](const Tensors& in) {
    return sum(square(grad([](const Tensors& image) { return sum(square(max_pool(image[0], {2}))); }, in)[0]));
  };
  return first_wrong({{"that of a max pool", grad(steepness, {x})[0], {0, 32, 0, 0}}});
}

CheckResult check_warps(const Backend& gpu) {
  const Tensor image = gpu.tensor({1, 2, 2, 1}, {1.0F, 2.0F, 3.0F, 5.0F});
  const Tensor shift = gpu.tensor({1, 8}, {1.0F, 0.0F, 1.0F, 0.0F, 1.0F, 0.0F, 0.0F, 0.0F});
  const auto middle = [&](const Tensors& x) {
    return crop_and_resize(x[0], gpu.tensor({1, 4}, {0.0F, 0.0F, 1.0F, 1.0F}), gpu.tensor({1}, {0}), {.crop_size = 1});
  };
  return first_wrong({{"transform", transform(image, shift), {2, 0, 5, 0}},
                      {"crop_and_resize", middle({image}), {2.75}},
                      {"its gradient", grad(middle, {image})[0], {0.25, 0.25, 0.25, 0.25}}});
}

CheckResult check_random(const Backend& gpu) {
  constexpr int kCount = 40'000;
  const auto has_moments = [](std::string_view name, const Tensor& x, double mean, double variance) -> CheckResult {
    const std::vector<float> values = cast(x, DType::float32).to_vector();
    const double got_mean = std::accumulate(values.begin(), values.end(), 0.0) / kCount;
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    const double got_variance = squares / kCount - got_mean * got_mean;
    // Both bounds are over five standard errors.
    if (std::abs(got_mean - mean) < 0.03 * std::sqrt(variance) && std::abs(got_variance / variance - 1) < 0.04)
      return {};
    return {fmt::format("{}: the mean is {:.4g} and the variance {:.4g}, expected {:.4g} and {:.4g}", name, got_mean,
                        got_variance, mean, variance)};
  };
  const Tensor dice = gpu.random_uniform({kCount}, {.low = 1, .high = 7, .dtype = DType::int32, .seed = 3});
  for (const CheckResult& result : {has_moments("uniform", gpu.random_uniform({kCount}, {.seed = 1}), 0.5, 1.0 / 12),
                                    has_moments("normal", gpu.random_normal({kCount}, {.seed = 2}), 0, 1),
                                    has_moments("dice", dice, 3.5, 35.0 / 12)}) {
    if (!result) return result;
  }
  return {};
}

CheckResult check_optimizer(const Backend& gpu) {
  const Variable weights{gpu.ones({5})};
  const Adam adam{{.learning_rate = 0.125}};
  // Under a constant gradient, Adam moves by its rate.
  for (int step = 0; step < 2; ++step) adam.step({{weights, gpu.tensor({5}, {1.0F, -2.0F, 0.0F, 8.0F, -0.5F})}});
  return first_wrong({{"two steps of Adam", weights, {0.75, 1.25, 1, 0.75, 1.25}}});
}

SelfCheck with_gradients(std::string_view name, const twin::Computation& computation) {
  return {name, [=](const Backend& gpu) { return twin::compare(gpu, computation); }};
}

/// An op on one input of this shape.
template <typename... Arguments>
SelfCheck on_one_input(std::string_view name, twin::Twin (*op)(const twin::Twin&, Arguments...), const Shape& shape,
                       const std::remove_cvref_t<Arguments>&... arguments) {
  return with_gradients(name, [=](const Input& input) { return op(input(shape), arguments...); });
}

/// An op on two.
template <typename... Arguments>
SelfCheck on_two_inputs(std::string_view name, twin::Twin (*op)(const twin::Twin&, const twin::Twin&, Arguments...),
                        const Shape& a, const Shape& b, const std::remove_cvref_t<Arguments>&... arguments) {
  return with_gradients(name, [=](const Input& input) {
    const twin::Twin first = input(a);
    return op(first, input(b), arguments...);
  });
}

}  // namespace

std::vector<SelfCheck> self_checks() {
  // No length is a multiple of a texel or a block.
  const Shape images{2, 7, 11, 5};
  const Shape volumes{1, 3, 4, 9, 3};
  return {
      {"transfers", check_transfers},
      {"integers", check_integers},
      {"special values", check_special_values},
      {"loop budget", check_loop_budget},
      {"large tensors", check_large_tensors},
      with_gradients("elementwise", [=](const Input& input) { return twin::sigmoid(twin::sin(input(images))); }),
      on_two_inputs("broadcasting", twin::multiply, images, {7, 1, 5}),
      on_one_input("sum of rows", twin::sum, {1201, 5}, 0),
      on_one_input("maximum of a row", twin::max, {3, 1201}, 1),
      on_one_input("scan", twin::cumsum, {3, 1201}, 1),
      on_one_input("softmax", twin::softmax, {9, 11}, 1),
      on_one_input("batch norm", twin::batch_norm_training, images),
      on_one_input("local response", twin::local_response_normalization, images, 1),
      on_two_inputs("matrix product", twin::matmul, {2, 19, 33}, {33, 10}, {}),
      on_two_inputs("convolution", twin::conv, images, {3, 3, 5, 6}, {.size = 3}),
      on_two_inputs("strided 3D convolution", twin::conv, volumes, {2, 2, 2, 3, 5}, {.size = 2, .stride = 2}),
      on_two_inputs("depthwise convolution", twin::depthwise_conv2d, images, {3, 3, 5, 1}, {.size = 3}),
      on_two_inputs("dilation", twin::dilation2d, images, {2, 2, 5}, {.size = 2}),
      on_one_input("max pool", twin::max_pool, images, {.size = 2, .stride = 2}),
      on_one_input("average pool", twin::avg_pool, volumes, {.size = 3, .stride = 2}),
      {"second gradient", check_second_gradient},
      on_one_input("transpose", twin::transpose, images, {0, 3, 1, 2}),
      on_one_input("pad", twin::pad, images, 2, 1, 2),
      on_two_inputs("concat", twin::concat, images, {2, 7, 11, 2}, 3),
      on_one_input("gather and scatter", twin::gather, {9, 6}, {8, 0, 3, 3, 8}, 0),
      on_one_input("sort", twin::sort, {2, 37}, 1),
      {"indices", check_indices},
      on_one_input("bilinear resize", twin::resize_bilinear, images, 4, 17),
      on_one_input("nearest resize", twin::resize_nearest_neighbor, images, 14, 4),
      {"warps", check_warps},
      on_one_input("Fourier transform", twin::cosine_transform, {2, 67}),
      {"random numbers", check_random},
      {"optimizer", check_optimizer},
  };
}

}  // namespace fragflow::tools
