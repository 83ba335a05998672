#include "fragflow/fragflow.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

TEST_CASE("padded suppression keeps what the host's does, without a read-back", "[suppression][property]") {
  const Backend& backend = GENERATE(true, false) ? gpu() : small_gpu();
  for (std::uint32_t seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    const int count = std::array{1, 7, 66, 401}[seed % 4];
    // Whole corners, in any order, and few scores: many overlaps equal the threshold, and many scores are equal.
    const Tensor boxes = cast(random_ints({count, 4}, seed, 0, 8, backend), DType::float32);
    const bool is_soft = seed >= 12;
    const Tensor scores = is_soft ? random_floats({count}, seed, 0, 1, backend)
                                  : cast(random_ints({count}, seed + 100, -9, 9, backend), DType::float32);
    NonMaxSuppressionOptions options{12, std::array{0.5F, 0.25F, 0.0F}[seed % 3]};
    if (seed >= 8) options.score_threshold = is_soft ? 0.2F : -3;
    if (is_soft) options.soft_nms_sigma = 0.4F;

    const std::int64_t readbacks = backend.statistics().readbacks;
    const PaddedSuppressionResult padded = padded_non_max_suppression(boxes, scores, options);
    CHECK(backend.statistics().readbacks == readbacks);
    const NonMaxSuppressionResult kept = non_max_suppression(boxes, scores, options);
    const int spare = 12 - kept.indices.shape()[0];
    CHECK(padded.count.item<int>() == 12 - spare);
    CHECK(matches(padded.indices, Array{pad(kept.indices, {{0, spare}}, -1)}));
    CHECK(matches(padded.scores, Array{pad(kept.scores, {{0, spare}})}));
  }
}

TEST_CASE("padded suppression takes batches, empty lists and values that are not finite", "[suppression]") {
  const Tensor boxes = gpu().tensor({4, 4}, std::vector<float>{0, 0, 2, 2, 0, 0, 2, 1.5F, 0, NAN, 2, 2, 5, 5, 6, 6});
  const Tensor scores = gpu().tensor({2, 4}, std::vector<float>{3, 2, 1, NAN, -INFINITY, INFINITY, -0.5F, -2});
  const PaddedSuppressionResult kept = padded_non_max_suppression(stack({boxes, boxes}), scores, {5});
  CHECK(matches(kept.indices, {2, 5}, {0, 2, -1, -1, -1, 1, 2, 3, -1, -1}));
  CHECK(matches(kept.scores, {2, 5}, {3, 1, 0, 0, 0, INFINITY, -0.5, -2, 0, 0}));
  CHECK(matches(kept.count, {2}, {2, 3}));
  CHECK(matches(padded_non_max_suppression(gpu().zeros({0, 4}), gpu().zeros({0}), {2}).indices, {2}, {-1, -1}));
  CHECK(padded_non_max_suppression(boxes, gpu().ones({4}), {0}).count.item<int>() == 0);
  CHECK(padded_non_max_suppression(gpu().zeros({0, 3, 4}), gpu().zeros({0, 3}), {2}).scores.shape() == Shape{0, 2});

  CHECK(refuses([&] { padded_non_max_suppression(boxes, scores, {1}); },
                {"padded_non_max_suppression", "[4,4]", "[2,4,4]"}));
  CHECK(refuses([&] { padded_non_max_suppression(boxes, gpu().ones({4}), {1, 1.5F}); }, {"1.5"}));
  CHECK(refuses(
      [&] {
        padded_non_max_suppression(gpu().zeros({20'000, 4}), gpu().ones({20'000}), {20'000});
      },
      {"16384"}, ErrorCode::resource_exhausted));
}

}  // namespace
}  // namespace fragflow::test
