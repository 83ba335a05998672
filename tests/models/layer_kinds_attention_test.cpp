#include <algorithm>
#include <cmath>
#include <functional>

#include "tests/models/layer_kinds.h"

namespace fragflow::test::layer_kinds {
namespace {

using PairScore = std::function<double(int query, int key)>;
constexpr double kHiddenScore = -1e9;

/// The softmax over the keys: `[1, queries, keys]`.
Array shares_by(int queries, int keys, const PairScore& score) {
  Array shares{Shape{1, queries, keys}};
  for_each_index(shares.shape, [&](const Index& at) {
    double total = 0;
    for (int key = 0; key < keys; ++key) total += std::exp(score(at[1], key) - score(at[1], at[2]));
    shares[at] = 1 / total;
  });
  return shares;
}

Array mixed_by(const Array& shares, const Array& values) {
  return convolved(array_of({shares.shape[1], shares.shape[2]}, shares.values),
                   array_of({values.shape[1], values.shape[2]}, values.values));
}

/// Three queries and four values of two channels. `Masking` hides the second value.
struct AttentionOperands {
  AttentionOperands() { value[{0, 1, 0}] = value[{0, 1, 1}] = 0; }

  Row single_head(const Spec& layer, const WeightValues& weights, const PairScore& score) const {
    const Array shares = shares_by(3, 4, score);
    Row row{layer, {query, value}, {array_of({1, 3, 2}, mixed_by(shares, value).values)}, weights};
    if (layer.settings.contains("return_attention_scores")) row.outputs.push_back(shares);
    return row;
  }

  double over_channels(int q, int k, const std::function<double(double, double, int)>& term) const {
    return term(query[{0, q, 0}], value[{0, k, 0}], 0) + term(query[{0, q, 1}], value[{0, k, 1}], 1);
  }

  /// Four heads of queries, with three numbers for a key and `value_size` for a value.
  Row heads(const Spec& layer, int key_heads, int value_size, const std::function<bool(int, int)>& sees) const {
    WeightValues weights;
    const auto project = [&](const std::string& name, const Array& x, int count, int size) {
      const Array kernel = scattered({2, count, size}, static_cast<int>(weights.size()));
      const Array bias = scattered({count, size}, static_cast<int>(weights.size()) + 1);
      weights.insert({{name + "/kernel", kernel}, {name + "/bias", bias}});
      const Array flat =
          convolved(array_of({x.shape[1], 2}, x.values), array_of({2, count * size}, kernel.values), bias);
      return array_of({x.shape[1], count, size}, flat.values);
    };
    const Array q = project("query", query, 4, 3);
    const Array k = project("key", value, key_heads, 3);
    const Array v = project("value", value, key_heads, value_size);
    const bool is_gated = layer.settings.contains("use_gate");
    const Array gate = is_gated ? project("gate", query, 4, value_size) : Array{Shape{3, 4, value_size}, 1e3};
    Array joined{Shape{3, 4, value_size}};
    Array all_shares{Shape{1, 4, 3, 4}};
    for (int head = 0; head < 4; ++head) {
      const int group = head / (4 / key_heads);
      const Array shares = shares_by(3, 4, [&](int i, int j) {
        double dot = 0;
        for (int c = 0; c < 3; ++c) dot += q[{i, head, c}] * k[{j, group, c}];
        return sees(i, j) ? dot / std::sqrt(3) : kHiddenScore;
      });
      for_each_index(Shape{3, 4, value_size}, [&](const Index& at) {
        const Index to{at[0], head, at[2]};
        const double share = all_shares[{0, head, at[0], at[1]}] = shares[{0, at[0], at[1]}];
        joined[to] += share * v[{at[1], group, at[2]}] / (1 + std::exp(-gate[to]));
      });
    }
    const int width = layer.settings.contains("output_shape") ? 5 : 2;
    const Array kernel = scattered({4, value_size, width}, 20);
    const Array bias = scattered({width}, 21);
    weights.insert({{"attention_output/kernel", kernel}, {"attention_output/bias", bias}});
    const Array y =
        convolved(array_of({3, 4 * value_size}, joined.values), array_of({4 * value_size, width}, kernel.values), bias);
    Row row{layer, {query, value}, {array_of({1, 3, width}, y.values)}, weights};
    if (layer.settings.contains("return_attention_scores")) row.outputs.push_back(all_shares);
    return row;
  }

