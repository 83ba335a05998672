#include <cmath>

#include "fragflow/elementwise.h"
#include "runtime/models/layers/layer_writer.h"

// Dense layers, embeddings, activations and noise.

namespace fragflow {
namespace {

Flows lower_dense(const LayerWriter& l) {
  const Flow& x = l.input(2);
  const int units = l.settings.count("units");
  const Edge kernel = l.weight({"kernel", {LayerWriter::known_length(x.shape, -1), units}, "glorot_uniform"});
  const Edge y = l.add_bias(l.project(x.edge, x.rank(), kernel), units);
  return Flow{l.activate(y, l.activation()), with_length(x.shape, -1, units)};
}

Flows lower_embedding(const LayerWriter& l) {
  const Flow& x = l.input();
  const int width = l.settings.count("output_dim");
  const Edge table = l.weight({"embeddings", {l.settings.count("input_dim"), width}, "random_uniform"});
  const Edge ids = l.cast(x.edge, x.dtype, DType::int32);
  std::vector<int> dims = x.shape.dims();
  dims.push_back(width);
  Flow y{l.op("GatherV2", {table, ids, l.integer(0)}), dims};
  if (l.settings.flag("mask_zero", false)) y.mask = l.op("NotEqual", {ids, l.integer(0)});
  return y;
}

Flows lower_masking(const LayerWriter& l) {
  const Flow& x = l.input(2);
  const Edge mask = l.reduce("Any", l.op("NotEqual", {x.edge, l.settings.number("mask_value", 0)}), {-1}, false);
  return Flow{l.select(l.expand_dims(mask, -1), x.edge, 0.0F), x.shape, x.dtype, mask};
}

Flows lower_activation(const LayerWriter& l) {
  const Flow& x = l.input(0);
  const std::string name = l.activation();
  if (name == "linear") return x;
  return Flow{l.activate(l.cast(x.edge, x.dtype, DType::float32), name), x.shape};
}

Edge write_threshold(const LayerWriter& l, Edge x, float threshold) {
  return l.select(l.op("Greater", {x, threshold}), x, 0.0F);
}

Flows lower_relu(const LayerWriter& l) {
  const Flow& x = l.input();
  const float slope = l.settings.number("negative_slope", 0);
  const float threshold = l.settings.number("threshold", 0);
  const float most = l.settings.has("max_value") ? l.settings.number("max_value") : INFINITY;
  l.portable_if(slope == 0 && threshold == 0);
  const bool is_relu6 = threshold == 0 && most == 6;
  Edge y = threshold != 0 ? write_threshold(l, x.edge, threshold) : l.op(is_relu6 ? "Relu6" : "Relu", {x.edge});
  if (std::isfinite(most) && !is_relu6) y = l.op("Minimum", {y, most});
  if (slope != 0) y = l.subtract(y, l.multiply(l.op("Relu", {l.subtract(threshold, x.edge)}), slope));
  return x.with(y);
}

Flows lower_leaky_relu(const LayerWriter& l) {
  const float slope = l.settings.number(l.settings.has("negative_slope") ? "negative_slope" : "alpha", 0.3);
  l.settings.note("alpha", slope);
  return l.input().with(l.op("LeakyRelu", {l.input().edge}, {{"alpha", slope}}));
}

Flows lower_prelu(const LayerWriter& l) {
  const Flow& x = l.input(2);
  Shape shape = x.shape;
  if (l.settings.has("shared_axes")) {
    const std::vector<int> shared = l.settings.axes("shared_axes", x.rank());
    l.settings.note("shared_axes", shared);
    for (const int axis : shared) shape[axis] = 1;
  }
  std::vector<int> dims;
  for (int axis = 1; axis < x.rank(); ++axis) dims.push_back(LayerWriter::known_length(shape, axis));
  return x.with(l.op("Prelu", {x.edge, l.weight({"alpha", dims})}));
}

Flows lower_elu(const LayerWriter& l) {
  const Flow& x = l.input();
  const float alpha = l.settings.number("alpha", 1);
  l.portable_if(alpha == 1);
  const Edge y = l.op("Elu", {x.edge});
  return x.with(alpha == 1 ? y : l.select(l.op("Greater", {x.edge, 0.0F}), y, l.multiply(y, alpha)));
}

Flows lower_thresholded_relu(const LayerWriter& l) {
  return l.input().with(write_threshold(l, l.input().edge, l.settings.number("theta", 1)));
}

Flows lower_softmax(const LayerWriter& l) {
  const Flow& x = l.input(2);
  const std::vector<int> axes = l.settings.axes("axis", x.rank(), -1);
  if (axes == std::vector{x.rank() - 1}) {
    l.settings.note("axis", -1);
    return x.with(l.op("Softmax", {x.edge}));
  }
  l.portable_if(false);
  const Edge powers = l.op("Exp", {l.subtract(x.edge, l.reduce("Max", x.edge, axes, true))});
  return x.with(l.op("RealDiv", {powers, l.reduce("Sum", powers, axes, true)}));
}

Flows lower_dropout(const LayerWriter& l) {
  std::vector<int> noise_shape;
  if (l.settings.has("noise_shape")) noise_shape = l.settings.integers("noise_shape", -1);
  const Flow& x = l.input(std::max<int>(1, noise_shape.size()));
  return x.with(l.drop(x.edge, l.settings.rate("rate"), noise_shape));
}

Flows lower_spatial_dropout(int axes, const LayerWriter& l) {
  const Flow& x = l.input(axes + 2, axes + 2);
  std::vector<int> noise_shape(x.rank(), 1);
  noise_shape[0] = noise_shape[axes > 1 && l.settings.channels_first() ? 1 : axes + 1] = -1;
  return x.with(l.drop(x.edge, l.settings.rate("rate"), noise_shape));
}

Flows lower_noise(const LayerWriter& l, const std::function<Tensor(const Tensor&)>& disturb) {
  const Flow& x = l.input();
  const auto code = [disturb](const Tensors& in, CallContext&) { return Tensors{disturb(in[0])}; };
  return x.with(l.unless_training(x.edge, code, {x.edge}));
}

Flows lower_gaussian_noise(const LayerWriter& l) {
  return lower_noise(l, [stddev = l.settings.number("stddev")](const Tensor& x) {
    return x + x.backend().random_normal(x.shape(), {.stddev = stddev});
  });
}

Flows lower_gaussian_dropout(const LayerWriter& l) {
  return lower_noise(l, [rate = l.settings.rate("rate")](const Tensor& x) {
    return x * x.backend().random_normal(x.shape(), {.mean = 1, .stddev = std::sqrt(rate / (1 - rate))});
  });
}

// Dropped values become the limit of SELU, and an affine map restores the mean and the variance.
Flows lower_alpha_dropout(const LayerWriter& l) {
  return lower_noise(l, [rate = l.settings.rate("rate")](const Tensor& x) {
    constexpr double kSeluLimit = -1.7580993408473766;
    const double scale = 1 / std::sqrt((1 - rate) * (1 + rate * kSeluLimit * kSeluLimit));
    const Tensor kept = x.backend().random_uniform(x.shape()) >= rate;
    return (where(kept, x, kSeluLimit) - kSeluLimit * rate) * scale;
  });
}

}  // namespace

void add_core_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["Dense"] = {lower_dense, passed_by_all};
  table["Embedding"] = {.lower = lower_embedding, .masks = handled, .takes_any_dtype = true};
  table["Masking"] = {lower_masking, handled};
  table["Identity"] = {[](const LayerWriter& l) { return l.input(0); }, passed, false, true};

  table["Activation"] = {.lower = lower_activation, .masks = passed_by_all, .takes_any_dtype = true};
  table["ReLU"] = {lower_relu, passed_by_all};
  table["LeakyReLU"] = {lower_leaky_relu, passed};
  table["PReLU"] = {lower_prelu, passed_by_all};
  table["ELU"] = {lower_elu, passed};
  table["ThresholdedReLU"] = {lower_thresholded_relu, passed};
  table["Softmax"] = {lower_softmax, passed};

  table["Dropout"] = {lower_dropout, passed_by_all};
  for (const int axes : {1, 2, 3}) {
    table[fmt::format("SpatialDropout{}D", axes)] = {std::bind_front(lower_spatial_dropout, axes), passed_by_all,
                                                     axes == 1};
  }
  table["GaussianNoise"] = {lower_gaussian_noise, passed_by_all};
  table["GaussianDropout"] = {lower_gaussian_dropout, passed_by_all};
  table["AlphaDropout"] = {lower_alpha_dropout, passed_by_all};
}

}  // namespace fragflow
