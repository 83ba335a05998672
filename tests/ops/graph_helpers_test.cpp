#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <numeric>
#include <random>

#include "base/shapes.h"
#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/ops/block_moves.h"
#include "runtime/ops/selection.h"
#include "runtime/ops/shaping.h"
#include "tests/support/moved.h"

namespace fragflow::test {
namespace {

TEST_CASE("roll adds up the shifts of an axis, in either direction", "[graph_helpers]") {
  for (const Shape& shape : {Shape{3, 2, 5}, Shape{2, 3, 8}, Shape{4, 5, 1}}) {
    const Tensor x = random_floats(shape, 1);
    for (const int shift : {0, 1, -4, 11}) {
      CAPTURE(shape, shift);
      const Array expected = moved(x, shape, 0, [&](const Index& at) {
        return Index{(at[0] + 1) % shape[0], at[1], (at[2] + 40 - shift) % shape[2]};
      });
      CHECK(matches(roll(x, {2, shift, -3}, {0, -1, 0}), expected));
    }
  }
  const Tensor three = gpu().tensor({3}, std::vector<int>{1, 2, 3});
  CHECK(matches(roll(three, {INT_MIN}, {0}), {3}, {3, 1, 2}));
  CHECK(roll(gpu().zeros({0, 2}), {1}, {0}).shape() == Shape{0, 2});
  CHECK(has_two_gradients([](const Tensor& x) { return roll(x, {1, -2}, {0, 1}); }, random_floats({3, 5}, 2)));
  CHECK(refuses([&] { roll(three, {1, 2}, {0}); }, {"Roll", "shift has length 2"}));
  CHECK(refuses([&] { roll(three, {1}, {1}); }, {"Roll", "axis is 1"}));
}

TEST_CASE("extract_image_patches lists each window's cells, rows first", "[graph_helpers]") {
  const Window<2> same{{2, 3}, {2, 1}, {1, 2}, Padding::same()};
  for (const int channels : {1, 3}) {
    const Tensor x = random_floats({2, 5, 6, channels}, 3);
    const auto patches = [&](int rows, int columns, int left) {
      return moved(x, {2, rows, columns, 6 * channels}, 0, [&](const Index& at) {
        const int tap = at[3] / channels;
        return Index{at[0], 2 * at[1] + tap / 3, at[2] + 2 * (tap % 3) - left, at[3] % channels};
      });
    };
    CHECK(matches(extract_image_patches(x, same), patches(3, 6, 2)));
    CHECK(matches(extract_image_patches(x, {{2, 3}, {2, 1}, {1, 2}}), patches(2, 2, 0)));
  }
  CHECK(has_two_gradients([&](const Tensor& x) { return extract_image_patches(x, same); },
                          random_floats({1, 3, 4, 2}, 4)));
  CHECK(refuses([&] { extract_image_patches(gpu().zeros({3, 3}), same); }, {"ExtractImagePatches", "rank 4"}));
}

TEST_CASE("list_diff keeps order, repeats and NaN", "[graph_helpers]") {
  const Tensor x = gpu().tensor({6}, std::vector<float>{5, 1, NAN, 5, -0.0F, 2});
  const ListDiffResult rest = list_diff(x, gpu().tensor({4}, std::vector<float>{2, NAN, 0, 1}));
  CHECK(matches(rest.values, {3}, {5, NAN, 5}));
  CHECK(rest.indices.to_vector<int>() == std::vector{0, 2, 3});
  const Tensor large = gpu().tensor({2}, std::vector<int>{INT_MAX, INT_MAX - 1});
  CHECK(list_diff(large, slice(large, {1})).values.to_vector<int>() == std::vector{INT_MAX});
  CHECK(list_diff(large, large).values.shape() == Shape{0});
  CHECK(refuses([&] { list_diff(x, large); }, {"ListDiff", "y has dtype int32"}));
}

// Seeded arguments for every op that moves values, with results small enough to stay on the host.
struct HostMoves {
  explicit HostMoves(int seed) : random{static_cast<unsigned>(seed)}, shape{std::vector<int>(1 + seed % 4)} {
    do {
      for (int i = 0; i < shape.rank(); ++i) shape[i] = between(seed % 7 == 0 ? 0 : 1, 4);
    } while (shape.elements() > 12);
  }

