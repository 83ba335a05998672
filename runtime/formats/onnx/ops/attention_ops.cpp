#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/matmul.h"
#include "fragflow/normalization.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/common/steps.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/ops/moving.h"

// Queries, keys and values are `[batch, heads, time, features]`, or packed, `[batch, time, heads * features]`.

namespace fragflow {
namespace {

/// A packed tensor as `[batch, time, heads, features]`.
Tensor unpack_heads(std::string_view name, const Tensor& x, int heads) {
  expect_rank(name, x.shape(), 3);
  if (heads < 1 || x.shape()[2] % heads != 0) {
    throw invalid_argument("{} has shape {} and {} heads, expected a divisor of its last length", name, x.shape(),
                           heads);
  }
  return reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads});
}

Tensor pack_heads(const Tensor& x) { return reshape(x, {x.shape()[0], x.shape()[1], span_of(x.shape(), 2, 4)}); }

Tensor swap_heads_and_time(const Tensor& x) { return transpose(x, {0, 2, 1, 3}); }

void expect_head_groups(int query_heads, int key_heads) {
  if (key_heads < 1 || query_heads % key_heads != 0) {
    throw invalid_argument("there are {} query heads, expected a multiple of the {} key heads", query_heads, key_heads);
  }
}

void check_attention(const Tensor& q, const Tensor& k, const Tensor& v) {
  for (const auto& [name, x] : {std::pair{"Q", q}, {"K", k}, {"V", v}}) expect_rank(name, x.shape(), 4);
  expect_shape("K", k, {q.shape()[0], k.shape()[1], k.shape()[2], q.shape()[3]});
  expect_shape("V", v, with_length(k.shape(), 3, v.shape()[3]));
  expect_head_groups(q.shape()[1], k.shape()[1]);
}

/// `scale` times the product of each head of `x` with the head of `shared` that serves it. Heads that share one become
/// the rows of one matrix, so nothing is repeated.
Tensor grouped_product(const Tensor& x, const Tensor& shared, bool transposes, double scale = 1) {
  const Shape& shape = x.shape();
  const int groups = shared.shape()[1];
  const bool regroups = groups != shape[1];
  const Tensor rows = regroups ? reshape(x, {shape[0], groups, shape[1] / groups * shape[2], shape[3]}) : x;
  Tensor y = matmul(rows, shared, {.transpose_b = transposes});
  if (scale != 1) y = y * scale;
  return regroups ? reshape(y, with_length(shape, 3, y.shape()[3])) : y;
}

double attention_scale(std::optional<float> given, int features) { return given ? *given : 1 / std::sqrt(features); }

class OnnxAttention {
 public:
  explicit OnnxAttention(const OnnxNode& node)
      : query_heads_{node.get("q_num_heads", 0)},
        key_heads_{node.get("kv_num_heads", 0)},
        scale_{node.find<float>("scale")},
        cap_{node.get("softcap", 0.0F)},
        is_causal_{node.get("is_causal", false)},
        shown_stage_{node.get("qk_matmul_output_mode", 0)} {
    node.ignore({"softmax_precision"});
    if (shown_stage_ < 0 || shown_stage_ > 3) {
      throw invalid_argument("qk_matmul_output_mode is {}, expected 0 to 3", shown_stage_);
    }
  }

  Tensors operator()(const OpInputs& in) const {
    const bool is_packed = in[0].rank() == 3;
    const auto heads_of = [&](std::string_view name, const Tensor& x, int heads) {
      return is_packed ? swap_heads_and_time(unpack_heads(name, x, heads)) : x;
    };
    const Tensor q = heads_of("Q", in[0], query_heads_);
    Tensor k = heads_of("K", in[1], key_heads_);
    Tensor v = heads_of("V", in[2], key_heads_);
    if (in.has(kPastKey) || in.has(kPastValue)) {
      k = concat({in[kPastKey], k}, 2);
      v = concat({in[kPastValue], v}, 2);
    }
    check_attention(q, k, v);
    const Tensor scores = grouped_product(q, k, true, attention_scale(scale_, q.shape()[3]));
    const Tensor capped = cap_ > 0 ? tanh(scores / cap_) * cap_ : scores;
    const Tensor masked = mask(in, capped);
    const Tensors stages{scores, capped, masked, softmax(masked)};
    const Tensor y = grouped_product(stages.back(), v, false);
    return {is_packed ? pack_heads(swap_heads_and_time(y)) : y, k, v, stages[shown_stage_]};
  }

