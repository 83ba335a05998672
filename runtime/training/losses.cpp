#include "fragflow/losses.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/backend/formula.h"
#include "runtime/core/expect.h"
#include "runtime/core/logits.h"
#include "runtime/ops/views.h"

// Losses are made of public ops, so they have gradients of every order.

namespace fragflow {
namespace {

/// Keras keeps probabilities this far from 0 and 1.
constexpr float kLossEpsilon = 1e-7F;

struct LossDefinition {
  enum class Combine { mean, sum, negated_sum };

  std::string_view name;
  /// The terms of each sample's loss, along the last axis, from targets and predictions.
  std::function<Tensor(const Tensor& t, const Tensor& p)> terms;
  Combine combine = Combine::mean;
  /// Whether the targets come as class indices.
  bool is_sparse = false;
};

Shape without_last_axis(const Shape& shape) { return std::vector<int>(shape.begin(), shape.end() - 1); }

/// `tensor` under `shape`, from which its own may differ by a last axis of length 1. Broadcasting would quietly pair
/// every target with every prediction.
Tensor conform_targets(std::string_view name, const Tensor& tensor, const Shape& shape) {
  const auto adds_unit_axis = [](const Shape& longer, const Shape& shorter) {
    return longer.rank() > 0 && longer[-1] == 1 && without_last_axis(longer) == shorter;
  };
  if (adds_unit_axis(tensor.shape(), shape) || adds_unit_axis(shape, tensor.shape())) return reshape(tensor, shape);
  expect_shape(name, tensor, shape);
  return tensor;
}

Tensor as_loss_float(std::string_view name, const Tensor& tensor) {
  expect_dtype(name, tensor, kReal);
  return tensor.dtype() == DType::float32 ? tensor : cast(tensor, DType::float32);
}

/// One-hot rows, or rows of NaN for labels that name no class.
Tensor targets_from_labels(const Tensor& labels, const Shape& shape) {
  const Tensor column = expand_dims(conform_targets("labels", labels, without_last_axis(shape)), -1);
  return evaluate({.name = "LabelTargetsProgram",
                   .operands = {{"label", column}, {"candidate", labels.backend().arange(0, shape[-1])}},
                   .uniforms = {{"classes", static_cast<float>(shape[-1])}},
                   .code = R"glsl(
      float index = float(label);
      bool is_class = !is_nan(index) && index >= 0.0 && index < $classes && index == floor(index);
      result = is_class ? float(index == candidate) : NAN;)glsl"});
}

/// The weights, with as many axes as predictions of this shape.
Tensor conform_weights(const Tensor& weights, const Shape& shape) {
  const Shape samples = without_last_axis(shape);
  std::vector<int> dims = weights.shape().dims();
  if (weights.rank() == shape.rank() && dims.back() == 1) dims.pop_back();
  if (std::ssize(dims) > samples.rank() || !std::equal(dims.begin(), dims.end(), samples.begin())) {
    throw invalid_argument("weights has shape {}, expected {} or its leading axes", weights.shape(), samples);
  }
  dims.resize(shape.rank(), 1);
  return reshape(as_loss_float("weights", weights), dims);
}

// One sum covers the terms and the samples, and one factor all that scales it.
Tensor reduce_loss(const Tensor& terms, LossDefinition::Combine combine, LossReduction reduction) {
  double divisor = combine == LossDefinition::Combine::mean ? terms.shape()[-1] : 1;
  if (combine == LossDefinition::Combine::negated_sum) divisor = -1;
  if (reduction == LossReduction::mean) divisor *= static_cast<double>(without_last_axis(terms.shape()).elements());
  return sum(terms, reduction == LossReduction::none ? Axes{-1} : Axes::all()) / divisor;
}

Tensor compute_loss(const LossDefinition& loss, const Tensor& targets, const Tensor& predictions,
                    const LossOptions& options) {
  try {
    expect_dtype("predictions", predictions, kFloat);
    expect_dtype("targets", targets, kReal);
    const Tensor p = widen(predictions.rank() == 0 ? expand_dims(predictions) : predictions);
    const Tensor t = loss.is_sparse ? targets_from_labels(targets, p.shape())
                                    : as_loss_float("targets", conform_targets("targets", targets, p.shape()));
    if (!options.weights.defined()) return reduce_loss(loss.terms(t, p), loss.combine, options.reduction);
    // 0 times NaN is NaN, also in a gradient. So a sample without weight gets values that every loss takes.
    const Tensor weights = conform_weights(options.weights, p.shape());
    const Tensor is_masked = equal(weights, 0);
    const Tensor terms = loss.terms(where(is_masked, 0, t), where(is_masked, 0.5, p));
    return reduce_loss(terms * weights, loss.combine, options.reduction);
  } catch (const Error& error) {
    throw within(loss.name, error);
  }
}

Tensor clip_probability(const Tensor& p) { return clip(p, kLossEpsilon, 1 - kLossEpsilon); }

Tensor scale_to_distribution(const Tensor& p) { return p / sum(p, -1, true); }

Tensor scale_to_unit_length(const Tensor& x) { return x * rsqrt(maximum(sum(square(x), -1, true), 1e-12)); }

Tensor hinge_terms(const Tensor& t, const Tensor& p) { return maximum(1 - where(equal(t, 0), -1, t) * p, 0); }

// The floor keeps a class that is masked with -Infinity from giving 0 times infinity.
Tensor softmax_terms(const Tensor& t, const Tensor& logits) {
  return t * maximum(log_softmax(logits), std::numeric_limits<float>::lowest());
}

}  // namespace

Tensor mean_squared_error(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) { return squared_difference(p, t); };
  return compute_loss({"mean_squared_error", terms}, targets, predictions, options);
}

Tensor mean_absolute_error(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) { return abs(p - t); };
  return compute_loss({"mean_absolute_error", terms}, targets, predictions, options);
}

