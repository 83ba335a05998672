#include <algorithm>
#include <deque>
#include <random>

#include "base/errors.h"
#include "fragflow/fragflow.h"
#include "runtime/backend/program_cache.h"
#include "tests/support/support.h"
#include "tests/support/system.h"

// Hidden, since they take minutes and gigabytes: tests/large runs them.

namespace fragflow::test {
namespace {

/// The device as it is, and the smallest that ES 3.0 allows.
Backend backend_with_side(int side) {
  BackendOptions limited = options();
  limited.checked = false;
  limited.max_texture_size = side;
  return Backend{limited};
}

/// Small whole numbers in a cycle that is prime to every texel, block and fold, so sums are exact and faults show.
float cycle_at(std::int64_t i) { return static_cast<float>(i % 7 - 2); }

Tensor cycle(const Backend& backend, const Shape& shape) {
  std::vector<float> values(shape.elements());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = cycle_at(static_cast<std::int64_t>(i));
  return backend.tensor(shape, values);
}

/// Compares every element with a function of its row-major index.
template <typename Expected>
CheckResult holds(const Tensor& tensor, const Shape& shape, Expected expected, double rtol = 0) {
  if (tensor.shape() != shape) return {fmt::format("got shape {}, expected {}", tensor.shape(), shape)};
  const std::vector<float> values = cast(tensor, DType::float32).to_vector();
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const double wanted = expected(i);
    if (!(std::abs(values[i] - wanted) <= rtol * std::abs(wanted))) {
      return {fmt::format("at {} got {}, expected {}", i, values[i], wanted)};
    }
  }
  return {};
}

template <typename Term>
double sum_over(std::int64_t count, Term term) {
  double total = 0;
  for (std::int64_t i = 0; i < count; ++i) total += term(i);
  return total;
}

}  // namespace

TEST_CASE("one dimension of 50 million", "[.large]") {
  const Backend backend = backend_with_side(GENERATE(0, 2048));
  constexpr int kLength = 50'000'000;
  const Tensor x = cycle(backend, {kLength});
  CHECK(holds(x * 2 + 1, {kLength}, [](auto i) { return cycle_at(i) * 2 + 1; }));
  CHECK(holds(reverse(x, {0}), {kLength}, [](auto i) { return cycle_at(kLength - 1 - i); }));
  CHECK(holds(relu(reshape(x, {1, kLength, 1, 1})), {1, kLength, 1, 1},
              [](auto i) { return std::max(cycle_at(i), 0.0F); }));
  CHECK(holds(transpose(reshape(x, {2, kLength / 2})), {kLength / 2, 2},
              [](auto i) { return cycle_at(i % 2 * (kLength / 2) + i / 2); }));
  CHECK(holds(gather(x, backend.tensor({2}, {kLength - 1, kLength - 2})), {2},
              [](auto i) { return cycle_at(kLength - 1 - i); }));
  CHECK(argmax(concat({x, backend.full({1}, 9)}), 0).item<std::int32_t>() == kLength);
  CHECK(holds(cumsum(x - 1, 0), {kLength}, [total = 0.0](auto i) mutable { return total += cycle_at(i) - 1; }));
}

TEST_CASE("a batch of 100,000", "[.large]") {
  const Backend backend = backend_with_side(GENERATE(0, 2048));
  constexpr int kBatch = 100'000;
  const Tensor images = cycle(backend, {kBatch, 4, 4, 3});
  const Tensor filter = cycle(backend, {3, 3, 3, 2});
  const auto network = [](const Tensors& in) { return avg_pool(conv2d(in[0], in[1]), {.filter_size = 2}); };
  // Where tap `k` of the filter's 27 reads for window `w` of the 4.
  const auto pixel = [](std::int64_t image, std::int64_t w, std::int64_t k) {
    return cycle_at(image * 48 + (w / 2 + k / 9) * 12 + w % 2 * 3 + k % 9);
  };
  CHECK(holds(network({images, filter}), {kBatch, 1, 1, 2}, [&](auto i) {
    return sum_over(4 * 27, [&](auto n) { return pixel(i / 2, n / 27, n % 27) * cycle_at(n % 27 * 2 + i % 2); }) / 4;
  }));
  const Tensors gradients = grad([&](const Tensors& in) { return sum(network(in)); }, {images, filter});
  CHECK(holds(gradients[1], filter.shape(),
              [&](auto i) { return sum_over(4 * kBatch, [&](auto n) { return pixel(n / 4, n % 4, i / 2); }) / 4; }));
  const std::vector<float> alone =
      grad([&](const Tensors& in) { return sum(network(in)); }, {slice(images, {0}, {1}), filter})[0].to_vector();
  CHECK(holds(gradients[0], images.shape(), [&](auto i) { return alone[i % 48]; }));
}