 private:
  enum Input : std::uint8_t { kMask = 3, kPastKey, kPastValue, kKeyCounts };

  Tensor mask(const OpInputs& in, Tensor scores) const {
    constexpr double kNever = -std::numeric_limits<double>::infinity();
    const Shape shape = scores.shape();
    if (in.has(kMask)) {
      Tensor given = in[kMask];
      const bool is_flags = given.dtype() == DType::boolean;
      if (!is_flags && given.dtype() != DType::float32) given = cast(given, DType::float32);
      if (given.rank() > 0 && given.shape()[-1] < shape[3] && given.shape()[-1] != 1) {
        Paddings missing(given.rank());
        missing.back()[1] = shape[3] - given.shape()[-1];
        given = pad(given, missing, is_flags ? 0 : kNever);
      }
      expect_broadcast("attn_mask", given.shape(), shape);
      scores = is_flags ? where(given, scores, kNever) : scores + given;
    }
    const Tensor keys = in.backend.arange(0, shape[3], 1, DType::int32);
    if (is_causal_) {
      const int past = in.has(kPastKey) ? in[kPastKey].shape()[2] : 0;
      scores = where(keys <= expand_dims(in.backend.arange(0, shape[2], 1, DType::int32), 1) + past, scores, kNever);
    }
    if (in.has(kKeyCounts)) {
      expect_shape("nonpad_kv_seqlen", in[kKeyCounts], {shape[0]});
      scores = where(keys < ending_at_axis(in[kKeyCounts], 0, 4), scores, kNever);
    }
    return scores;
  }

  int query_heads_;
  int key_heads_;
  std::optional<float> scale_;
  float cap_;
  bool is_causal_;
  int shown_stage_;
};

Tensor modified_by(std::string_view name, const std::optional<OnnxSubgraph>& graph, const Tensor& x) {
  if (!graph) return x;
  const Tensors results = (*graph)({x});
  if (results.size() != 1) throw invalid_argument("{} gives {} values, expected 1", name, results.size());
  expect_shape(name, results[0], x.shape());
  return results[0];
}

OnnxOp make_flex_attention(const OnnxNode& node) {
  node.ignore({"softmax_precision"});
  return [scale = node.find<float>("scale"), score_mod = node.find<OnnxSubgraph>("score_mod"),
          prob_mod = node.find<OnnxSubgraph>("prob_mod")](const OpInputs& in) {
    check_attention(in[0], in[1], in[2]);
    const Tensor scores = grouped_product(in[0], in[1], true, attention_scale(scale, in[0].shape()[3]));
    const Tensor shares = modified_by("prob_mod", prob_mod, softmax(modified_by("score_mod", score_mod, scores)));
    return grouped_product(shares, in[2], false);
  };
}

/// Turns pairs of features, which are neighbours if `interleaves`, and else half the turned features apart.
OnnxOp make_rotary_embedding(const OnnxNode& node) {
  return [interleaves = node.get("interleaved", false), turned = node.get("rotary_embedding_dim", 0),
          heads = node.get("num_heads", 0)](const OpInputs& in) {
    const bool is_packed = in[0].rank() == 3;
    const Tensor x = is_packed ? unpack_heads("X", in[0], heads) : in[0];
    expect_rank("X", x.shape(), 4);
    const int features = x.shape()[3];
    const int width = turned == 0 ? features : turned;
    if (width < 0 || width > features || width % 2 != 0) {
      throw invalid_argument("{} features are to be turned, expected an even number up to {}", width, features);
    }
    const auto per_token = [&](std::string_view name, const Tensor& cache) {
      const Tensor values = in.has(3) ? gather(cache, in[3]) : cache;
      expect_rank(name, values.shape(), 3);
      expect_broadcast(name, values.shape(), {x.shape()[0], x.shape()[is_packed ? 1 : 2], width / 2});
      return expand_dims(values, is_packed ? 2 : 1);
    };
    const Tensor cosines = per_token("cos_cache", in[1]);
    const Tensor sines = per_token("sin_cache", in[2]);
    const Tensor front = slice_axis(x, 3, 0, width);
    const Shape pairs = join_shapes({with_length(x.shape(), 3, width / 2), {2}});
    const Tensors parts = interleaves ? unstack(reshape(front, pairs), 4) : split(front, 2, 3);
    Tensors pieces{cosines * parts[0] - sines * parts[1], sines * parts[0] + cosines * parts[1]};
    if (interleaves) pieces = {reshape(stack(pieces, 4), front.shape())};
    if (width < features) pieces.push_back(slice_axis(x, 3, width, features - width));
    return reshape(concat(pieces, 3), in[0].shape());
  };
}

