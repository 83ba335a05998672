#include <algorithm>
#include <climits>
#include <cmath>

#include "fragflow/indexing.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

constexpr int kRandomSamples = 40'000;

// Kolmogorov and Smirnov's statistic, which a true sample keeps below 1.95 in 999 of 1,000 seeds.
double distance_from(const std::function<double(double)>& cdf, const Tensor& sample) {
  std::vector<double> values = Array{sample}.values;
  std::sort(values.begin(), values.end());
  const auto n = static_cast<double>(values.size());
  double largest = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    largest = std::max(largest, std::abs(cdf(values[i]) - (static_cast<double>(i) + 0.5) / n));
  }
  return largest * std::sqrt(n);
}

double standard_normal_cdf(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }

// Each class's count must lie within four deviations, which is none at all for a probability of 0.
void check_frequencies(const std::vector<int>& draws, int first_class, const std::vector<double>& probabilities) {
  const auto n = static_cast<double>(draws.size());
  double counted = 0;
  for (const double p : probabilities) {
    const auto count = static_cast<double>(std::count(draws.begin(), draws.end(), first_class++));
    CHECK(std::abs(count - n * p) <= 4 * std::sqrt(n * p * (1 - p)));
    counted += count;
  }
  CHECK(counted == n);
}

}  // namespace

TEST_CASE("the generator is Threefry-4x32-20", "[random]") {
  // The published answer for a key and a counter of zeros, less the low 8 bits of each word.
  CHECK(matches(gpu().random_uniform({4}, {.high = 1 << 24, .seed = 0}), {4}, {0x9c6ca9, 0xe17eae, 0xfc10ec, 0x5256a7},
                {0, 0}));
}

TEST_CASE("random values follow their distributions", "[random]") {
  const Shape shape{kRandomSamples};
  CHECK(distance_from([](double x) { return (x + 2) / 5; },
                      gpu().random_uniform(shape, {.low = -2, .high = 3, .seed = 1})) < 1.95);
  CHECK(distance_from([](double x) { return standard_normal_cdf((x - 1) / 3); },
                      gpu().random_normal(shape, {.mean = 1, .stddev = 3, .seed = 2})) < 1.95);
  const Tensor truncated = gpu().truncated_normal(shape, {.seed = 3});
  const double tail = standard_normal_cdf(-2);
  CHECK(distance_from([&](double x) { return (standard_normal_cdf(x) - tail) / (1 - 2 * tail); }, truncated) < 1.95);
  const std::vector<float> values = truncated.to_vector();
  CHECK(std::all_of(values.begin(), values.end(), [](float z) { return std::abs(z) < 2; }));

  check_frequencies(
      gpu().random_uniform(shape, {.low = -1, .high = 2, .dtype = DType::int32, .seed = 4}).to_vector<int>(), -1,
      {1.0 / 3, 1.0 / 3, 1.0 / 3});
  // A remainder of 32 bits would make the lowest third of this range twice as likely.
  const Tensor wide = gpu().random_uniform(shape, {.low = INT_MIN, .high = 1 << 30, .dtype = DType::int32, .seed = 5});
  CHECK(distance_from([](double x) { return (x - INT_MIN) / (3.0 * (1 << 30)); }, wide) < 1.95);
  CHECK(matches(gpu().random_uniform({99}, {.low = 1, .high = std::nextafter(1.0F, 2.0F), .seed = 6}), Array{{99}, 1},
                {0, 0}));
}

TEST_CASE("neighbours and neighbouring seeds are uncorrelated", "[random]") {
  const std::vector<float> a = gpu().random_normal({kRandomSamples + 4}, {.seed = 7}).to_vector();
  const std::vector<float> b = gpu().random_normal({kRandomSamples}, {.seed = 7 + (1ULL << 32)}).to_vector();
  for (const float* other : {&a[1], &a[2], &a[4], b.data()}) {
    double sum = 0;
    for (int i = 0; i < kRandomSamples; ++i) sum += a[i] * other[i];
    CHECK(std::abs(sum) < 4 * std::sqrt(kRandomSamples));
  }
}

TEST_CASE("random values depend on the seed and the element's index alone", "[random]") {
  const std::vector<float> values = gpu().truncated_normal({24'000}, {.seed = 1}).to_vector();
  CHECK(small_gpu().truncated_normal({50, 40, 12}, {.seed = 1}).to_vector() == values);
  CHECK(small_gpu().truncated_normal({8000, 3}, {.seed = 1}).to_vector() == values);

  gpu().set_seed(5);
  const std::vector<float> first = gpu().random_uniform({8}).to_vector();
  CHECK(gpu().random_uniform({8}).to_vector() != first);
  gpu().set_seed(5);
  CHECK(gpu().random_uniform({8}).to_vector() == first);
}

TEST_CASE("multinomial draws each class as often as its probability says", "[random]") {
  const std::vector<float> logits{1000, -INFINITY, 1000 + std::log(3.0F), -INFINITY, -INFINITY, 0, 0, 0};
  const std::vector<int> draws =
      multinomial(gpu().tensor({2, 4}, logits), kRandomSamples, {.seed = 1}).to_vector<int>();
  check_frequencies({draws.begin(), draws.begin() + kRandomSamples}, 0, {0.25, 0, 0.75, 0});
  check_frequencies({draws.begin() + kRandomSamples, draws.end()}, 0, {0, 1.0 / 3, 1.0 / 3, 1.0 / 3});
  CHECK(multinomial(small_gpu().tensor({2, 4}, logits), kRandomSamples, {.seed = 1}).to_vector<int>() == draws);
  const Tensor probabilities = gpu().tensor({3}, {0.1F, 0.0F, 0.9F});
  check_frequencies(multinomial(probabilities, kRandomSamples, {.normalized = true, .seed = 2}).to_vector<int>(), 0,
                    {0.1, 0, 0.9});
}

TEST_CASE("random ops refuse bad arguments", "[random]") {
  CHECK(refuses([] { gpu().random_uniform({2}, {.low = 2, .high = 1}); }, {"random_uniform", "low is 2", "high is 1"}));
  CHECK(refuses([] { gpu().random_uniform({2}, {.low = 0.2, .high = 0.8, .dtype = DType::int32}); }, {"no integer"}));
  CHECK(refuses([] { gpu().random_normal({2}, {.stddev = -1}); }, {"random_normal", "stddev is -1"}));
  CHECK(refuses([] { gpu().truncated_normal({-2}); }, {"truncated_normal", "[-2]"}));
  CHECK(refuses([] { multinomial(gpu().zeros({2, 0}), 1); }, {"Multinomial", "[2,0]"}));
}

}  // namespace fragflow::test
