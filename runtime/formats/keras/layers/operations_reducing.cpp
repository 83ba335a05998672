#include <algorithm>
#include <cmath>
#include <numeric>

#include "fragflow/einsum.h"
#include "fragflow/matmul.h"
#include "fragflow/normalization.h"
#include "runtime/formats/keras/layers/operations.h"
#include "runtime/nn/attention.h"
#include "runtime/nn/normalization.h"

// Reductions, norms and products.

namespace fragflow {
namespace {

using ReducingOperation = Tensor (*)(const Tensor&, const Axes&, bool);

constexpr double kKerasEpsilon = 1e-7;

Tensor variance_of(const Tensor& x, const Axes& axes, bool keep_dims) {
  return moments(cast(x, DType::float32), axes, keep_dims).variance;
}

/// TensorFlow's mean of integers is one too, rounded towards 0.
Flows lower_mean_operation(const OperationCall& c) {
  const Tensor y = mean(c.floats(0), c.axes(1), c.flag(2));
  if (!c.is_tensorflow || c.tensor(0).dtype() != DType::int32) return y;
  const Tensor total = sum(c.tensor(0), c.axes(1), c.flag(2));
  return sign(total) * floor_divide(abs(total), sum(ones_like(c.tensor(0)), c.axes(1), c.flag(2)));
}

Flows lower_product_operation(const OperationCall& c) {
  const Flow x = c.flow(c.argument(0));
  const DType dtype = c.dtype(3, promoted(x, DType::int32)[0].dtype());
  const Tensor y = prod(cast(x.values, dtype), c.axes(1), c.flag(2));
  if (x.elements.empty() || y.rank() > 0) return y;
  return cast(std::accumulate(x.elements.begin() + 1, x.elements.end(), x.elements[0], multiply), dtype);
}

/// With None for an axis, Keras takes all values in order, and TensorFlow the first axis.
Flows lower_arg_operation(Tensor (*op)(const Tensor&, int), const OperationCall& c) {
  const Tensor x = promoted(c.tensor(0), DType::int32)[0];
  c.dtype(3, DType::int32);
  const bool takes_all = !c.has(1) && !c.is_tensorflow;
  const Tensor y = op(takes_all ? flattened(x) : x, c.integer(1, 0));
  if (!c.flag(2)) return y;
  return takes_all ? reshape(y, std::vector(x.rank(), 1)) : expand_dims(y, c.integer(1, 0));
}

Flows lower_scan_operation(Tensor (*op)(const Tensor&, int, const ScanOptions&), const OperationCall& c) {
  Tensor x = promoted(c.tensor(0), DType::int32)[0];
  if (!c.has(1) && !c.is_tensorflow) x = flattened(x);
  return op(cast(x, c.dtype(2, x.dtype())), c.integer(1, 0), {.exclusive = c.flag(3), .reverse = c.flag(4)});
}

Flows lower_weighted_average(const OperationCall& c) {
  const Tensor x = c.floats(0);
  if (!c.has(1)) return mean(x, c.axes(2));
  Tensor weights = c.floats(1);
  if (weights.rank() != x.rank()) {
    const int axis = normalize_axis("axis", c.integer(2), x.rank());
    while (weights.rank() < x.rank() - axis) weights = expand_dims(weights, -1);
  }
  return sum(x * weights, c.axes(2)) / sum(ones_like(x) * weights, c.axes(2));
}

Tensor vector_norm(const Tensor& x, double order, const Axes& axes, bool keep_dims) {
  if (order == 2) return sqrt(sum(square(x), axes, keep_dims));
  if (order == 1) return sum(abs(x), axes, keep_dims);
  if (order == 0) return sum(cast(x != 0, DType::float32), axes, keep_dims);
  if (std::isinf(order)) return (order > 0 ? max : min)(abs(x), axes, keep_dims);
  return pow(sum(pow(abs(x), order), axes, keep_dims), 1 / order);
}

Flows lower_norm_operation(const OperationCall& c) {
  const Tensor x = c.floats(0);
  const bool is_euclidean = !c.has(1) || c.argument(1).text == "euclidean" || c.argument(1).text == "fro";
  const bool is_of_matrices = c.has(2) ? c.integers(2).size() > 1 : !c.is_tensorflow && x.rank() > 1;
  if (is_of_matrices && !is_euclidean) c.refuse(1, "the Frobenius norm for matrices");
  return vector_norm(x, is_euclidean ? 2 : c.number(1), c.axes(2), c.flag(3));
}

Flows lower_normalize_operation(const OperationCall& c) {
  const Tensor x = c.floats(0);
  const double epsilon = c.number(3, kKerasEpsilon);
  if (c.number(2, 2) != 2) return x / maximum(vector_norm(x, c.number(2), c.axes(1), true), epsilon);
  return unit_normalized(x, c.axes(1), epsilon * epsilon);
}

/// A weight that has some axes of `x`, in a shape that broadcasts to it. It is undefined for None.
Tensor spread_argument(const OperationCall& c, int place, const Tensor& x, const std::vector<int>& axes) {
  if (!c.has(place)) return {};
  Tensor weight = c.floats(place);
  if (weight.rank() != std::ssize(axes)) return weight;
  std::vector<bool> is_listed(x.rank());
  for (const int axis : axes) is_listed[normalize_axis("axis", axis, x.rank())] = true;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!is_listed[axis]) weight = expand_dims(weight, axis);
  }
  return weight;
}

