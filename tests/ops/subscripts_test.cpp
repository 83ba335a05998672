#include <limits>

#include "fragflow/fragflow.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

using indexing::ellipsis;
using indexing::new_axis;
using indexing::Slice;

// The expected values are NumPy's.
TEST_CASE("brackets slice and index as NumPy does", "[subscripts]") {
  const Tensor x = reshape(gpu().arange(0, 24), {2, 3, 4});
  CHECK(matches(x[{-1, 1}], {4}, {16, 17, 18, 19}));
  CHECK(matches(x[1][2][std::size_t{3}], {}, {23}));
  CHECK(matches(x[{ellipsis, Slice{-1, -9, -2}}][0], {3, 2}, {3, 1, 7, 5, 11, 9}));
  CHECK(matches(x[{new_axis, 0, Slice{1, 99}, new_axis, 2}], {1, 2, 1}, {6, 10}));
  CHECK(x[Slice{5, 2}].shape() == Shape{0, 3, 4});
  CHECK(x[{ellipsis, new_axis}].shape() == Shape{2, 3, 4, 1});

  const Tensor pair = gpu().tensor({2}, {-1, 0});
  const Tensor column = gpu().tensor({3, 1}, {1, 0, 1});
  CHECK(matches(x[{1, pair, Slice{0, 2}}], {2, 2}, {20, 21, 12, 13}));
  CHECK(matches(x[{Slice{}, pair, pair}], {2, 2}, {11, 0, 23, 12}));
  CHECK(matches(x[{Slice{1}, column, pair}], {1, 3, 2}, {19, 16, 15, 12, 19, 16}));
  // Tensors and numbers with a slice between them put their axes first.
  CHECK(matches(x[{pair, Slice{}, pair}], {2, 3}, {15, 19, 23, 0, 4, 8}));
  CHECK(matches(x[{0, Slice{}, pair}], {2, 3}, {3, 7, 11, 0, 4, 8}));
  CHECK(matches(x[x > 20], {3}, {21, 22, 23}));
  CHECK(matches(x[{Slice{}, gpu().tensor({3}, {true, false, true}), 1}], {2, 2}, {1, 9, 13, 21}));
  CHECK(matches(x[{0, 0, gpu().tensor({3}, {4, -5, 1})}], {3}, {0, 0, 1}));
  CHECK(check_gradients([&](const Tensors& in) { return in[0][{pair, Slice{.step = -1}, pair}]; }, {x}));

  CHECK(refuses([&] { x[{0, 3}]; }, {"operator[]", "axis 1 is 3", "-3 to 2", "[2,3,4]"}));
  CHECK(refuses([&] { x[{0, 0, 0, 0}]; }, {"4 indices", "[2,3,4]"}));
  CHECK(refuses([&] { x[{ellipsis, 0, ellipsis}]; }, {"two ellipses"}));
  CHECK(refuses([&] { x[Slice{.step = 0}]; }, {"step of axis 0 is 0"}));
  CHECK(refuses([&] { x[x]; }, {"an index", "float32"}));
  CHECK(refuses([&] { x[gpu().tensor({3}, {true, false, true})]; }, {"a mask has shape [3]", "[2]"}));
}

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

TEST_CASE("a convolution's groups must agree with its shapes", "[conv]") {
  const Tensor x = gpu().ones({1, 3, 3, 6});
  CHECK(matches(conv2d(x, gpu().ones({3, 3, 2, 3}), {.groups = 3}), {1, 1, 1, 3}, {18, 18, 18}));
  CHECK(refuses(
      [&] {
        conv2d(x, gpu().ones({3, 3, 6, 3}), {.groups = 3});
      },
      {"groups is 3, expected the 1", "[3,3,6,3]"}));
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
