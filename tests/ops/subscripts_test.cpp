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
  CHECK(matches(x[{new_axis, 1, pair, pair}], {1, 2}, {23, 12}));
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

}  // namespace
}  // namespace fragflow::test