void add_normalizing_operations(OperationTable& table) {
  using C = const OperationCall&;
  table.add("Norm norm", "x ord axis keepdims", lower_norm_operation);
  table.add("Normalize", "x axis order epsilon", lower_normalize_operation);
  table.add("l2_normalize", "x axis|dim epsilon",
            [](C c) { return unit_normalized(c.floats(0), c.axes(1), c.number(2, 1e-12)); });
  table.add("RMSNorm", "x scale axis epsilon", [](C c) {
    return rms_norm(c.floats(0), c.has(1) ? c.floats(1) : Tensor{},
                    {static_cast<float>(c.number(3, kKerasEpsilon)), c.axes(2)});
  });
  table.add("LayerNorm", "x gamma beta axis epsilon", [](C c) {
    const Tensor x = c.floats(0);
    const std::vector<int> axes = c.integers(3);
    return layer_norm(x, spread_argument(c, 1, x, axes), spread_argument(c, 2, x, axes),
                      {static_cast<float>(c.number(4, kKerasEpsilon)), axes});
  });
  table.add("BatchNorm", "x mean variance offset scale axis epsilon", [](C c) {
    const Tensor x = c.floats(0);
    const auto spread = [&](int place) { return spread_argument(c, place, x, c.integers(5)); };
    Tensor y = (x - spread(1)) * rsqrt(spread(2) + c.number(6, 1e-3));
    if (c.has(4)) y = y * spread(4);
    return c.has(3) ? y + spread(3) : y;
  });
}

/// NumPy's, in which a vector is a row on the left and a column on the right.
Flows lower_matmul_operation(const OperationCall& c) {
  const Tensors in = promoted({{c.tensor(0)}, {c.tensor(1)}}, DType::int32);
  for (const int hint : {6, 7}) c.flag(hint);
  Tensor y =
      matmul(in[0].rank() == 1 ? expand_dims(in[0], 0) : in[0], in[1].rank() == 1 ? expand_dims(in[1], 1) : in[1],
             {.transpose_a = c.flag(2) || c.flag(4), .transpose_b = c.flag(3) || c.flag(5)});
  if (in[0].rank() == 1) y = squeeze(y, {y.rank() - 2});
  return in[1].rank() == 1 ? squeeze(y, {y.rank() - 1}) : y;
}

/// Sums the products of the first two arguments over pairs of their axes.
Tensor contract_arguments(const OperationCall& c, const std::vector<int>& first, const std::vector<int>& second) {
  const Tensors in = promoted({{c.tensor(0)}, {c.tensor(1)}}, DType::int32);
  std::string left = std::string{"abcdefgh"}.substr(0, in[0].rank());
  std::string right = std::string{"ijklmnop"}.substr(0, in[1].rank());
  std::string result = left + right;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const char kept = left[normalize_axis("axes", first[i], in[0].rank())];
    char& replaced = right[normalize_axis("axes", second[i], in[1].rank())];
    std::erase(result, kept);
    std::erase(result, replaced);
    replaced = kept;
  }
  return einsum(left + ',' + right + "->" + result, in);
}

Flows lower_tensordot(const OperationCall& c) {
  const std::vector<int> given = c.integers(2);
  if (given.size() % 2 == 0) {
    const auto middle = given.begin() + std::ssize(given) / 2;
    return contract_arguments(c, {given.begin(), middle}, {middle, given.end()});
  }
  const int count = c.integer(2);
  if (count < 0 || count > kMaxRank) c.refuse(2, "a number of axes");
  std::vector<int> last(count);
  std::vector<int> first(count);
  std::iota(last.begin(), last.end(), -count);
  std::iota(first.begin(), first.end(), 0);
  return contract_arguments(c, last, first);
}

