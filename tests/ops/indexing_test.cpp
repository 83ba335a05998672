#include "fragflow/indexing.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>

#include "fragflow/complex.h"
#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "fragflow/sparse.h"
#include "tests/support/moved.h"

namespace fragflow::test {
namespace {

Tensor int_vector(const Index& values) { return gpu().tensor({static_cast<int>(values.size())}, values); }

Tensor float_vector(const std::vector<float>& values) {
  return gpu().tensor({static_cast<int>(values.size())}, values);
}

Array segment_sums(const Tensor& x, const Tensor& ids, int segments) {
  const Array values{x};
  const Index targets = ids.to_vector<int>();
  Array sums{{segments, x.shape()[1]}};
  for_each_index(x.shape(), [&](const Index& at) {
    if (targets[at[0]] >= 0 && targets[at[0]] < segments) sums[{targets[at[0]], at[1]}] += values[at];
  });
  return sums;
}

// The first `count` indices of each row of a matrix, in a stable order.
Array stable_order(const Tensor& x, int count, bool descending) {
  const Array values{x};
  Array result{{x.shape()[0], count}};
  for (int row = 0; row < x.shape()[0]; ++row) {
    const double* first = &values.values[values.offset({row, 0})];
    Index order(x.shape()[1]);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return descending ? first[a] > first[b] : first[a] < first[b]; });
    for (int i = 0; i < count; ++i) result[{row, i}] = order[i];
  }
  return result;
}

}  // namespace

TEST_CASE("gather picks along any axis, and gives zeros out of range", "[indexing]") {
  const Backend& backend = GENERATE(true, false) ? gpu() : small_gpu();
  const Tensor x = random_floats({3, 5, 2, 7}, 1, -1, 1, backend);
  const Tensor indices = random_ints({3, 6}, 2, -2, 8, backend);
  const Index picks = indices.to_vector<int>();
  CHECK(matches(gather(x, indices, {.axis = 1}), moved(x, {3, 3, 6, 2, 7}, 0, [&](const Index& at) {
                  return Index{at[0], picks[at[1] * 6 + at[2]], at[3], at[4]};
                })));
  CHECK(matches(gather(x, indices, {.axis = 2, .batch_dims = 1}), moved(x, {3, 5, 6, 7}, 0, [&](const Index& at) {
                  return Index{at[0], at[1], picks[at[0] * 6 + at[2]], at[3]};
                })));
  CHECK(matches(gather(x, indices, {.axis = -1, .batch_dims = 1}), moved(x, {3, 5, 2, 6}, 0, [&](const Index& at) {
                  return Index{at[0], at[1], at[2], picks[at[0] * 6 + at[3]]};
                })));
  const Tensor pairs = random_ints({9, 2}, 3, -1, 4, backend);
  const Index places = pairs.to_vector<int>();
  CHECK(matches(gather_nd(x, pairs), moved(x, {9, 2, 7}, 0, [&](const Index& at) {
                  return Index{places[2 * at[0]], places[2 * at[0] + 1], at[1], at[2]};
                })));
}

