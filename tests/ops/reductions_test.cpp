#include <algorithm>
#include <numeric>

#include "fragflow/einsum.h"
#include "fragflow/normalization.h"
#include "fragflow/shaping.h"
#include "runtime/core/apply.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"
#include "tests/ops/math_support.h"
#include "tests/support/twins.h"
#include "tools/selftest/groups.h"

namespace fragflow::test {
namespace {

using Values = std::vector<double>;

using twin::Line;
using twin::Number;

Array map_groups(const Tensor& x, const std::vector<int>& axes, const std::function<void(Line&)>& change) {
  return host_half(twin::map_groups(twin_of(x), axes, change));
}

/// The reference for a reduction, with the axes kept or dropped.
Array reduce_groups(const Tensor& x, const std::vector<int>& axes, Number (*reduce)(const Line&), bool keep = false) {
  Array result = host_half(twin::reduce_groups(twin_of(x), axes, reduce));
  std::vector<int> dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (keep || std::count(axes.begin(), axes.end(), axis) == 0) dims.push_back(result.shape[axis]);
  }
  result.shape = dims;
  return result;
}

Number product_of(const Line& v) { return std::accumulate(v.begin(), v.end(), Number{1}, std::multiplies{}); }
Number min_of(const Line& v) { return *std::min_element(v.begin(), v.end()); }
Number argmax_of(const Line& v) { return static_cast<double>(std::max_element(v.begin(), v.end()) - v.begin()); }
Number argmin_of(const Line& v) { return static_cast<double>(std::min_element(v.begin(), v.end()) - v.begin()); }

/// Einsum by its definition, for explicit equations of letters.
Array einsum_reference(const std::vector<std::string>& inputs, const std::string& output, const Tensors& tensors) {
  std::string letters;
  std::vector<int> lengths;
  std::vector<Array> operands{tensors.begin(), tensors.end()};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    letters += inputs[i];
    lengths.insert(lengths.end(), tensors[i].shape().begin(), tensors[i].shape().end());
  }
  for (std::size_t i = 0; i < letters.size(); ++i) lengths[i] = letters.find(letters[i]) == i ? lengths[i] : 1;
  const auto pick = [&](const std::string& labels, const std::vector<int>& from) {
    std::vector<int> picked;
    for (const char label : labels) picked.push_back(from[letters.find(label)]);
    return picked;
  };
  Array result{pick(output, lengths)};
  for_each_index(lengths, [&](const std::vector<int>& at) {
    double product = 1;
    for (std::size_t i = 0; i < inputs.size(); ++i) product *= operands[i][pick(inputs[i], at)];
    result[pick(output, at)] += product;
  });
  return result;
}

}  // namespace

TEST_CASE("reductions match their references over every set of axes", "[math][reduce]") {
  const Shape shape = GENERATE(Shape{3, 2, 4, 5}, Shape{2, 1, 7, 1}, Shape{});
  const Tensor x = random_floats(shape, 1, 0.5F, 1.5F);
  for (int mask = 0; mask < 1 << shape.rank(); ++mask) {
    std::vector<int> axes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if ((mask >> axis) % 2 == 1) axes.push_back(axis);
    }
    CAPTURE(shape, axes);
    CHECK(matches(sum(x, axes), reduce_groups(x, axes, twin::sum_of)));
    CHECK(matches(mean(x, axes, true), reduce_groups(x, axes, twin::mean_of, true)));
    CHECK(matches(prod(x, axes), reduce_groups(x, axes, product_of)));
    CHECK(matches(max(x, axes), reduce_groups(x, axes, twin::max_of)));
    CHECK(matches(min(x, axes), reduce_groups(x, axes, min_of)));
  }
}

TEST_CASE("moments and logsumexp stay precise far from zero", "[math][reduce]") {
  const Tensor x = random_floats({5, 9}, 2, 999, 1001);
  const MomentsResult columns = moments(x, 0);
  CHECK(matches(columns.mean, reduce_groups(x, {0}, twin::mean_of)));
  CHECK(matches(columns.variance, reduce_groups(x, {0}, twin::variance_of)));
  CHECK(matches(logsumexp(x, -1), reduce_groups(x, {1}, twin::logsumexp_of), {.rtol = 1e-6}));
  CHECK(matches(logsumexp(gpu().tensor({2, 2}, {-kInfinity, -kInfinity, 0.F, kInfinity}), 1), {2},
                {-kInfinity, kInfinity}));
}

