#include <algorithm>
#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/matmul.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/activations.h"
#include "runtime/formats/keras/layers/lora.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/staging.h"

// Dense layers, embeddings, masking and noise.

namespace fragflow {
namespace {

Flows lower_dense(const LayerContext& l) {
  const Tensor& x = l.input(2);
  const int units = l.settings.count("units");
  const Tensor kernel = adaptable_weight(l, {"kernel", {known_length(x.shape(), -1), units}, "glorot_uniform"});
  return read_activation(l.settings)(l.add_bias(matmul(x, kernel)));
}

Flows lower_embedding(const LayerContext& l) {
  const Tensor ids = cast(l.input(), DType::int32);
  const Shape shape{l.settings.count("input_dim"), l.settings.count("output_dim")};
  return Flow{gather(adaptable_weight(l, {"embeddings", shape, "random_uniform"}), ids),
              l.settings.flag("mask_zero", false) ? ids != 0 : Tensor{}};
}

Flows lower_masking(const LayerContext& l) {
  const Tensor& x = l.input(2);
  const Tensor mask = any(x != l.settings.number("mask_value", 0), -1);
  return Flow{where(expand_dims(mask, -1), x, 0), mask};
}

Flows lower_activity_regularization(const LayerContext& l) {
  // Some versions repeat the factors as the regularizer that every layer may have.
  const float l1 = l.settings.number("l1", 0);
  const float l2 = l.settings.number("l2", 0);
  if (l.settings.has("activity_regularizer")) return l.input();
  return with_penalty(l.input(), l1_l2_penalty(l1, l2));
}

Flows lower_dropout(const LayerContext& l) {
  std::vector<int> noise_shape;
  if (l.settings.has("noise_shape")) noise_shape = l.settings.integers("noise_shape", -1);
  const Tensor& x = l.input(std::max<int>(1, noise_shape.size()));
  return l.drop(x, l.settings.rate("rate"), noise_shape);
}

Flows lower_spatial_dropout(int axes, const LayerContext& l) {
  const Tensor& x = l.input(axes + 2, axes + 2);
  std::vector<int> noise_shape(x.rank(), 1);
  noise_shape[0] = noise_shape[axes > 1 && l.settings.channels_first() ? 1 : axes + 1] = -1;
  return l.drop(x, l.settings.rate("rate"), noise_shape);
}

Flows lower_gaussian_noise(const LayerContext& l) {
  return l.disturb(l.input(), [stddev = l.settings.number("stddev")](const Tensor& x) {
    return x + x.backend().random_normal(x.shape(), {.stddev = stddev});
  });
}

Flows lower_gaussian_dropout(const LayerContext& l) {
  return l.disturb(l.input(), [rate = l.settings.rate("rate")](const Tensor& x) {
    return x * x.backend().random_normal(x.shape(), {.mean = 1, .stddev = std::sqrt(rate / (1 - rate))});
  });
}

// Dropped values become the limit of SELU, and an affine map restores the mean and the variance.
Flows lower_alpha_dropout(const LayerContext& l) {
  return l.disturb(l.input(), [rate = l.settings.rate("rate")](const Tensor& x) {
    constexpr double kSeluLimit = -1.7580993408473766;
    const double scale = 1 / std::sqrt((1 - rate) * (1 + rate * kSeluLimit * kSeluLimit));
    const Tensor kept = x.backend().random_uniform(x.shape()) >= rate;
    return (where(kept, x, kSeluLimit) - kSeluLimit * rate) * scale;
  });
}

}  // namespace

void add_core_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["Dense"] = {lower_dense, passed};
  table["Embedding"] = {.lower = lower_embedding, .masks = handled, .takes_any_dtype = true};
  table["Masking"] = {lower_masking, handled};
  table["ActivityRegularization"] = {lower_activity_regularization, passed};
  table["Identity"] = {
      .lower = [](const LayerContext& l) { return l.input(0); }, .masks = passed, .takes_any_dtype = true};

  table["Dropout"] = {lower_dropout, passed};
  for (const int axes : {1, 2, 3}) {
    table[fmt::format("SpatialDropout{}D", axes)] = {std::bind_front(lower_spatial_dropout, axes), passed};
  }
  table["GaussianNoise"] = {lower_gaussian_noise, passed};
  table["GaussianDropout"] = {lower_gaussian_dropout, passed};
  table["AlphaDropout"] = {lower_alpha_dropout, passed};
}

}  // namespace fragflow