TEST_CASE("gather reads a table taller than any texture", "[indexing][reports]") {
  const Tensor table = random_floats({70'001, 6}, 1, -1, 1, small_gpu());
  const Index rows{70'000, 0, 16'385, INT_MAX, INT_MIN, 65'537};
  CHECK(matches(gather(table, small_gpu().tensor({6}, rows)), moved(table, {6, 6}, 0, [&](const Index& at) {
                  return Index{rows[at[0]], at[1]};
                })));
}

TEST_CASE("segment sums match a host reference", "[indexing]") {
  const auto [count, segments, width] =
      GENERATE(table<int, int, int>({{1, 1, 1}, {37, 5, 1}, {300, 3, 6}, {4096, 50'000, 4}}));
  const Backend& backend = count == 300 ? small_gpu() : gpu();
  const Tensor ids = random_ints({count}, 1, count == 1 ? 0 : -1, segments, backend);
  const Tensor x = random_floats({count, width}, 2, -1, 1, backend);
  CHECK(matches(unsorted_segment_sum(x, ids, segments), segment_sums(x, ids, segments)));
}

TEST_CASE("a segment may have more updates than a shader may loop", "[indexing]") {
  const Tensor ids = concat({int_vector({2, 0}), gpu().ones({100'003}, DType::int32)});
  CHECK(matches(bincount(ids, 4), {4}, {1, 100'003, 1, 0}, {0, 0}));
}

TEST_CASE("a NaN stays in its own segment", "[indexing]") {
  const Tensor x = concat({float_vector({NAN}), gpu().ones({15})});
  CHECK(matches(unsorted_segment_sum(x, concat({int_vector({0}), gpu().ones({15}, DType::int32)}), 2), {2}, {NAN, 15}));
}

TEST_CASE("scatters add or replace, and skip what is out of range", "[indexing]") {
  const Tensor indices = gpu().tensor({4, 2}, {0, 1, 1, 2, 0, 1, 0, 3});
  const Tensor updates = int_vector({INT_MAX - 3, 2, 3, 4});
  CHECK(matches(scatter_nd(indices, updates, {2, 3}), {2, 3}, {0, INT_MAX, 0, 0, 0, 2}));
  CHECK(matches(tensor_scatter_update(gpu().full({2, 3}, 9, DType::int32), indices, updates), {2, 3},
                {9, 3, 9, 9, 9, 2}));
  CHECK(matches(sparse_to_dense(indices, updates, {2, 3}, gpu().scalar(-1)), {2, 3}, {-1, 3, -1, -1, -1, 2}));
  CHECK(matches(sparse_to_dense(int_vector({2, 0}), gpu().scalar(true), {4}), {4}, {1, 0, 1, 0}));
  const Tensor z = complex(float_vector({1, 2}), float_vector({3, 4}));
  CHECK(matches(imag(gather(scatter_nd(gpu().tensor({2, 1}, {1, 1}), z, {2}), int_vector({1, 0}))), {2}, {7, 0}));
}

TEST_CASE("bincount and one_hot", "[indexing]") {
  const Tensor x = gpu().tensor({2, 3}, {1, 1, 3, 0, -1, 2});
  const Tensor weights = gpu().tensor({2, 3}, {1, 2, 4, 8, 16, 32});
  CHECK(matches(bincount(x, 3, {.weights = weights}), {3}, {8, 3, 32}));
  CHECK(matches(dense_bincount(x, 3), {2, 3}, {0, 2, 0, 1, 0, 1}));
  CHECK(matches(dense_bincount(x, 3, {.binary_output = true}), {2, 3}, {0, 1, 0, 1, 0, 1}));
  CHECK(matches(one_hot(int_vector({4, -1, 5}), 5, {.on_value = 2, .off_value = 1}), {3, 5},
                {1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}));
}

TEST_CASE("sorts are stable at every length", "[indexing]") {
  const int length = GENERATE(1, 7, 9, 64, 65, 1001);
  const Backend& backend = GENERATE(true, false) ? gpu() : small_gpu();
  CAPTURE(length);
  const Tensor x = cast(random_ints({3, length}, length, -20, 20, backend), DType::float32);
  CHECK(matches(argsort(x), stable_order(x, length, false)));
  CHECK(matches(transpose(argsort(transpose(x), {.axis = 0, .descending = true})), stable_order(x, length, true)));
  for (const int k : {1, (length + 2) / 3}) CHECK(matches(top_k(x, k).indices, stable_order(x, k, true)));
}

TEST_CASE("top_k tells large integers apart in a long row", "[indexing][reports]") {
  const Tensor x = random_ints({1, 100'003}, 1, INT_MAX - 50'000, INT_MAX);
  const TopKResult top = top_k(x, 100);
  const Array order = stable_order(x, 100, true);
  CHECK(matches(top.indices, order));
  CHECK(matches(top.values, moved(x, {1, 100}, 0, [&](const Index& at) {
                  return Index{0, static_cast<int>(order[at])};
                })));
}

TEST_CASE("NaN sorts last, and both zeros are equal", "[indexing]") {
  const Tensor x = float_vector({NAN, 0.0F, -INFINITY, -0.0F, INFINITY, -2});
  CHECK(matches(argsort(x), {6}, {2, 5, 1, 3, 4, 0}));
  CHECK(matches(sort(x), {6}, {-INFINITY, -2, 0, 0, INFINITY, NAN}));
  CHECK(matches(search_sorted(sort(x), float_vector({0, 9, -3})), {3}, {2, 4, 1}));
  CHECK(matches(search_sorted(sort(x), float_vector({0, 9, -2}), Side::right), {3}, {4, 4, 2}));
}

TEST_CASE("unique and argwhere", "[indexing]") {
  const UniqueResult found = unique(float_vector({3, NAN, 0.0F, 3, NAN, -0.0F}));
  CHECK(matches(found.values, {4}, {3, NAN, 0, NAN}));
  CHECK(matches(found.indices, {6}, {0, 1, 2, 0, 3, 2}));
  const Tensor x = gpu().tensor({2, 3}, {1, 0, 1, 2, 5, 2});
  CHECK(matches(unique(x, 1).values, {2, 2}, {1, 0, 2, 5}));
  CHECK(matches(argwhere(x == 1), {2, 2}, {0, 0, 0, 2}));
  CHECK(argwhere(x == 7).shape() == Shape{0, 2});
}

TEST_CASE("sparse segments, rows and reshapes", "[indexing][sparse]") {
  const Tensor data = gpu().tensor({3, 2}, {1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F});
  CHECK(matches(sparse_segment_sum(data, int_vector({2, 0, 1}), int_vector({0, 0, 2})), {3, 2}, {6, 8, 0, 0, 3, 4}));
  CHECK(matches(sparse_segment_mean(data, int_vector({2, 0, 1}), int_vector({0, 0, 2})), {3, 2}, {3, 4, 0, 0, 3, 4}));

  const Tensor indices = gpu().tensor({3, 2}, {2, 1, 0, 3, 2, 0});
  const SparseFillEmptyRowsResult filled =
      sparse_fill_empty_rows(indices, float_vector({1, 2, 3}), int_vector({3, 4}), gpu().scalar(9.0F));
  CHECK(matches(filled.indices, {4, 2}, {0, 3, 1, 0, 2, 1, 2, 0}));
  CHECK(matches(filled.values, {4}, {2, 9, 1, 3}));
  CHECK(matches(filled.empty_rows, {3}, {0, 1, 0}));
  CHECK(matches(filled.reverse_index_map, {3}, {2, 0, 3}));

  const SparseReshapeResult reshaped =
      sparse_reshape(indices, int_vector({100'000, 100'000}), int_vector({-1, 50'000}));
  CHECK(matches(reshaped.indices, {3, 2}, {4, 1, 0, 3, 4, 0}));
  CHECK(matches(reshaped.shape, {2}, {200'000, 50'000}));
}

TEST_CASE("ragged rows are gathered, counted and padded", "[indexing][sparse]") {
  // [[[1, 2], []], [], [[3, 4, 5]]]
  const RaggedTensor nested{{int_vector({0, 2, 2, 3}), int_vector({0, 2, 2, 5})}, float_vector({1, 2, 3, 4, 5})};
  const RaggedTensor picked = ragged_gather(nested, gpu().tensor({2, 1}, {2, 0}));
  REQUIRE(picked.splits.size() == 3);
  CHECK(matches(picked.splits[0], {3}, {0, 1, 2}));
  CHECK(matches(picked.splits[1], {3}, {0, 1, 3}));
  CHECK(matches(picked.splits[2], {4}, {0, 3, 5, 5}));
  CHECK(matches(picked.values, {5}, {3, 4, 5, 1, 2}));
  CHECK(matches(ragged_to_dense(nested, gpu().scalar(9.0F), {-1, 1, 2}), {3, 1, 2}, {1, 2, 9, 9, 3, 4}));

  const RaggedTensor ranges = ragged_range(int_vector({0, 5, 7}), gpu().scalar(3), int_vector({2, 1, -3}));
  CHECK(matches(ragged_to_dense(ranges), {3, 2}, {0, 2, 0, 0, 7, 4}));
  CHECK(matches(ragged_range(gpu().scalar(0.0F), gpu().scalar(0.3F), gpu().scalar(0.1F)).values, {3}, {0, 0.1, 0.2}));
}

TEST_CASE("the gradients of indexing ops match finite differences", "[indexing][grad][reports]") {
  // No two values are close enough for a step to change their order.
  const Tensor input = reshape(cast(argsort(random_floats({24}, 1)), DType::float32), {3, 2, 4}) * 0.1;
  const Tensor ids = int_vector({1, 7, 1});
  const Tensor pairs = gpu().tensor({3, 2}, {2, 1, 0, 0, 2, 1});
  const RaggedTensor rows{{int_vector({0, 2, 3})}, {}};
  const std::vector<std::function<Tensor(const Tensor&)>> ops{
      [&](const Tensor& x) { return gather(x, pairs); },
      [&](const Tensor& x) { return gather(x, ids, {.axis = 1}); },
      [&](const Tensor& x) { return gather(x, pairs, {.axis = 1, .batch_dims = 1}); },
      [&](const Tensor& x) { return gather(x, pairs, {.axis = 2, .batch_dims = 1}); },
      [&](const Tensor& x) { return gather_nd(x, pairs); },
      [&](const Tensor& x) { return unsorted_segment_sum(x, ids, 2); },
      [&](const Tensor& x) {
        return scatter_nd(pairs, x, {3, 2, 2, 4});
      },
      [&](const Tensor& x) { return tensor_scatter_update(x, pairs, sum(x, 1)); },
      [&](const Tensor& x) {
        return sparse_to_dense(pairs, sum(x, {1, 2}), {3, 2}, mean(x));
      },
      [&](const Tensor& x) { return dense_bincount(pairs, 3, {.weights = sum(x, 2)}); },
      [&](const Tensor& x) { return top_k(x, 2).values; },
      [&](const Tensor& x) { return sort(x, {.axis = 0}); },
      [&](const Tensor& x) { return unique(x).values; },
      [&](const Tensor& x) {
        return sparse_segment_mean(x, int_vector({2, 2, 0}), int_vector({0, 1, 1}));
      },
      [&](const Tensor& x) {
        return sparse_fill_empty_rows(pairs, sum(x, {1, 2}), int_vector({3, 2}), mean(x)).values;
      },
      [&](const Tensor& x) {
        return ragged_to_dense(ragged_gather({rows.splits, x}, int_vector({1, 0, 1})));
      },
  };
  for (std::size_t i = 0; i < ops.size(); ++i) {
    CAPTURE(i);
    CHECK(has_two_gradients(ops[i], input));
  }
}

TEST_CASE("indexing ops refuse bad arguments", "[indexing]") {
  const Tensor x = random_floats({2, 3}, 1);
  const Tensor ids = int_vector({1, 0, 4});
  CHECK(refuses([&] { gather(x, x); }, {"GatherV2", "indices", "float32", "int32"}));
  CHECK(refuses([&] { gather(x, ids, {.axis = 1, .batch_dims = 1}); }, {"GatherV2", "[3]", "[2]"}));
  CHECK(refuses([&] { gather_nd(x, ids); }, {"GatherNd", "at most 2"}));
  CHECK(refuses([&] { scatter_nd(expand_dims(ids, 1), x, {5, 3}); }, {"ScatterNd", "updates", "[2,3]", "[3,3]"}));
  CHECK(refuses([&] { unsorted_segment_sum(x, ids, 2); }, {"UnsortedSegmentSum", "segmentIds", "[3]", "[2]"}));
  CHECK(refuses([&] { bincount(ids, 2, {.weights = x}); }, {"Bincount", "weights"}));
  CHECK(refuses([&] { one_hot(ids, -1); }, {"OneHot", "depth", "-1"}));
  CHECK(refuses([&] { top_k(x, 4); }, {"TopK", "k is 4", "[2,3]"}));
  CHECK(refuses([&] { sort(x, {.axis = 2}); }, {"sort", "axis is 2"}));
  CHECK(refuses([&] { search_sorted(x, transpose(x)); }, {"SearchSorted", "values"}));
  CHECK(refuses([&] { sparse_segment_sum(x, ids, int_vector({0, 0, 0})); }, {"SparseSegmentSum", "indices is 4"}));
  CHECK(refuses([&] { sparse_segment_sum(x, int_vector({0, 0, 0}), ids); }, {"segmentIds[1]", "ascend"}));
  CHECK(refuses([&] { ragged_gather({{int_vector({0, 1, 2})}, x}, ids); }, {"RaggedGather", "indices is 4"}));
  CHECK(refuses([&] { ragged_to_dense({{int_vector({0, 3})}, x}); }, {"RaggedTensorToTensor", "at most 2"}));
  CHECK(refuses([&] { ragged_range(ids, ids, ids); }, {"RaggedRange", "row 1"}));
  CHECK(refuses([&] { ragged_range(gpu().scalar(0), gpu().scalar(INT_MAX), gpu().scalar(1)); },
                {"RaggedRange", "limit"}, ErrorCode::resource_exhausted));
}

}  // namespace fragflow::test