Tensor mean_absolute_percentage_error(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) { return abs(p - t) * 100 / maximum(abs(t), kLossEpsilon); };
  return compute_loss({"mean_absolute_percentage_error", terms}, targets, predictions, options);
}

Tensor mean_squared_logarithmic_error(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) {
    return squared_difference(log1p(maximum(p, kLossEpsilon)), log1p(maximum(t, kLossEpsilon)));
  };
  return compute_loss({"mean_squared_logarithmic_error", terms}, targets, predictions, options);
}

Tensor huber(const Tensor& targets, const Tensor& predictions, float delta, const LossOptions& options) {
  if (!(delta > 0)) throw invalid_argument("huber: delta is {}, expected a positive number", delta);
  const auto terms = [delta](const Tensor& t, const Tensor& p) {
    const Tensor error = p - t;
    const Tensor slope = clip(error, -delta, delta);
    return slope * (error - slope * 0.5);
  };
  return compute_loss({"huber", terms}, targets, predictions, options);
}

Loss huber_loss(float delta) {
  return [delta](const Tensor& t, const Tensor& p, const LossOptions& options) { return huber(t, p, delta, options); };
}

Tensor log_cosh(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) {
    const Tensor error = p - t;
    return error + softplus(error * -2) - std::numbers::ln2;
  };
  return compute_loss({"log_cosh", terms}, targets, predictions, options);
}

Tensor poisson(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) { return p - t * log(p + kLossEpsilon); };
  return compute_loss({"poisson", terms}, targets, predictions, options);
}

Tensor cosine_similarity(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) { return scale_to_unit_length(t) * scale_to_unit_length(p); };
  return compute_loss({"cosine_similarity", terms, LossDefinition::Combine::negated_sum}, targets, predictions,
                      options);
}

Tensor hinge(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  return compute_loss({"hinge", hinge_terms}, targets, predictions, options);
}

Tensor squared_hinge(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) { return square(hinge_terms(t, p)); };
  return compute_loss({"squared_hinge", terms}, targets, predictions, options);
}

Tensor categorical_hinge(const Tensor& targets, const Tensor& predictions, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) {
    return maximum(max((1 - t) * p, -1, true) - sum(t * p, -1, true) + 1, 0);
  };
  return compute_loss({"categorical_hinge", terms}, targets, predictions, options);
}

Tensor kl_divergence(const Tensor& targets, const Tensor& probabilities, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& p) {
    const Tensor kept = clip(t, kLossEpsilon, 1);
    return kept * log(kept / clip(p, kLossEpsilon, 1));
  };
  return compute_loss({"kl_divergence", terms, LossDefinition::Combine::sum}, targets, probabilities, options);
}

Tensor binary_crossentropy(const Tensor& targets, const Tensor& probabilities, const LossOptions& options) {
  if (const Tensor logits = logits_of(probabilities, Squashing::sigmoid); logits.defined()) {
    return sigmoid_crossentropy(targets, logits, options);
  }
  const auto terms = [](const Tensor& t, const Tensor& p) {
    const Tensor kept = clip_probability(p);
    return (t - 1) * log(1 - kept + kLossEpsilon) - t * log(kept + kLossEpsilon);
  };
  return compute_loss({"binary_crossentropy", terms}, targets, probabilities, options);
}

Tensor categorical_crossentropy(const Tensor& targets, const Tensor& probabilities, const LossOptions& options) {
  if (const Tensor logits = logits_of(probabilities, Squashing::softmax); logits.defined()) {
    return softmax_crossentropy(targets, logits, options);
  }
  const auto terms = [](const Tensor& t, const Tensor& p) {
    return t * log(clip_probability(scale_to_distribution(p)));
  };
  return compute_loss({"categorical_crossentropy", terms, LossDefinition::Combine::negated_sum}, targets, probabilities,
                      options);
}

Tensor sparse_categorical_crossentropy(const Tensor& labels, const Tensor& probabilities, const LossOptions& options) {
  if (const Tensor logits = logits_of(probabilities, Squashing::softmax); logits.defined()) {
    return sparse_softmax_crossentropy(labels, logits, options);
  }
  // Here Keras clips first, and scales second.
  const auto terms = [](const Tensor& t, const Tensor& p) {
    return t * log(scale_to_distribution(clip_probability(p)));
  };
  return compute_loss({"sparse_categorical_crossentropy", terms, LossDefinition::Combine::negated_sum, true}, labels,
                      probabilities, options);
}

Tensor sigmoid_crossentropy(const Tensor& targets, const Tensor& logits, const LossOptions& options) {
  const auto terms = [](const Tensor& t, const Tensor& x) {
    // An infinite logit on the right side must not give 0 times infinity.
    const Tensor finite = clip(x, std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max());
    return t * softplus(-finite) + (1 - t) * softplus(finite);
  };
  return compute_loss({"sigmoid_crossentropy", terms}, targets, logits, options);
}

Tensor softmax_crossentropy(const Tensor& targets, const Tensor& logits, const LossOptions& options) {
  return compute_loss({"softmax_crossentropy", softmax_terms, LossDefinition::Combine::negated_sum}, targets, logits,
                      options);
}

Tensor sparse_softmax_crossentropy(const Tensor& labels, const Tensor& logits, const LossOptions& options) {
  return compute_loss({"sparse_softmax_crossentropy", softmax_terms, LossDefinition::Combine::negated_sum, true},
                      labels, logits, options);
}

}  // namespace fragflow