TEST_CASE("a reduction over 100 million values", "[.large]") {
  const Backend backend = backend_with_side(GENERATE(0, 2048));
  constexpr int kCount = 100'000'000;
  const Tensor x = cycle(backend, {kCount});
  const double total = sum_over(kCount, cycle_at);
  CHECK(sum(x).item() == Approx(total).epsilon(1e-5));
  CHECK(mean(x).item() == Approx(total / kCount).epsilon(1e-5));
  CHECK(max(x).item() == 4);
  CHECK(sum(cast(x, DType::int32)).item<std::int32_t>() == total);
  const auto column = [](auto c) { return sum_over(kCount / 4, [&](auto row) { return cycle_at(row * 4 + c); }); };
  CHECK(holds(sum(reshape(x, {kCount / 4, 4}), 0), {4}, column, 1e-5));
}

TEST_CASE("a matrix product with an inner size of a million", "[.large]") {
  const Backend backend = backend_with_side(GENERATE(0, 2048));
  constexpr int kInner = 1'000'000;
  const Tensor a = cycle(backend, {3, kInner});
  const Tensor b = cycle(backend, {kInner, 5});
  CHECK(holds(matmul(a, b), {3, 5}, [](auto i) {
    return sum_over(kInner, [&](auto k) { return cycle_at(i / 5 * kInner + k) * cycle_at(k * 5 + i % 5); });
  }));
  const Tensors gradients = grad([](const Tensors& in) { return sum(matmul(in[0], in[1])); }, {a, b});
  CHECK(holds(gradients[0], a.shape(),
              [](auto i) { return sum_over(5, [&](auto n) { return cycle_at(i % kInner * 5 + n); }); }));
  CHECK(holds(gradients[1], b.shape(),
              [](auto i) { return sum_over(3, [&](auto m) { return cycle_at(m * kInner + i / 5); }); }));
}

TEST_CASE("a window of 300 by 300", "[.large]") {
  const Backend backend = backend_with_side(GENERATE(0, 2048));
  constexpr int kTaps = 300 * 300;
  const Tensor x = cycle(backend, {1, 301, 303, 1});
  const Tensor w = cycle(backend, {300, 300, 1, 1});
  const Shape out{1, 2, 4, 1};
  const auto pixel = [](std::int64_t o, std::int64_t k) { return cycle_at((o / 4 + k / 300) * 303 + o % 4 + k % 300); };
  const auto products = [&](auto o) { return sum_over(kTaps, [&](auto k) { return pixel(o, k) * cycle_at(k); }); };
  const auto covering = [&](auto i) {
    return sum_over(8, [&](auto o) {
      const auto row = i / 303 - o / 4;
      const auto column = i % 303 - o % 4;
      return row >= 0 && row < 300 && column >= 0 && column < 300 ? cycle_at(row * 300 + column) : 0;
    });
  };
  for (const auto convolution : {conv2d, depthwise_conv2d}) {
    CHECK(holds(convolution(x, w, {}), out, products));
    const Tensors gradients = grad([&](const Tensors& in) { return sum(convolution(in[0], in[1], {})); }, {x, w});
    CHECK(holds(gradients[0], x.shape(), covering));
    CHECK(holds(gradients[1], w.shape(), [&](auto k) { return sum_over(8, [&](auto o) { return pixel(o, k); }); }));
  }
  const auto means = [&](auto o) { return sum_over(kTaps, [&](auto k) { return pixel(o, k); }) / kTaps; };
  CHECK(holds(avg_pool(x, {.filter_size = 300}), out, means, 1e-5));
  // On a ramp, the last tap wins.
  const Tensor ramp = reshape(backend.arange(0, 301 * 303), x.shape());
  CHECK(holds(max_pool(ramp, {.filter_size = 300}), out, [](auto o) { return (o / 4 + 299) * 303 + o % 4 + 299; }));
}

