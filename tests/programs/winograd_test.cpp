#include <cmath>
#include <functional>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/backend/engine.h"
#include "runtime/ops/views.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

/// Holds a convolution through Winograd's transforms to the direct one.
class BothWays {
 public:
  explicit BothWays(const char* row = "", Stage stage = Stage::automatic) : backend{tuned_gpu(row, stage)} {
    Tuning& tuning = Engine::of(backend).tuning;
    tuning.windows.block = std::max(tuning.windows.block, 4);
  }

  Tensor random(const Shape& shape, int seed) const { return random_floats(shape, seed, -1, 1, backend); }

  Tensor run(bool winograd, const std::function<Tensor()>& work) const {
    Engine::of(backend).tuning.winograd = winograd;
    Tensor result;
    const auto draws = draws_by_program([&] { result = work(); }, backend);
    CHECK(draws.contains("WinogradInputProgram") == winograd);
    return result;
  }

  CheckResult agree(const std::function<Tensor()>& work) const {
    const Array expected{run(false, work)};
    double peak = 0;
    for (const double value : expected.values) peak = std::isfinite(value) ? std::max(peak, std::abs(value)) : peak;
    return matches(run(true, work), expected, {.rtol = 0, .atol = 5e-6 * peak});
  }

  const Backend backend;
};

}  // namespace

TEST_CASE("Winograd's transforms give the direct convolution and its gradients", "[winograd]") {
  const BothWays both;
  const auto [image, filter, pad] = GENERATE(table<Shape, Shape, Padding>({
      {{2, 23, 26, 33}, {3, 3, 33, 30}, Padding::same()},
      {{2, 28, 29, 40}, {5, 6, 40, 48}, Padding::sides({{0, 3}, {7, 1}})},
  }));
  const Conv2DOptions options{.pad = pad};
  const Tensor x = both.random(image, 1);
  const Tensor w = both.random(filter, 2);
  const Tensor dy = both.random(conv2d(x, w, options).shape(), 3);
  CHECK(both.agree([&] { return conv2d(x, w, options); }));
  CHECK(both.agree([&] { return conv2d_transpose(dy, w, x.shape(), options); }));
  CHECK(both.agree([&] { return conv2d_backprop_filter(x, dy, w.shape(), options); }));
}

TEST_CASE("Winograd's transforms take volumes, and blocks of four in the compute stage", "[winograd]") {
  const BothWays both{"mali", has_compute() ? Stage::compute : Stage::fragment};
  const Conv3DOptions options{.pad = Padding::same()};
  const Tensor x = both.random({2, 3, 12, 15, 26}, 1);
  const Tensor w = both.random({2, 3, 3, 26, 32}, 2);
  const Tensor dy = both.random({2, 3, 12, 15, 32}, 3);
  CHECK(both.agree([&] { return conv3d(x, w, options); }));
  CHECK(both.agree([&] { return conv3d_transpose(dy, w, x.shape(), options); }));
  CHECK(both.agree([&] { return conv3d_backprop_filter(x, dy, w.shape(), options); }));
}

TEST_CASE("a NaN or an infinity reaches only its own windows through Winograd's transforms", "[winograd]") {
  const BothWays both;
  const Shape image{2, 23, 26, 33};
  std::vector<float> values = both.random(image, 1).to_vector();
  values[1000] = NAN;
  values[20'000] = INFINITY;
  values.back() = -INFINITY;
  const Tensor x = both.backend.tensor(image, values);
  const Tensor w = both.random({3, 3, 33, 33}, 2);
  CHECK(both.agree([&] { return conv2d(x, w, {.pad = Padding::same()}); }));
  CHECK(both.agree([&] { return conv2d_transpose(x, w, image, {.pad = Padding::same()}); }));
}

TEST_CASE("a convolution runs directly where sums must be exact, or the transforms do not fit", "[winograd]") {
  BackendOptions tight = options();
  tight.tuning = "software";
  tight.memory_limit = GENERATE(0, 900'000);
  const Backend backend{tight};
  const Tensor x = backend.ones({2, 24, 24, 32});
  const Tensor w = backend.full({3, 3, 32, 32}, 127);
  const Tensor y = conv2d(x, tight.memory_limit == 0 ? widen(w, Width::pinned) : w);
  CHECK(matches(y, Array{y.shape(), 127 * 9 * 32}, {.rtol = 0, .atol = 0}));
}

}  // namespace fragflow::test
