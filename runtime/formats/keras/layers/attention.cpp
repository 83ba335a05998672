#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "fragflow/einsum.h"
#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/core/expect.h"
#include "runtime/formats/keras/layers/sequences.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/nn/attention.h"

// Attention. Scores and masks end in the axes of the queries, and then those of the keys.

namespace fragflow {
namespace {

/// A flag of the call. A layer that is built in C++ has it as a setting.
bool attention_flag(const LayerContext& l, std::string_view key, int position) {
  const bool is_set = l.settings.is_on(key);
  return l.call.flag(key, position) || is_set;
}

/// Which keys each query sees.
struct Visibility {
  void keep_only(const Tensor& more) {
    if (more.defined()) mask = also_visible(mask, cast(more, DType::boolean));
  }
  /// By a mask of steps, which lacks the axis `across`.
  void keep_steps(const Tensor& steps, int across) {
    if (steps.defined()) keep_only(expand_dims(steps, across));
  }

  /// Undefined if they see all.
  Tensor mask{};
};

struct AttentionShares {
  Tensor whole;
  /// After dropout.
  Tensor used;
};

/// What share of each value each query takes. The keys lie along the last `key_axes` of the scores.
AttentionShares attend(const LayerContext& l, const Tensor& scores, int key_axes, Tensor visible, Hiding hiding) {
  while (visible.defined() && visible.rank() < scores.rank()) visible = expand_dims(visible, -2 * key_axes - 1);
  std::vector<int> axes(key_axes);
  std::iota(axes.begin(), axes.end(), scores.rank() - key_axes);
  const Tensor shares = masked_softmax(scores, axes, visible, hiding);
  return {shares, l.drop(shares, l.settings.rate("dropout", 0))};
}

Tensor additive_scores(const Tensor& query, const Tensor& key) { return expand_dims(query, -2) + expand_dims(key, -3); }

Tensor luong_scores(const LayerContext& l, const Tensor& query, const Tensor& key) {
  const Tensor scale = l.settings.flag("use_scale", false) ? l.weight({"scale", {}, "ones"}) : Tensor{};
  const auto scaled = [&](const Tensor& x) { return scale.defined() ? x * scale : x; };
  if (l.settings.choice("score_mode", {"dot", "concat"}) == "dot")
    return scaled(matmul(query, key, {.transpose_b = true}));
  return sum(tanh(scaled(additive_scores(query, key))), -1) * l.weight({"concat_score_weight", {}, "ones"});
}

Tensor bahdanau_scores(const LayerContext& l, const Tensor& query, const Tensor& key) {
  const Tensor terms = tanh(additive_scores(query, key));
  if (!l.settings.flag("use_scale", true)) return sum(terms, -1);
  return sum(terms * l.weight({"scale", {known_length(query.shape(), -1)}, "glorot_uniform"}), -1);
}

Flows lower_single_head(Tensor (*score)(const LayerContext&, const Tensor&, const Tensor&), const LayerContext& l) {
  if (l.inputs.size() != 2 && l.inputs.size() != 3) {
    throw invalid_argument("there are {} inputs, expected a query, a value and perhaps a key", l.inputs.size());
  }
  const Flow& query = l.inputs[0];
  const Flow& value = l.inputs[1];
  const Tensor scores = score(l, query.values, l.inputs.back().values);
  Visibility visible;
  visible.keep_steps(value.mask, -2);
  // Older versions of Keras have the setting `causal` in place of the argument `use_causal_mask`.
  const bool was_causal = l.settings.is_on("causal");
  if (attention_flag(l, "use_causal_mask", 4) || was_causal) {
    visible.keep_only(key_lags(scores, {scores, -2}, {scores, -1}) >= 0);
  }
  const Tensor shares = attend(l, scores, 1, visible.mask, Hiding::lowered).used;
  const Tensor y = matmul(shares, value.values);
  Flows results = Flow{query.mask.defined() ? where(expand_dims(query.mask, -1), y, 0) : y, query.mask};
  if (attention_flag(l, "return_attention_scores", 3)) results.push_back({shares});
  return results;
}

struct AttentionHeads {
  int queries;
  /// Of keys and values. Neighbouring heads of queries share one.
  int keys;
  int key_size;
  int value_size;
  /// Those of the inputs that it attends along. The others are like the batch's.
  std::vector<int> axes;
  /// Of each result. If empty, that of a query.
  std::vector<int> output{};
};

/// The operands of a layer with several heads.
struct HeadInputs {
  explicit HeadInputs(const LayerContext& l)
      : query{l.call.tensor("query", 0)}, value{l.call.tensor("value", 1)}, key{l.call.tensor("key", 2)} {
    if (!query.values.defined() || !value.values.defined()) throw invalid_argument("it needs a query and a value");
    if (!key.values.defined()) key = value;
    const auto prepare = [&](Flow& flow, const std::string& name, int mask_position) {
      if (flow.values.rank() < 3 || flow.values.rank() != query.values.rank()) {
        throw invalid_argument("the {} has shape {}, expected at least 3 axes, and as many as the query", name,
                               flow.values.shape());
      }
      flow.values = cast(flow.values, DType::float32);
      const Tensor given = l.call.tensor(name + "_mask", mask_position).values;
      if (given.defined()) flow.mask = cast(given, DType::boolean);
    };
    prepare(query, "query", 3);
    prepare(value, "value", 4);
    prepare(key, "key", 5);
  }