TEST_CASE("100,000 mixed ops in changing shapes leave memory and programs bounded", "[.large][soak]") {
  const Backend backend = backend_with_side(0);
  Tensor filter = cycle(backend, {3, 3, 4, 4});
  const std::vector<std::function<Tensor(const Tensor&)>> ops{
      [](const Tensor& x) { return tanh(x); },
      [](const Tensor& x) { return x * x; },
      [](const Tensor& x) { return sum(x, 1); },
      [](const Tensor& x) { return softmax(x); },
      [](const Tensor& x) { return reverse(x, {2}); },
      [](const Tensor& x) { return concat(Tensors(2, x), 1); },
      [](const Tensor& x) { return matmul(x, x, {.transpose_a = true}); },
      [](const Tensor& x) { return max_pool(x, {.filter_size = 2}); },
      [&](const Tensor& x) { return conv2d(x, filter, {.pad = Padding::same()}); },
      [](const Tensor& x) { return grad([](const Tensors& in) { return mean(relu(in[0])); }, {x})[0]; }};
  std::mt19937 random{1};
  const auto pick = [&](int most) { return 1 + static_cast<int>(random() % most); };
  std::deque<Tensor> kept;
  const auto soak = [&](int count) {
    for (int n = 0; n < count; ++n) {
      const Tensor x = backend.random_uniform({pick(3), 1 + pick(30), 1 + pick(30), 4});
      kept.push_back(ops[random() % ops.size()](x));
      if (kept.size() > 16) kept.pop_front();
      if (n % 100 == 0) REQUIRE(all(is_finite(kept.back())).item<bool>());
    }
    kept.clear();
    backend.finish();
    return std::pair{backend.statistics(), resident_bytes()};
  };
  const auto [early, early_host] = soak(50'000);
  const auto [late, late_host] = soak(50'000);
  WARN(fmt::format("halfway, and at the end: host {} and {} MiB, textures {} and {} MiB, programs {} and {}",
                   early_host >> 20, late_host >> 20, early.peak_bytes >> 20, late.peak_bytes >> 20,
                   early.programs_cached, late.programs_cached));
  // The first convolution repacks the filter, which may change the size of its texture.
  CHECK(late.live_bytes == early.live_bytes);
  filter = {};
  CHECK(backend.statistics().live_bytes == 0);
  CHECK(late.peak_bytes < 80 << 20);
  CHECK(late.programs_compiled < static_cast<std::int64_t>(ProgramCache::kCapacity));
  CHECK(late_host - early_host < 32 << 20);
}

TEST_CASE("the program cache drops the oldest beyond its capacity, and compiles it again", "[.large]") {
  const Backend backend = backend_with_side(0);
  const auto constant = [&](int value) {
    const GPGPUProgram program{{.output = {.shape = {}, .dtype = DType::int32},
                                .constants = {{"value", value}},
                                .user_code = "void main() { set_output($value); }"}};
    return backend.run(program, {}).item<std::int32_t>();
  };
  constexpr int kCapacity = ProgramCache::kCapacity;
  for (int value = 0; value < kCapacity + 10; ++value) REQUIRE(constant(value) == value);
  CHECK(constant(0) == 0);
  CHECK(backend.statistics().programs_cached == kCapacity);
  CHECK(backend.statistics().programs_compiled == kCapacity + 11);
}

}  // namespace fragflow::test