  int between(int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); }

  // `place` puts values on the host or on the GPU.
  Tensors results(const HostTensor& values, const std::function<Tensor(const HostTensor&)>& place) {
    const Tensor x = place(values);
    const int axis = between(0, shape.rank() - 1);
    const int length = shape[axis];
    const Shape zeros = std::vector<int>(shape.rank());
    const Shape ones = std::vector<int>(shape.rank(), 1);
    std::vector<int> perm(shape.rank());
    std::iota(perm.begin(), perm.end(), 0);
    std::swap(perm[axis], perm.back());
    Paddings paddings(shape.rank());
    paddings[axis] = {between(0, length), between(0, length)};
    Paddings inner_paddings(shape.rank());
    inner_paddings[axis] = {std::max(length - 1, 0), length / 2};
    const int cut = between(0, length);
    const int batch_dims = std::min(axis, between(0, 1));
    HostTensor indices{.dtype = DType::int32, .shape = batch_dims == 0 ? Shape{2, 2} : Shape{shape[0], 3}};
    for (int i = 0; i < indices.shape.elements(); ++i) indices.ints.push_back(between(-2, length + 1));
    std::vector<int> wider = shape.dims();
    wider.insert(wider.begin(), 2);

    Tensors all{reshape(x, {-1}),
                squeeze(expand_dims(x, axis)),
                transpose(x, perm),
                broadcast_to(x, wider),
                tile(x, with_length(ones, axis, 3).dims()),
                reverse(x, {axis}),
                roll(x, {between(-5, 5)}, {axis}),
                slice(x, with_length(zeros, axis, cut).dims()),
                strided_slice(x, {{between(-5, 5)}, {between(-5, 5)}, {between(0, 1) == 0 ? -2 : 1}}),
                pad(x, paddings, 1),
                mirror_pad(x, paddings, MirrorMode::symmetric),
                mirror_pad(x, inner_paddings, MirrorMode::reflect),
                concat({x, slice(x, with_length(zeros, axis, cut).dims()), reverse(x, {axis})}, axis),
                stack({x, zeros_like(x), ones_like(x)}, axis + 1),
                gather(x, place(indices), {axis, batch_dims})};
    for (const Tensor& part : unstack(x, axis)) all.push_back(part);
    for (const Tensor& part : split_sizes(x, {cut, -1}, axis)) all.push_back(part);
    return all;
  }

  std::mt19937 random;
  Shape shape;
};

TEST_CASE("moves on the host give what their shaders give", "[graph_helpers]") {
  for (int seed = 0; seed < 36; ++seed) {
    HostMoves moves{seed};
    HostTensor values{.dtype = std::array{DType::float32, DType::int32, DType::boolean}[seed % 3],
                      .shape = moves.shape};
    for (int i = 0; i < moves.shape.elements(); ++i) {
      if (values.dtype == DType::float32) values.floats.push_back(static_cast<float>(moves.between(-999, 999)) / 7);
      if (values.dtype == DType::int32) values.ints.push_back(INT_MAX - moves.between(0, 999));
      if (values.dtype == DType::boolean) values.ints.push_back(moves.between(0, 1));
    }
    const Tensors drawn = HostMoves{moves}.results(values, [](const HostTensor& host) { return host.upload(gpu()); });
    const Tensors worked_out = moves.results(values, [](const HostTensor& host) { return host_tensor(host, gpu()); });
    for (std::size_t i = 0; i < drawn.size(); ++i) {
      CAPTURE(seed, moves.shape, i);
      const HostTensor expected = HostTensor::read(drawn[i]);
      const HostTensor actual = HostTensor::read(worked_out[i]);
      CHECK(!is_on_host(drawn[i]));
      CHECK(is_on_host(worked_out[i]) == (actual.shape.elements() <= kMaxHostElements));
      CHECK((actual.dtype == expected.dtype && actual.shape == expected.shape));
      CHECK(actual.floats == expected.floats);
      CHECK(actual.ints == expected.ints);
    }
  }
}

}  // namespace
}  // namespace fragflow::test