  Tensor visible_keys(const LayerContext& l) const {
    Visibility visible;
    visible.keep_steps(query.mask, -1);
    visible.keep_steps(value.mask, -2);
    visible.keep_steps(key.mask, -2);
    const auto lags = [&] { return key_lags(query.values, {query.values, 1}, {value.values, 1}); };
    if (attention_flag(l, "use_causal_mask", 9)) visible.keep_only(lags() >= 0);
    if (l.settings.has("sliding_window")) visible.keep_only(abs(lags()) < l.settings.count("sliding_window"));
    visible.keep_only(l.call.tensor("attention_mask", 6).values);
    return visible.mask;
  }

  Flow query;
  Flow value;
  Flow key;
};

/// Maps the last `axes` of `x` to the lengths `output`, by the weights of one of the layer's projections.
Tensor projected(const LayerContext& l, const std::string& name, const Tensor& x, int axes,
                 const std::vector<int>& output) {
  std::vector<int> kernel;
  for (int axis = -axes; axis < 0; ++axis) kernel.push_back(known_length(x.shape(), axis));
  kernel.insert(kernel.end(), output.begin(), output.end());
  const Tensor weight = l.weight({name + "/kernel", kernel, "glorot_uniform"});
  std::string letters(kernel.size(), ' ');
  std::iota(letters.begin(), letters.end(), 'a');
  const Tensor y =
      einsum(fmt::format("...{},{}->...{}", letters.substr(0, axes), letters, letters.substr(axes)), {x, weight});
  return l.settings.flag("use_bias", true) ? y + l.weight({name + "/bias", output}) : y;
}

/// The letters of the axes of projected queries, of projected keys or values, and of scores.
struct HeadLetters {
  HeadLetters(int rank, const std::vector<int>& axes) : queries(rank, ' ') {
    std::iota(queries.begin(), queries.end(), 'a');
    keys = queries;
    for (int axis = 0; axis < rank - 1; ++axis) {
      if (std::ranges::count(axes, axis) == 0) scores += queries[axis];
    }
    for (const int axis : axes) scores += queries[axis];
    for (const int axis : axes) scores += keys[axis] = static_cast<char>('z' - axis);
  }

