#include <limits>

#include "fragflow/fragflow.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

TEST_CASE("doubles and other integers upload, unless they do not fit", "[tensor]") {
  CHECK(gpu().tensor({2}, {0.1, -HUGE_VAL}).to_vector() == std::vector{0.1F, -HUGE_VALF});
  CHECK(gpu().tensor({2}, std::vector<std::int64_t>{-2'147'483'648, 7}).to_vector<int>() ==
        std::vector{std::numeric_limits<int>::min(), 7});
  CHECK(gpu().tensor({2}, std::vector<std::uint8_t>{255, 0}).to_vector<int>() == std::vector{255, 0});
  CHECK(gpu().scalar(2.5).item() == 2.5F);
  CHECK(refuses(
      [] {
        gpu().tensor({2}, std::vector<std::int64_t>{0, 2'147'483'648});
      },
      {"value 1 is 2147483648", "int32"}));
  CHECK(refuses([] { gpu().scalar(1e300); }, {"1e+300", "float32"}));
}

TEST_CASE("variables take compound assignments, and reductions named options", "[tensor]") {
  const Variable v{gpu().tensor({1, 2}, {1.0F, 2.0F})};
  v += 3;
  (v *= v) -= gpu().ones({2});
  v /= 3;
  CHECK(matches(v, {1, 2}, {5, 8}));
  CHECK(refuses([&] { v += gpu().ones({2, 2}); }, {"[2,2]", "[1,2]"}));
  CHECK(matches(sum(v, 1, {.keep_dims = true}), {1, 1}, {13}));
  CHECK(matches(fragflow::mean(v, 1, ReduceOptions{.keep_dims = true}), {1, 1}, {6.5}));
  CHECK(moments(v.value(), {0, 1}, {.keep_dims = false}).variance.shape() == Shape{});
  for (const auto reduce : {max, min}) CHECK(reduce(v, 0, true).shape() == Shape{1, 2});
}

TEST_CASE("a backend gives idle textures back, and the library has a version", "[tensor]") {
  const Backend backend{options()};
  const Tensor kept = backend.ones({50}) + backend.ones({9, 50});
  CHECK(backend.statistics().idle_bytes > 0);
  backend.free_idle_textures();
  CHECK(backend.statistics().idle_bytes == 0);
  CHECK(sum(kept).item() == 900);
  CHECK_THAT(std::string{version()}, Catch::Matches(R"(\d+\.\d+\.\d+)"));
}

}  // namespace
}  // namespace fragflow::test