/// Of `[batch, steps, heads, depth]`. Unlike in `scaled_dot_product_attention`, a causal mask lines the first query up
/// with the first key.
Flows lower_attention_operation(const OperationCall& c) {
  const auto heads_first = [&](int place) { return transpose(c.floats(place), {0, 2, 1, 3}); };
  const Tensor query = heads_first(0);
  const Tensor key = heads_first(1);
  ScoreRules rules{.scale = c.number(5, 1 / std::sqrt(known_length(query.shape(), -1)))};
  if (c.has(3)) rules.bias = c.floats(3);
  if (c.has(4)) rules.visible = cast(c.tensor(4), DType::boolean);
  if (c.flag(6)) rules.visible = also_visible(rules.visible, key_lags(query, {query, 2}, {key, 2}) >= 0);
  return transpose(dot_product_attention(query, key, heads_first(2), rules), {0, 2, 1, 3});
}

void add_product_operations(OperationTable& table) {
  using C = const OperationCall&;
  table.add("Matmul matmul", "x1|a x2|b transpose_a transpose_b adjoint_a adjoint_b a_is_sparse b_is_sparse",
            lower_matmul_operation);
  table.add("DotProductAttention", "query key value bias mask scale is_causal", lower_attention_operation);
  table.add("Tensordot tensordot", "x1|a x2|b axes", lower_tensordot);
  table.add("Dot", "x1 x2", [](C c) {
    if (c.tensor(0).rank() == 0 || c.tensor(1).rank() == 0) return contract_arguments(c, {}, {});
    return contract_arguments(c, {-1}, {c.tensor(1).rank() == 1 ? 0 : -2});
  });
  table.add("Inner", "x1 x2", [](C c) { return contract_arguments(c, {-1}, {-1}); });
  table.add("Outer", "x1 x2", [](C c) {
    const Tensors in = promoted({{c.tensor(0)}, {c.tensor(1)}}, DType::int32);
    return expand_dims(flattened(in[0]), 1) * flattened(in[1]);
  });
  // The operands come by position, and the subscripts only by keyword.
  table.add("Einsum", "- - - - - - - - subscripts",
            [](C c) { return einsum(c.text(8), promoted(c.positional(), DType::int32)); });
}

}  // namespace

void add_reducing_operations(OperationTable& table) {
  using C = const OperationCall&;
  using X = const Tensor&;
  using A = const Axes&;
  const std::pair<std::string_view, ReducingOperation> reductions[] = {
      {"Sum reduce_sum", sum},
      {"All reduce_all", [](X x, A axes, bool keep) { return all(cast(x, DType::boolean), axes, keep); }},
      {"Any reduce_any", [](X x, A axes, bool keep) { return any(cast(x, DType::boolean), axes, keep); }},
      {"CountNonzero", [](X x, A axes, bool keep) { return sum(cast(x, DType::boolean), axes, keep); }},
      {"Logsumexp reduce_logsumexp",
       [](X x, A axes, bool keep) { return logsumexp(cast(x, DType::float32), axes, keep); }},
      {"Var reduce_variance", variance_of},
      {"Std reduce_std", [](X x, A axes, bool keep) { return sqrt(variance_of(x, axes, keep)); }},
      {"reduce_euclidean_norm", [](X x, A axes, bool keep) { return vector_norm(x, 2, axes, keep); }},
  };
  for (const auto& [names, op] : reductions) {
    table.add(names, "x axis keepdims", [op = op](C c) { return op(c.tensor(0), c.axes(1), c.flag(2)); });
  }
  const auto extreme = [](bool is_max, C c) {
    const Tensor y = (is_max ? max : min)(promoted(c.tensor(0), DType::int32)[0], c.axes(1), c.flag(2));
    return cast(c.has(3) ? (is_max ? maximum : minimum)(y, c.number(3)) : y, c.tensor(0).dtype());
  };
  table.add("Max Amax reduce_max", "x axis keepdims initial", std::bind_front(extreme, true));
  table.add("Min Amin reduce_min", "x axis keepdims initial", std::bind_front(extreme, false));
  table.add("Mean reduce_mean", "x axis keepdims", lower_mean_operation);
  table.add("Prod reduce_prod", "x axis keepdims dtype", lower_product_operation);
  table.add("Average", "x weights axis", lower_weighted_average);
  table.add("Moments", "x axes keepdims synchronized", [](C c) {
    c.flag(3);
    const MomentsResult both = moments(c.floats(0), c.axes(1), c.flag(2));
    return Flows{{both.mean}, {both.variance}};
  });
  table.add("Argmax argmax", "x axis keepdims output_type", std::bind_front(lower_arg_operation, argmax));
  table.add("Argmin argmin", "x axis keepdims output_type", std::bind_front(lower_arg_operation, argmin));
  table.add("Cumsum cumsum", "x axis dtype exclusive reverse", std::bind_front(lower_scan_operation, cumsum));
  table.add("Cumprod cumprod", "x axis dtype exclusive reverse", std::bind_front(lower_scan_operation, cumprod));
  add_normalizing_operations(table);
  add_product_operations(table);
}

}  // namespace fragflow
