#include "fragflow/shaping.h"

#include <algorithm>
#include <climits>
#include <numeric>
#include <random>

#include "fragflow/complex.h"
#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "tests/support/moved.h"

namespace fragflow::test {
namespace {

// Seeded geometry, whose lengths cover unit axes, whole texels and broken ones.
struct MoveGeometry {
  explicit MoveGeometry(int seed) : random{static_cast<unsigned>(seed)}, shape{std::vector<int>(1 + seed % 5)} {
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::array{1, 2, 3, 4, 5, 8}[between(0, 5)];
    x = random_floats(shape, seed, -1, 1, seed % 2 == 0 ? gpu() : small_gpu());
  }

  int between(int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); }

  std::mt19937 random;
  Shape shape;
  Tensor x;
};

// The reference for ops that treat each axis on its own. A position out of range reads `fill`.
Array moved_by_axis(const Tensor& x, const Shape& shape, const std::function<int(int axis, int position)>& source,
                    double fill = 0) {
  return moved(x, shape, fill, [&](Index at) {
    for (int axis = 0; axis < shape.rank(); ++axis) at[axis] = source(axis, at[axis]);
    return at;
  });
}

Array transposed(const Tensor& x, const Index& perm) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = x.shape()[perm[axis]];
  return moved(x, shape, 0, [&](const Index& at) {
    Index from = at;
    for (int axis = 0; axis < x.rank(); ++axis) from[perm[axis]] = at[axis];
    return from;
  });
}

Array joined(const Tensors& parts, int axis) {
  Shape shape = parts.front().shape();
  shape[axis] = 0;
  for (const Tensor& part : parts) shape[axis] += part.shape()[axis];
  Array result{shape};
  int start = 0;
  for (const Tensor& part : parts) {
    const Array values{part};
    for_each_index(values.shape, [&](const Index& at) {
      Index to = at;
      to[axis] += start;
      result[to] = values[at];
    });
    start += part.shape()[axis];
  }
  return result;
}

}  // namespace

TEST_CASE("reshapes draw nothing", "[shaping]") {
  const Tensor x = random_floats({2, 3, 4}, 1);
  const std::int64_t draws = gpu().statistics().draws;
  CHECK(reshape(x, {4, -1}).shape() == Shape{4, 6});
  CHECK(expand_dims(x, -1).shape() == Shape{2, 3, 4, 1});
  CHECK(squeeze(reshape(x, {1, 24, 1})).shape() == Shape{24});
  CHECK(squeeze(reshape(x, {1, 24, 1}), {-1}).shape() == Shape{1, 24});
  CHECK(transpose(expand_dims(x), {1, 0, 2, 3}).shape() == Shape{2, 1, 3, 4});
  CHECK(slice(x, {0}).shape() == x.shape());
  CHECK(gpu().statistics().draws == draws);
  CHECK(matches(reshape(x, {8, 3}), {8, 3}, Array{x}.values));
}