/// Each key head keeps a matrix, which each token may decay, then adds its key and value to, and then queries.
class OnnxLinearAttention {
 public:
  explicit OnnxLinearAttention(const OnnxNode& node)
      : query_heads_{node.get<int>("q_num_heads")}, key_heads_{node.get<int>("kv_num_heads")} {
    node.ignore({"chunk_size"});
    expect_head_groups(query_heads_, key_heads_);
    if (const float scale = node.get("scale", 0.0F); scale != 0) scale_ = scale;
    const std::string_view rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    const auto expect_input = [&](std::string_view name, int input, bool is_needed) {
      if (node.has_input(input) == is_needed) return;
      throw invalid_argument("update_rule {} expects {} input {}", rule, is_needed ? "the" : "no", name);
    };
    expect_input("decay", kDecay, rule.starts_with("gated"));
    expect_input("beta", kRate, rule.ends_with("delta"));
  }

  Tensors operator()(const OpInputs& in) const {
    const Tensor q = unpack_heads("query", in[0], query_heads_);
    const Tensor v = unpack_heads("value", in[2], key_heads_);
    const int batch = q.shape()[0];
    const int length = q.shape()[1];
    const Shape memory{batch, key_heads_, q.shape()[3], v.shape()[3]};
    expect_shape("key", in[1], {batch, length, key_heads_ * memory[2]});
    expect_shape("value", in[2], {batch, length, key_heads_ * memory[3]});
    if (in.has(kState)) expect_shape("past_state", in[kState], memory);
    // Each step gets `[batch, heads, rows, columns]`.
    const auto in_steps = [&](std::string_view name, const Tensor& x, int heads, int rows, int columns) {
      expect_shape(name, x, {batch, length, heads * rows * columns});
      return reshape(transpose(x, {1, 0, 2}), {length, batch, heads, rows, columns});
    };
    Tensors sequences{in_steps("query", in[0], key_heads_, query_heads_ / key_heads_, memory[2]),
                      in_steps("key", in[1], key_heads_, memory[2], 1),
                      in_steps("value", in[2], key_heads_, 1, memory[3])};
    if (in.has(kDecay)) {
      const int rows = in[kDecay].shape()[-1] == key_heads_ ? 1 : memory[2];
      sequences.push_back(in_steps("decay", exp(in[kDecay]), key_heads_, rows, 1));
    }
    if (in.has(kRate))
      sequences.push_back(in_steps("beta", in[kRate], in[kRate].shape()[-1] == 1 ? 1 : key_heads_, 1, 1));

    const auto step = [&](const Tensors& items, const Tensors& states) {
      const Tensor& key = items[1];
      const Tensor kept = in.has(kDecay) ? states[0] * items[3] : states[0];
      const Tensor value =
          in.has(kRate) ? items.back() * (items[2] - matmul(key, kept, {.transpose_a = true})) : items[2];
      const Tensor next = kept + key * value;
      return ScanValues{{next}, {matmul(items[0], next) * attention_scale(scale_, memory[2])}};
    };
    const ScanValues run = run_steps(sequences, {in.has(kState) ? in[kState] : in.backend.zeros(memory)}, step);
    const Tensor y = reshape(run.outputs[0], {length, batch, span_of(run.outputs[0].shape(), 2, 5)});
    return {transpose(y, {1, 0, 2}), run.states[0]};
  }

 private:
  enum Input : std::uint8_t { kState = 3, kDecay, kRate };

  int query_heads_;
  int key_heads_;
  std::optional<float> scale_;
};

}  // namespace

void add_attention_ops(OnnxTable& table) {
  table.add_with_attrs("Attention", {3, 7}, [](const OnnxNode& node) -> OnnxOp { return OnnxAttention{node}; });
  table.add_with_attrs("LinearAttention", {3, 6},
                       [](const OnnxNode& node) -> OnnxOp { return OnnxLinearAttention{node}; });
  table.add_with_attrs("ai.onnx.preview.FlexAttention", 3, make_flex_attention);
  table.add_with_attrs("RotaryEmbedding", {3, 4}, make_rotary_embedding);
}

}  // namespace fragflow