  Array query = scattered({1, 3, 2}, 30);
  Array value = scattered({1, 4, 2}, 31);
};

/// The same values as images of one column, or of one row.
Row with_unit_axis(Row row, int axis) {
  for (Arrays* arrays : {&row.inputs, &row.outputs}) {
    for (Array& x : *arrays) {
      Index dims = x.shape.dims();
      dims.insert(dims.begin() + axis, 1);
      x = array_of(dims, x.values);
    }
  }
  return row;
}

}  // namespace

Rows attention_rows() {
  const AttentionOperands of;
  const auto dot = [&](int q, int k) { return of.over_channels(q, k, [](double a, double b, int) { return a * b; }); };
  const auto tanh_sum = [&](double inner, double first, double second) {
    return [=](int q, int k) {
      return of.over_channels(
          q, k, [&](double a, double b, int c) { return std::tanh(inner * (a + b)) * (c == 0 ? first : second); });
    };
  };
  const auto scalar = [](double value) { return Array{Shape{}, value}; };
  const auto multi_head = [](LayerSettings settings) {
    settings.insert({{"num_heads", 4}, {"key_dim", 3}});
    return Spec{"MultiHeadAttention", settings};
  };
  const auto all = [](int, int) { return true; };
  const auto past = [](int q, int k) { return k <= q; };
  Rows rows{
      of.single_head({"Attention", {{"dropout", 0.5}}}, {}, dot).open({1}, {1}),
      of.single_head({"Attention", {{"use_scale", true}, {"return_attention_scores", true}}}, {{"scale", scalar(2)}},
                     [&](int q, int k) { return k == 1 ? kHiddenScore : 2 * dot(q, k); })
          .masked(true),
      of.single_head({"Attention", {{"use_causal_mask", true}}}, {},
                     [&](int q, int k) { return k <= q ? dot(q, k) : kHiddenScore; })
          .open({1}, {1}),
      of.single_head({"Attention", {{"use_scale", true}, {"score_mode", "concat"}}},
                     {{"scale", scalar(2)}, {"concat_score_weight", scalar(3)}}, tanh_sum(2, 3, 3)),
      of.single_head({"AdditiveAttention"}, {{"scale", array_of({2}, {2, -1})}}, tanh_sum(1, 2, -1)).open({1}, {1}),
      of.heads(multi_head({{"value_dim", 2}, {"output_shape", 5}, {"dropout", 0.5}}), 4, 2, all).open({1}, {1}),
      of.heads(multi_head({{"use_causal_mask", true}}), 4, 3, past).open({1}, {1}),
      of.heads(multi_head({{"return_attention_scores", true}}), 4, 3, [](int, int k) { return k != 1; }).masked(true),
      of.heads(multi_head({{"sliding_window", 2}, {"use_gate", true}}), 4, 3,
               [](int q, int k) { return std::abs(q - k) < 2; }),
      with_unit_axis(of.heads(multi_head({}), 4, 3, all), 2),
      with_unit_axis(of.heads(multi_head({{"attention_axes", 2}}), 4, 3, all), 1)};
  const Spec grouped{"GroupedQueryAttention", {{"head_dim", 3}, {"num_query_heads", 4}, {"num_key_value_heads", 2}}};
  rows.push_back(of.heads(grouped, 2, 3, all).open({1}, {1}));
  return rows;
}

TEST_CASE("attention equals its sums on the host", "[model][layer-kinds]") { check_rows(attention_rows()); }

}  // namespace fragflow::test::layer_kinds