TEST_CASE("index maps match a host reference on random geometry", "[shaping]") {
  MoveGeometry geometry{GENERATE(range(0, 60))};
  const Tensor& x = geometry.x;
  const Shape& in = geometry.shape;
  CAPTURE(in);
  Index perm(in.rank()), begin, reps, flipped;
  std::iota(perm.begin(), perm.end(), 0);
  std::shuffle(perm.begin(), perm.end(), geometry.random);
  Shape size = in, tiled = in, padded = in, mirrored = in;
  Paddings paddings, borders;
  for (int axis = 0; axis < in.rank(); ++axis) {
    const bool whole = geometry.between(0, 2) == 0;
    const auto up_to = [&](int most) { return whole ? 0 : geometry.between(0, most); };
    begin.push_back(up_to(in[axis] - 1));
    size[axis] -= begin[axis] + up_to(in[axis] - begin[axis] - 1);
    reps.push_back(1 + up_to(2));
    tiled[axis] *= reps[axis];
    paddings.push_back({2 * up_to(2), up_to(2)});
    padded[axis] += paddings[axis][0] + paddings[axis][1];
    borders.push_back({up_to(in[axis] - 1), up_to(std::min(in[axis] - 1, 2))});
    mirrored[axis] += borders[axis][0] + borders[axis][1];
    if (up_to(1) == 1) flipped.push_back(axis);
  }
  CHECK(matches(transpose(x, perm), transposed(x, perm)));
  CHECK(matches(slice(x, begin, size.dims()), moved_by_axis(x, size, [&](int a, int i) { return begin[a] + i; })));
  CHECK(matches(tile(x, reps), moved_by_axis(x, tiled, [&](int a, int i) { return i % in[a]; })));
  CHECK(matches(pad(x, paddings, 2.5), moved_by_axis(
                                           x, padded, [&](int a, int i) { return i - paddings[a][0]; }, 2.5)));
  CHECK(matches(reverse(x, flipped), moved_by_axis(x, in, [&](int a, int i) {
                  return std::count(flipped.begin(), flipped.end(), a) > 0 ? in[a] - 1 - i : i;
                })));
  for (const int repeated : {0, 1}) {
    const auto mirror = [&](int a, int i) {
      i -= borders[a][0];
      return i < 0 ? -i - repeated : i >= in[a] ? 2 * in[a] - 2 + repeated - i : i;
    };
    CHECK(matches(mirror_pad(x, borders, repeated == 1 ? MirrorMode::symmetric : MirrorMode::reflect),
                  moved_by_axis(x, mirrored, mirror)));
  }
}

TEST_CASE("transposes move channels both ways in tiles", "[shaping]") {
  const Tensor x = random_floats({2, 3, 5, GENERATE(3, 8, 9)}, 1);
  const Tensor planar = transpose(x, {0, 3, 1, 2});
  CHECK(matches(planar, transposed(x, {0, 3, 1, 2})));
  CHECK(matches(transpose(planar, {0, 2, 3, 1}), Array{x}));
}

TEST_CASE("moves work at high ranks, and keep int32 exact", "[shaping][reports]") {
  const Tensor x = random_ints({2, 3, 2, 2, 3, 2, 2, 3}, 1, INT_MIN, INT_MAX);
  CHECK(matches(transpose(x), transposed(x, {7, 6, 5, 4, 3, 2, 1, 0})));
  const Tensor y = random_floats({2, 3, 5, 1, 5, 1}, 2);
  CHECK(matches(tile(y, {1, 1, 1, 2, 1, 3}),
                moved_by_axis(y, {2, 3, 5, 2, 5, 3}, [&](int a, int i) { return i % y.shape()[a]; })));
  const Tensor z = random_ints({2, 3, 2, 3, 3}, 3, INT_MIN, INT_MAX);
  CHECK(matches(pad(z, Paddings(5, {1, 0}), INT_MAX),
                moved_by_axis(
                    z, {3, 4, 3, 4, 4}, [](int, int i) { return i - 1; }, INT_MAX)));
}