  std::string queries;
  std::string keys;
  std::string scores;
};

Flows attend_with_heads(const LayerContext& l, const HeadInputs& in, AttentionHeads heads) {
  const Tensor& x = in.query.values;
  const auto shared = [&](const char* name, const Tensor& source, int size) {
    const Tensor y = projected(l, name, source, 1, {heads.keys, size});
    return heads.queries == heads.keys ? y : repeat_positions(y, y.rank() - 2, heads.queries / heads.keys);
  };
  const Tensor query = projected(l, "query", x, 1, {heads.queries, heads.key_size});
  const Tensor key = shared("key", in.key.values, heads.key_size);
  const Tensor value = shared("value", in.value.values, heads.value_size);

  // Keras 3 has two ways to attend, which differ for a query that sees no key.
  const bool gives_shares = attention_flag(l, "return_attention_scores", 7);
  const bool is_plain = !gives_shares && l.settings.rate("dropout", 0) == 0 && x.rank() == 3;
  const Hiding hiding = !follows_keras3(l) ? Hiding::lowered : is_plain ? Hiding::replaced : Hiding::zeroed;
  Tensor visible = in.visible_keys(l);
  AttentionShares shares;
  Tensor y;
  if (is_plain && heads.axes == std::vector{1} && (hiding == Hiding::replaced || !visible.defined())) {
    const auto swapped = [](const Tensor& z) { return transpose(z, {0, 2, 1, 3}); };
    while (visible.defined() && visible.rank() < query.rank()) visible = expand_dims(visible, -3);
    y = swapped(scaled_dot_product_attention(swapped(query), swapped(key), swapped(value), {.mask = visible}));
  } else {
    const auto [queries, keys, scores] = HeadLetters{query.rank(), heads.axes};
    const Tensor scaled = query * (1 / std::sqrt(heads.key_size));
    shares = attend(l, einsum(fmt::format("{},{}->{}", queries, keys, scores), {scaled, key}),
                    static_cast<int>(heads.axes.size()), visible, hiding);
    y = einsum(fmt::format("{},{}->{}", scores, keys, queries), {shares.used, value});
  }
  if (l.settings.flag("use_gate", false))
    y = y * sigmoid(projected(l, "gate", x, 1, {heads.queries, heads.value_size}));
  if (heads.output.empty()) heads.output = {x.shape()[-1]};
  y = projected(l, "attention_output", y, 2, heads.output);
  // Keras would apply it to each projection.
  if (l.settings.has("activity_regularizer")) y = l.refuse_training(y, "activity_regularizer");

  Flows results = Flow{y, y.rank() == x.rank() ? in.query.mask : Tensor{}};
  if (gives_shares) results.push_back({shares.whole});
  return results;
}

Flows lower_multi_head_attention(const LayerContext& l) {
  const HeadInputs in{l};
  const int rank = in.query.values.rank();
  const int count = l.settings.count("num_heads");
  const int key_size = l.settings.count("key_dim");
  AttentionHeads heads{count, count, key_size, l.settings.count("value_dim", key_size), std::vector<int>(rank - 2)};
  std::iota(heads.axes.begin(), heads.axes.end(), 1);
  if (l.settings.has("attention_axes")) {
    l.settings.axes("attention_axes", rank);
    // Their order is that of the scores' axes.
    heads.axes = l.settings.integers("attention_axes", SettingsReader::kAnyInt);
    for (int& axis : heads.axes) axis = normalize_axis("attention_axes", axis, rank);
    if (heads.axes.empty() || std::ranges::count(heads.axes, rank - 1) > 0) {
      throw invalid_argument("attention_axes is {}, expected axes from 1 to {}", Shape{heads.axes}, rank - 2);
    }
  }
  if (l.settings.has("output_shape")) heads.output = l.settings.integers("output_shape", 1);
  // Keras 2 notes the shapes that it built the layer for.
  for (const char* key : {"query_shape", "key_shape", "value_shape"}) {
    if (l.settings.has(key)) l.settings.integers(key, -1);
  }
  return attend_with_heads(l, in, heads);
}

Flows lower_grouped_query_attention(const LayerContext& l) {
  const HeadInputs in{l};
  expect_rank("the query", in.query.values.shape(), 3);
  const int size = l.settings.count("head_dim");
  const AttentionHeads heads{
      l.settings.count("num_query_heads"), l.settings.count("num_key_value_heads"), size, size, {1}};
  if (heads.queries % heads.keys != 0) {
    throw invalid_argument("num_query_heads is {}, expected a multiple of {}", heads.queries, heads.keys);
  }
  return attend_with_heads(l, in, heads);
}

}  // namespace

void add_attention_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["Attention"] = {std::bind_front(lower_single_head, luong_scores), handled};
  table["AdditiveAttention"] = {std::bind_front(lower_single_head, bahdanau_scores), handled};
  table["MultiHeadAttention"] = {lower_multi_head_attention, handled};
  table["GroupedQueryAttention"] = {lower_grouped_query_attention, handled};
}

}  // namespace fragflow
