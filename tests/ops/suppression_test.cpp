#include "runtime/ops/suppression.h"

#include <nlohmann/json.hpp>

#include "fragflow/fragflow.h"
#include "runtime/core/attr_reader.h"
#include "runtime/ops/registry.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

TEST_CASE("non-max suppression drops or demotes overlapping boxes", "[suppression]") {
  // Box 1, with its corners swapped, overlaps box 0 by 0.6.
  const Tensor boxes = cast(gpu().tensor({4, 4}, {0, 0, 1, 4, 1, 5, 0, 1, 5, 5, 6, 6, 8, 8, 9, 9}), DType::float32);
  const Tensor scores = gpu().tensor({4}, {0.9F, 0.8F, 0.7F, 0.1F});
  CHECK(matches(non_max_suppression(boxes, scores, {.max_output_size = 9, .score_threshold = 0.2F}).indices, {2},
                {0, 2}));
  CHECK(
      matches(non_max_suppression(boxes, scores, {.max_output_size = 2, .iou_threshold = 0.7F}).indices, {2}, {0, 1}));
  const NonMaxSuppressionResult soft =
      non_max_suppression(boxes, scores, {.max_output_size = 3, .soft_nms_sigma = 0.5F});
  CHECK(matches(soft.indices, {3}, {0, 2, 1}));
  CHECK(matches(soft.scores, {3}, {0.9, 0.7, 0.8 * std::exp(-0.36)}));
}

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

TEST_CASE("combined_non_max_suppression suppresses within each class and image", "[suppression]") {
  // The first two boxes overlap. The second image has one score above the threshold.
  const Tensor image = gpu().tensor({1, 3, 1, 4}, std::vector<float>{0, 0, 1, 1, 0, 0, 1, 0.75F, -1, 2, 0.5F, 3});
  const Tensor boxes = tile(image, {2, 1, 1, 1});
  const Tensor scores = gpu().tensor({2, 3, 2}, std::vector<float>{9, 2, 8, 7, 3, 0, 0, 0, 0, 4, 0, 0});
  CombinedSuppressionOptions options{.max_output_size_per_class = 2, .max_total_size = 5, .score_threshold = 1};

  CombinedSuppressionResult kept = combined_non_max_suppression(boxes, scores, options);
  CHECK(matches(kept.scores, {2, 5}, {9, 7, 3, 0, 0, 4, 0, 0, 0, 0}));
  CHECK(matches(kept.classes, {2, 5}, {0, 1, 0, 0, 0, 1, 0, 0, 0, 0}));
  CHECK(matches(slice(kept.boxes, {0, 1}, {1, 3}), {1, 3, 4}, {0, 0, 1, 0.75, 0, 1, 0.5, 1, 0, 0, 0, 0}));
  CHECK(kept.valid_detections.to_vector<int>() == std::vector{3, 1});

  options.max_output_size_per_class = 1;
  options.pad_per_class = true;
  options.clip_boxes = false;
  kept = combined_non_max_suppression(concat({boxes, boxes + 10}, 2), scores, options);
  CHECK(matches(kept.boxes, {2, 2, 4}, {0, 0, 1, 1, 10, 10, 11, 10.75, 10, 10, 11, 10.75, 0, 0, 0, 0}));

  options.max_total_size = 1;
  CHECK(matches(combined_non_max_suppression(boxes, scores, options).scores, {2, 1}, {9, 4}));
  CHECK(refuses(
      [&] {
        combined_non_max_suppression(tile(boxes, {1, 1, 3, 1}), scores, options);
      },
      {"CombinedNonMaxSuppression", "boxes has shape [2,3,3,4]"}));
}

TEST_CASE("of the suppression kernels, only the one that pads reads padToMaxOutputSize", "[suppression]") {
  const nlohmann::json attrs{{"maxOutputSize", 2}, {"padToMaxOutputSize", true}};
  for (const std::string version : {"V3", "V4", "V5"}) {
    CAPTURE(version);
    AttrReader reader{attrs};
    builtin_registry().op("NonMaxSuppression" + version).run.parse(reader);
    CHECK(reader.unread().empty() == (version == "V4"));
  }
}

}  // namespace
}  // namespace fragflow::test