TEST_CASE("long reductions are complete, and exact in int32", "[math][reduce]") {
  const Tensor pixels = random_ints({3, 400'001}, 3, 0, 255);
  const Values values = Array{pixels}.values;
  Values totals(3);
  for (std::size_t i = 0; i < values.size(); ++i) totals[i / 400'001] += values[i];
  CHECK(matches(sum(pixels, 1), {3}, totals));
  CHECK(matches(sum(gpu().ones({300'001, 2}), 0), {2}, {300'001, 300'001}, {0, 0}));
  CHECK(matches(mean(gpu().full({2'000'003}, 0.1F)), {}, {0.1F}, {.rtol = 1e-5, .atol = 0}));
  const Tensor layered = random_floats({70, 33, 9}, 4, -1, 1, small_gpu());
  CHECK(matches(sum(layered, {0, 2}), reduce_groups(layered, {0, 2}, twin::sum_of), {.atol = 1e-4}));
}

TEST_CASE("reductions of bools, of nothing, and of NaN", "[math][reduce]") {
  const Tensor flags = gpu().tensor({3, 2}, {true, true, true, false, false, false});
  CHECK(matches(all(flags, 1), {3}, {1, 0, 0}));
  CHECK(matches(any(flags, 1), {3}, {1, 1, 0}));
  CHECK(matches(sum(flags), {}, {3}));
  CHECK(matches(mean(flags, 1), {3}, {1, 0.5, 0}));

  const Tensor nothing = gpu().zeros({2, 0});
  CHECK(matches(sum(nothing, 1), {2}, {0, 0}));
  CHECK(matches(prod(nothing), {}, {1}));
  CHECK(matches(mean(nothing), {}, {kNaN}));
  CHECK(matches(max(nothing), {}, {-kInfinity}));
  CHECK(matches(all(nothing > 0), {}, {1}));
  CHECK(sum(nothing, 0).shape() == Shape{0});

  // A NaN in each position of a row, and none in the last row.
  std::vector<float> values(10 * 9, 1);
  for (int i = 0; i < 9; ++i) values[i * 9 + i] = kNaN;
  Array expected{{10}, kNaN};
  expected.values[9] = 1;
  CHECK(matches(max(gpu().tensor({10, 9}, values), 1), expected));
  CHECK(matches(min(gpu().tensor({10, 9}, values), 1), expected));
  CHECK(matches(max(gpu().tensor({10, 9}, values), 0), Array{{9}, kNaN}));
}

TEST_CASE("argmax and argmin give the first extreme, wherever it lies", "[math][reduce]") {
  const Tensor ties = cast(random_ints({6, 1, 700, 5}, 5, -9, 9), DType::float32);
  for (const int axis : {0, 1, 2, 3}) {
    CAPTURE(axis);
    CHECK(matches(argmax(ties, axis), reduce_groups(ties, {axis}, argmax_of)));
  }
  CHECK(matches(argmin(ties, -1), reduce_groups(ties, {3}, argmin_of)));
  const Tensor positions = gpu().arange(0, 30);
  CHECK(matches(argmax(cast(reshape(positions, {30, 1}) == positions, DType::float32), 1), Array{positions}));
  CHECK(matches(argmax(gpu().arange(0, 100'001), 0), {}, {100'000}));
  CHECK(matches(argmax(vector_of({kNaN, -5.F, kNaN}), 0), {}, {1}));
  CHECK(matches(argmin(vector_of({kLeastInt + 1, kLeastInt, 0}), 0), {}, {1}));
}

TEST_CASE("partial results are combined through an epilogue", "[math][reduce]") {
  const Tensor parts = random_floats({1100, 2, 6}, 6);
  const Formula epilogue{.operands = {{"bias", gpu().arange(0, 6)}}, .code = "result = value + bias;"};
  Array expected = reduce_groups(parts, {0}, twin::sum_of, true);
  for_each_index(expected.shape, [&](const std::vector<int>& at) { expected[at] += at[2]; });
  CHECK(matches(reduce_parts(parts, Reduction::sum, &epilogue, {1, 2, 6}), expected, {.atol = 1e-4}));
}

TEST_CASE("scans match running totals in every direction", "[math][scan]") {
  const ScanOptions options{GENERATE(false, true), GENERATE(false, true)};
  const Tensor x = random_floats({3, 70, 9}, 7, 0.8F, 1.2F);
  const auto reference = [&](int axis, Number total, auto combine) {
    return map_groups(x, {axis}, [&](Line& values) {
      if (options.reverse) std::reverse(values.begin(), values.end());
      if (options.exclusive) std::exclusive_scan(values.begin(), values.end(), values.begin(), total, combine);
      if (!options.exclusive) std::inclusive_scan(values.begin(), values.end(), values.begin(), combine);
      if (options.reverse) std::reverse(values.begin(), values.end());
    });
  };
  for (const int axis : {0, 1, 2}) {
    CAPTURE(options.exclusive, options.reverse, axis);
    CHECK(matches(cumsum(x, axis, options), reference(axis, 0, std::plus{})));
    CHECK(matches(cumprod(x, axis, options), reference(axis, 1, std::multiplies{})));
  }
  const Tensor with_zeros = gpu().tensor({3, 4}, {1.5F, 0.F, 2.F, -1.F, 0.F, 0.5F, 0.F, 2.F, 1.F, 2.F, 0.5F, -1.F});
  CHECK(check_gradients([&](const Tensors& v) { return cumsum(v[0], 1, options); }, {with_zeros}));
  CHECK(check_gradients([&](const Tensors& v) { return cumprod(v[0], 1, options); }, {with_zeros}));
}

TEST_CASE("a scan of a million values is exact", "[math][scan]") {
  const Tensor counts = cumsum(gpu().full({1'000'003}, 1001, DType::int32), 0, {.exclusive = true});
  CHECK(all_close(counts, gpu().arange(0, 1001 * 1'000'003, 1001, DType::int32)));
  CHECK(cumsum(gpu().zeros({0, 3}), 0).shape() == Shape{0, 3});
}

TEST_CASE("reductions have first and second derivatives", "[math][reduce][grad]") {
  const Tensor x = gpu().tensor({2, 2, 3}, {0.9F, 1.3F, -0.7F, 1.1F, 0.6F, 1.5F, -1.2F, 0.8F, 1.F, 0.5F, -0.9F, 1.2F});
  using Reduce = Tensor (*)(const Tensor&, const Axes&, bool);
  const std::vector<Reduce> ops{sum, mean, prod, max, min, logsumexp};
  for (std::size_t i = 0; i < ops.size(); ++i) {
    CAPTURE(i);
    CHECK(check_two_orders([&](const Tensors& v) { return ops[i](v[0], {0, -1}, false); }, {x}));
  }
  CHECK(check_two_orders([](const Tensors& v) { return moments(v[0], 2).variance; }, {x}));
  CHECK(check_two_orders([](const Tensors& v) { return softmax(v[0]); }, {x}));
  CHECK(check_two_orders([](const Tensors& v) { return log_softmax(v[0]); }, {x}));
  CHECK(matches(grad([](const Tensors& v) { return max(v[0]); }, {vector_of({2.F, 1.F, 2.F})})[0], {3}, {0.5, 0, 0.5}));
  CHECK(matches(grad([](const Tensors& v) { return prod(v[0]); }, {vector_of({2.F, 0.F, 3.F})})[0], {3}, {0, 6, 0}));
}

TEST_CASE("softmax is precise on any axis, and for huge or masked logits", "[math][softmax]") {
  const Tensor x = random_floats({3, 5, 601}, 8, 990, 1010);
  for (const int axis : {1, 2}) {
    Array expected = map_groups(x, {axis}, [](Line& values) {
      const Number total = twin::logsumexp_of(values);
      for (Number& value : values) value = value - total;
    });
    CHECK(matches(log_softmax(x, axis), expected));
    for (double& value : expected.values) value = std::exp(value);
    CHECK(matches(softmax(x, axis), expected, {.rtol = 1e-5, .atol = 0}));
  }
  CHECK(matches(softmax(gpu().tensor({2, 2}, {-1e9F, -1e9F, -kInfinity, 3.F})), {2, 2}, {0.5, 0.5, 0, 1}));
  CHECK(matches(softmax(gpu().full({2, 1}, 7)), {2, 1}, {1, 1}));
  CHECK(softmax(gpu().zeros({0, 4})).shape() == Shape{0, 4});
}

TEST_CASE("batch norm in training uses the batch's moments, precisely", "[math][batch_norm]") {
  const auto [shape, axis] =
      GENERATE(table<Shape, int>({{{5, 41, 31, 6}, 3}, {{7, 1}, 1}, {{1, 5}, 1}, {{4, 3, 5}, 1}}));
  const Backend& backend = shape.rank() == 2 ? small_gpu() : gpu();
  CAPTURE(shape);
  std::vector<float> values = random_floats(shape, 9, 299, 301).to_vector();
  values[0] = 250;
  const Tensor x = backend.tensor(shape, values);
  std::vector<int> others(shape.rank());
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + axis);
  const Tensor scale = backend.linspace(1, 2, shape[axis]);
  const BatchNormResult result = batch_norm_training(x, scale, -scale, {.axis = axis});

  Array expected = map_groups(x, others, twin::standardize);
  const Array scales{scale};
  for_each_index(shape,
                 [&, axis = axis](const auto& at) { expected[at] = (expected[at] - 1) * scales.values[at[axis]]; });
  CHECK(matches(result.mean, reduce_groups(x, others, twin::mean_of), {.rtol = 1e-6}));
  CHECK(matches(result.variance, reduce_groups(x, others, twin::variance_of)));
  CHECK(matches(result.y, expected, {.atol = 5e-4}));
  CHECK(all_close(batch_norm(x, result.mean, result.variance, scale, -scale, {.axis = axis}), result.y));
}

TEST_CASE("normalisations have first and second derivatives", "[math][batch_norm][grad]") {
  const Tensor x = random_floats({2, 3, 5}, 10, -2, 2);
  const Tensor scale = random_floats({5}, 11, 0.5F, 1.5F);
  const Tensor offset = random_floats({5}, 12);
  // The sum of squares of a normalised batch is constant, so these end in a function that bends it.
  CHECK(check_two_orders([](const Tensors& v) { return sigmoid(batch_norm_training(v[0], v[1], v[2]).y); },
                         {x, scale, offset}));
  CHECK(check_gradients([](const Tensors& v) { return batch_norm_training(v[0]).y; }, {x}));
  CHECK(check_gradients([](const Tensors& v) { return batch_norm_training(v[0], {}, {}, {.axis = 1}).y; }, {x}));
  CHECK(check_gradients([](const Tensors& v) { return layer_norm(v[0], v[1], v[2]); }, {x, scale, offset}));
  CHECK(check_gradients([](const Tensors& v) { return batch_norm(v[0], v[1], v[2], v[3], v[4]); },
                        {x, offset, scale, scale + 1, offset + 1}));
  CHECK(
      check_two_orders([](const Tensors& v) { return local_response_normalization(v[0], {.depth_radius = 1}); }, {x}));
  CHECK(matches(layer_norm(x), map_groups(x, {2}, twin::standardize)));
}

TEST_CASE("statistics keep 32 bits under half precision", "[math][batch_norm]") {
  BackendOptions half = options();
  half.precision = Precision::half;
  const Backend backend{half};
  const Tensor x = random_floats({600, 4}, 17, -1000, 3000, backend);  // Sums and squares pass 65504.
  const Tolerance half_rounding{.rtol = 2e-3, .atol = 1e-3};
  CHECK(matches(mean(x, 0), reduce_groups(x, {0}, twin::mean_of), half_rounding));
  CHECK(matches(batch_norm_training(x).y, map_groups(x, {0}, twin::standardize), half_rounding));
  CHECK(matches(layer_norm(x), map_groups(x, {1}, twin::standardize), half_rounding));
}

TEST_CASE("a new batch size compiles no shader for batch norm, softmax or mean", "[math][batch_norm]") {
  // llvmpipe's row has shaders of its own for tiny tensors.
  const auto [row, first, second] = GENERATE(table<std::string, int, int>({{"intel", 2, 301}, {"llvmpipe", 301, 67}}));
  const Backend backend = tuned_gpu(row);
  const auto train = [&](int batch) {
    const auto loss = [](const Tensors& v) { return mean(square(softmax(batch_norm_training(v[0], v[1], v[1]).y))); };
    grad(loss, {random_floats({batch, 4, 4, 6}, 18, -1, 1, backend), random_floats({6}, 19, -1, 1, backend)});
    return backend.statistics().programs_compiled;
  };
  const std::int64_t compiled = train(first);
  CHECK(train(second) == compiled);
}

TEST_CASE("local response normalisation and its gradient kernel", "[math][lrn]") {
  const LocalResponseOptions options{.depth_radius = GENERATE(0, 2, kMostInt), .bias = 2, .alpha = 0.1F, .beta = 0.75F};
  const Tensor x = random_floats({1, 1, 2, 150}, 13, -2, 2);
  const Array expected = map_groups(x, {3}, [&](Line& values) {
    const Line own = values;
    for (int i = 0; i < 150; ++i) {
      double squares = 0;
      for (int j = 0; j < 150; ++j) squares += std::abs(i - j) <= options.depth_radius ? std::pow(own[j].value, 2) : 0;
      values[i] = own[i] / std::pow(options.bias + options.alpha * squares, options.beta);
    }
  });
  const auto normalize = [&](const Tensors& v) { return Tensors{local_response_normalization(v[0], options)}; };
  const Tensor y = normalize({x})[0];
  const Tensor dy = random_floats(x.shape(), 14);
  CHECK(matches(y, expected));
  CHECK(all_close(apply_op(builtin_registry().op("LRNGrad"), {x, y, dy}, options), vjp(normalize, {x}, {dy})[0]));
}

TEST_CASE("einsum matches its definition", "[math][einsum]") {
  const auto [inputs, output] = GENERATE(table<std::vector<std::string>, std::string>({{{"ab", "bc"}, "ca"},
                                                                                       {{"dba", "dcb"}, "dac"},
                                                                                       {{"aed", "dca"}, "ce"},
                                                                                       {{"ab", "bc", "cd"}, "ad"},
                                                                                       {{"a", "b", ""}, "ba"},
                                                                                       {{"abc"}, "b"},
                                                                                       {{"aba", "bb"}, "a"}}));
  const std::map<char, int> lengths{{'a', 2}, {'b', 3}, {'c', 5}, {'d', 4}, {'e', 1}};
  Tensors tensors;
  std::string equation;
  for (const std::string& input : inputs) {
    std::vector<int> dims;
    for (const char label : input) dims.push_back(lengths.at(label));
    equation += (tensors.empty() ? "" : ", ") + input;
    tensors.push_back(random_floats(dims, tensors.size()));
  }
  equation += " -> " + output;
  CAPTURE(equation);
  CHECK(matches(einsum(equation, tensors), einsum_reference(inputs, output, tensors)));
  if (inputs[0] == "aba" || inputs[0] == "dba") {
    CHECK(check_gradients([&](const Tensors& v) { return einsum(equation, v); }, tensors));
  }
}

TEST_CASE("einsum takes ellipses, implicit outputs and int32", "[math][einsum]") {
  const Tensor a = random_ints({2, 3, 4}, 15, -9999, 9999);
  const Tensor b = random_ints({4, 5}, 16, -9999, 9999);
  CHECK(matches(einsum("...ij,...jk", {a, b}), einsum_reference({"bij", "jk"}, "bik", {a, b})));
  CHECK(matches(einsum("ba", {b}), einsum_reference({"ba"}, "ab", {b})));
  CHECK(refuses([&] { einsum("ij,jk->ik", {b}); }, {"Einsum", "1 operands", "2"}));
  CHECK(refuses([&] { einsum("ij,jk->ik", {b, b}); }, {"Einsum", "length 4", "5"}));
  CHECK(refuses([&] { einsum("ijk->i", {b}); }, {"Einsum", "operand 0"}));
  CHECK(refuses([&] { einsum("ij->ik", {b}); }, {"Einsum", "'ik'"}));
  CHECK(refuses([&] { einsum("i$->i", {b}); }, {"Einsum", "'i$'"}));
}

TEST_CASE("reductions and normalisations refuse bad arguments by name", "[math][errors]") {
  const Tensor x = gpu().zeros({2, 3});
  const Tensor pair = gpu().zeros({2});
  CHECK(refuses([&] { sum(x, {0, 2}); }, {"Sum", "axis is 2", "-2 to 1"}));
  CHECK(refuses([&] { max(x, {1, -1}); }, {"Max", "[1,-1]", "once"}));
  CHECK(refuses([&] { all(x); }, {"All", "float32", "bool"}));
  CHECK(refuses([&] { argmax(gpu().zeros({2, 0}), 1); }, {"ArgMax", "[2,0]"}));
  CHECK(refuses([&] { cumsum(x, -3); }, {"Cumsum", "axis is -3"}));
  CHECK(refuses([&] { softmax(x, 2); }, {"Softmax", "axis is 2"}));
  CHECK(refuses([&] { batch_norm(x, pair, pair); }, {"FusedBatchNorm", "mean", "[2]", "[2,3]"}));
  CHECK(refuses([&] { batch_norm_training(x, pair); }, {"batch_norm_training", "scale", "[2]", "[3]"}));
  CHECK(refuses([&] { local_response_normalization(x, {.depth_radius = -1}); }, {"LRN", "depthRadius"}));
}

}  // namespace fragflow::test