TEST_CASE("moves take complex, empty and long tensors", "[shaping]") {
  const Tensor re = random_floats({3, 5}, 1);
  const Tensor im = random_floats({3, 5}, 2);
  const auto move = [](const Tensor& x, double fill) {
    return concat({transpose(x), pad(transpose(x), {{0, 0}, {1, 0}}, fill)}, 1);
  };
  const Tensor z = move(complex(re, im), 7);
  CHECK(matches(real(z), Array{move(re, 7)}));
  CHECK(matches(imag(z), Array{move(im, 0)}));

  CHECK(matches(pad(gpu().zeros({0, 2}), {{1, 0}, {0, 0}}, 3), {1, 2}, {3, 3}));
  CHECK(tile(re, {0, 2}).shape() == Shape{0, 10});
  CHECK(unstack(gpu().zeros({0, 2})).empty());
  const Tensor row = random_floats({70'001}, 3, -1, 1, small_gpu());
  CHECK(matches(reverse(row, {0}), moved_by_axis(row, row.shape(), [](int, int i) { return 70'000 - i; })));
}

TEST_CASE("a product that is split into heads is transposed in one draw", "[shaping]") {
  const std::vector<int> perm = GENERATE(std::vector{1, 0, 2}, std::vector{1, 2, 0});
  const Tensor y = matmul(random_floats({11, 5}, 1), random_floats({5, 24}, 2));
  const Tensor expected = transpose(gpu().tensor({11, 3, 8}, y.to_vector()), perm);
  const std::int64_t draws = gpu().statistics().draws;
  const Tensor heads = transpose(reshape(y, {11, 3, 8}), perm);
  CHECK(gpu().statistics().draws == draws + 1);
  CHECK(all_close(heads, expected, {.rtol = 0, .atol = 0}));
}

TEST_CASE("a moved vector takes little more memory than its values", "[shaping]") {
  const Tensor x = random_floats({1 << 16}, 1);
  const std::int64_t before = gpu().statistics().live_bytes;
  const Tensors results{reverse(x, {0}), concat({x, x})};
  CHECK(gpu().statistics().live_bytes - before < 2 * 3 * 4 * x.elements());
}

TEST_CASE("broadcast_to repeats unit and missing axes", "[shaping]") {
  const Tensor x = gpu().tensor({2, 1}, {1, 2});
  CHECK(matches(broadcast_to(x, {2, 2, 3}), {2, 2, 3}, {1, 1, 1, 2, 2, 2, 1, 1, 1, 2, 2, 2}));
  CHECK(matches(broadcast_to(reshape(x, {2}), {3, 2}), {3, 2}, {1, 2, 1, 2, 1, 2}));
  CHECK(matches(broadcast_args(gpu().tensor({2}, {5, 1}), gpu().tensor({3}, {2, 1, 3})), {3}, {2, 5, 3}));
}

TEST_CASE("strided_slice indexes as Python does", "[shaping]") {
  const Tensor x = reshape(gpu().arange(0, 24), {2, 3, 4});
  // x[1, ::-2, 1:99:2], x[..., None, -1] and x[:, 2:1]
  CHECK(matches(strided_slice(x, {.begin = {1, 0, 1},
                                  .end = {0, 0, 99},
                                  .strides = {1, -2, 2},
                                  .begin_mask = 2,
                                  .end_mask = 2,
                                  .shrink_axis_mask = 1}),
                {2, 2}, {21, 23, 13, 15}));
  CHECK(matches(
      strided_slice(
          x, {.begin = {0, 0, -1}, .end = {0, 0, 0}, .ellipsis_mask = 1, .new_axis_mask = 2, .shrink_axis_mask = 4}),
      {2, 3, 1}, {3, 7, 11, 15, 19, 23}));
  CHECK(strided_slice(x, {.begin = {0, 2}, .end = {2, 1}}).shape() == Shape{2, 0, 4});
  CHECK(matches(strided_slice(x, {.begin = {INT_MAX, 0}, .end = {INT_MIN, 1}, .strides = {INT_MIN, INT_MAX}}),
                {1, 1, 4}, {12, 13, 14, 15}));
}

TEST_CASE("concat joins any lengths, and split parts them again", "[shaping]") {
  const Index lengths = GENERATE(Index{4, 8, 3}, Index{3, 1, 0, 6, 5}, Index{1, 1});
  const int axis = GENERATE(0, 1, 2);
  const Backend& backend = axis == 1 ? small_gpu() : gpu();
  Tensors parts;
  for (const int length : lengths) {
    Shape shape{3, 2, 5};
    shape[axis] = length;
    parts.push_back(random_floats(shape, parts.size(), -1, 1, backend));
  }
  const Tensor whole = concat(parts, axis);
  CHECK(matches(whole, joined(parts, axis)));
  const Tensors pieces = split_sizes(whole, lengths, axis);
  for (std::size_t i = 0; i < parts.size(); ++i) CHECK(matches(pieces.at(i), Array{parts[i]}));
}

TEST_CASE("concat takes more tensors than a shader has samplers, in few draws", "[shaping][reports]") {
  Tensors parts;
  for (int i = 0; i < 100; ++i) parts.push_back(random_floats({2, 8}, i));
  const std::int64_t draws = gpu().statistics().draws;
  const Tensor whole = concat(parts);
  CHECK(gpu().statistics().draws - draws < 50);
  CHECK(matches(whole, joined(parts, 0)));
}

TEST_CASE("stack, unstack and diag", "[shaping]") {
  const Tensor x = stack({gpu().tensor({2}, {1.0F, 2.0F}), gpu().tensor({2}, {3.0F, 4.0F})}, -1);
  CHECK(matches(x, {2, 2}, {1, 3, 2, 4}));
  CHECK(matches(unstack(x).at(1), {2}, {2, 4}));
  CHECK(matches(split(x, 2, 1).at(1), {2, 1}, {3, 4}));
  CHECK(matches(diag(gpu().tensor({3}, {1.0F, 2.0F, 3.0F})), {3, 3}, {1, 0, 0, 0, 2, 0, 0, 0, 3}));
}

TEST_CASE("blocks move between space, depth and batch", "[shaping]") {
  const Tensor x = random_floats({2, 3, 2, 12}, 1);
  const Tensor wide = depth_to_space(x, 2);
  CHECK(matches(wide, moved(x, {2, 6, 4, 3}, 0, [](const Index& at) {
                  return Index{at[0], at[1] / 2, at[2] / 2, (at[1] % 2 * 2 + at[2] % 2) * 3 + at[3]};
                })));
  CHECK(matches(space_to_depth(wide, 2), Array{x}));
  const Tensor planar = depth_to_space(transpose(x, {0, 3, 1, 2}), 2, DataFormat::channels_first);
  CHECK(matches(planar, transposed(wide, {0, 3, 1, 2})));
  CHECK(matches(space_to_depth(planar, 2, DataFormat::channels_first), transposed(x, {0, 3, 1, 2})));

  const Tensor volume = random_floats({2, 3, 2, 2, 3}, 2);
  const Paddings paddings{{1, 0}, {0, 0}, {0, 0}, {0, 0}};
  const Tensor batched = space_to_batch(volume, {2, 1, 2, 3}, paddings);
  CHECK(matches(batched, moved(volume, {24, 2, 2, 1, 1}, 0, [](const Index& at) {
                  return Index{at[0] % 2, at[1] * 2 + at[0] / 12 - 1, at[2], at[0] / 6 % 2, at[0] / 2 % 3};
                })));
  CHECK(matches(batch_to_space(batched, {2, 1, 2, 3}, paddings), Array{volume}));
}

TEST_CASE("the gradients of moves match finite differences", "[shaping][grad]") {
  const Tensor input = random_floats({2, 4, 2, 4}, 1);
  const std::vector<std::function<Tensor(const Tensor&)>> ops{
      [](const Tensor& x) {
        return expand_dims(reshape(x, {8, -1}), 1);
      },
      [](const Tensor& x) {
        return transpose(x, {2, 0, 3, 1});
      },
      [](const Tensor& x) {
        return broadcast_to(expand_dims(x, 1), {2, 3, 4, 2, 4});
      },
      [](const Tensor& x) {
        return tile(x, {2, 1, 1, 3});
      },
      [](const Tensor& x) {
        return reverse(x, {1, 3});
      },
      [](const Tensor& x) {
        return slice(x, {0, 1, 0, 1}, {2, 2, -1, 3});
      },
      [](const Tensor& x) {
        return strided_slice(
            x, {.begin = {1, 3, 0, 0}, .end = {0, 0, 2, 4}, .strides = {1, -2, 1, 3}, .shrink_axis_mask = 1});
      },
      [](const Tensor& x) {
        return pad(x, {{0, 0}, {1, 2}, {0, 1}, {3, 0}}, 0.5);
      },
      [](const Tensor& x) {
        return mirror_pad(x, {{0, 0}, {3, 2}, {0, 0}, {0, 1}});
      },
      [](const Tensor& x) {
        return mirror_pad(x, {{1, 0}, {0, 4}, {0, 0}, {0, 0}}, MirrorMode::symmetric);
      },
      [](const Tensor& x) {
        return concat({x, slice(x, {0, 3}), x}, 1);
      },
      [](const Tensor& x) {
        return stack({x, unstack(stack({x, x})).at(1)}, 2);
      },
      [](const Tensor& x) {
        return split_sizes(x, {1, -1}, 1).at(1);
      },
      [](const Tensor& x) { return depth_to_space(x, 2); },
      [](const Tensor& x) { return space_to_depth(x, 2); },
      [](const Tensor& x) {
        return space_to_batch(x, {3}, {{1, 1}});
      },
      [](const Tensor& x) {
        return batch_to_space(x, {2}, {{1, 0}});
      },
      [](const Tensor& x) { return diag(slice(reshape(x, {-1}), {0}, {8})); },
  };
  for (std::size_t i = 0; i < ops.size(); ++i) {
    CAPTURE(i);
    CHECK(has_two_gradients(ops[i], input));
  }
}

TEST_CASE("moves refuse bad arguments", "[shaping]") {
  const Tensor x = random_floats({2, 3}, 1);
  CHECK(refuses([&] { reshape(x, {4, -1}); }, {"Reshape", "[4,-1]", "6 elements"}));
  CHECK(refuses([&] { reshape(x, {-1, -1}); }, {"Reshape", "one -1"}));
  CHECK(refuses([&] { squeeze(x, {1}); }, {"squeeze", "length 3"}));
  CHECK(refuses([&] { transpose(x, {1, 1}); }, {"Transpose", "[1,1]"}));
  CHECK(refuses([&] { broadcast_to(x, {3}); }, {"BroadcastTo", "[2,3]", "[3]"}));
  CHECK(refuses([&] { reverse(x, {1, -1}); }, {"Reverse", "at most once"}));
  CHECK(refuses([&] { slice(x, {1, 1}, {1, INT_MAX}); }, {"Slice", "[2,3]"}));
  CHECK(refuses([&] { strided_slice(x, {.begin = {0}, .end = {1}, .strides = {0}}); }, {"StridedSlice", "strides"}));
  CHECK(refuses([&] { strided_slice(x, {.begin = {2}, .end = {3}, .shrink_axis_mask = 1}); }, {"begin[0] is 2"}));
  CHECK(refuses([&] { pad(x, {{0, 0}, {-1, 0}}); }, {"PadV2", "-1"}));
  CHECK(refuses([&] { pad(cast(x, DType::int32), {{0, 0}, {1, 0}}, 1e10); }, {"constantValue", "int32"}));
  CHECK(refuses([&] { mirror_pad(x, {{2, 0}, {0, 0}}); }, {"MirrorPad", "at most 1"}));
  CHECK(refuses([&] { concat({x, transpose(x)}); }, {"Concat", "tensor 1", "[3,2]"}));
  CHECK(refuses([&] { stack({x, cast(x, DType::int32)}); }, {"Pack", "int32", "float32"}));
  CHECK(refuses([&] { split(x, 2, 1); }, {"SplitV", "length 3"}));
  CHECK(refuses([&] { split_sizes(x, {1, 1}, 1); }, {"SplitV", "add up to 3"}));
  CHECK(refuses([&] { depth_to_space(reshape(x, {1, 1, 1, 6}), 2); }, {"DepthToSpace", "6 channels"}));
  CHECK(refuses([&] { space_to_batch(x, {2}, {{0, 0}}); }, {"SpaceToBatchND", "blockShape"}));
  CHECK(refuses([&] { batch_to_space(x, {2}, {{4, 3}}); }, {"BatchToSpaceND", "crops"}));
  CHECK(refuses([&] { tile(x, {50'000, 50'000}); }, {"Tile", "limit"}, ErrorCode::resource_exhausted));
  CHECK(refuses([&] { pad(x, {{INT_MAX, INT_MAX}, {0, 0}}); }, {"PadV2", "limit"}, ErrorCode::resource_exhausted));
}

}  // namespace fragflow::test
