/// @file
/// Loss functions.
///
/// They are Keras's, and the formulas call the targets `t` and the predictions `p`.
/// Each reduces the last axis to one loss per sample, in 32 bits, and by default gives their mean.
/// Targets have the predictions' shape; a last axis of length 1 may be left out. Given the very result of `sigmoid` or
/// `softmax`, a cross-entropy of probabilities takes the logits that it came from.

#pragma once

#include <functional>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// What becomes of the losses of the samples.
enum class LossReduction { mean, sum, none };

/// Options of every loss.
struct LossOptions {
  /// If defined, a factor for each sample's loss. Its axes are the leading ones of the predictions. A sample of weight
  /// 0 adds nothing, whatever its values.
  Tensor weights{};
  LossReduction reduction = LossReduction::mean;  ///< `mean` divides by the number of samples, whatever their weights.
};

/// A loss, such as `mean_squared_error`.
using Loss = std::function<Tensor(const Tensor& targets, const Tensor& predictions, const LossOptions& options)>;

/// The mean of `(p - t)^2`.
Tensor mean_squared_error(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});
/// The mean of `|p - t|`.
Tensor mean_absolute_error(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});
/// The mean of `100 |p - t| / |t|`.
Tensor mean_absolute_percentage_error(const Tensor& targets, const Tensor& predictions,
                                      const LossOptions& options = {});
/// The mean of `(log(1 + p) - log(1 + t))^2`.
Tensor mean_squared_logarithmic_error(const Tensor& targets, const Tensor& predictions,
                                      const LossOptions& options = {});
/// The mean of a loss that is quadratic for errors up to `delta`, and linear beyond.
Tensor huber(const Tensor& targets, const Tensor& predictions, float delta = 1, const LossOptions& options = {});
/// `huber` as a `Loss`, for `fit`.
Loss huber_loss(float delta = 1);
/// The mean of `log(cosh(p - t))`.
Tensor log_cosh(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});
/// The mean of `p - t log(p)`.
Tensor poisson(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});
/// Minus the cosine of the angle between the two.
Tensor cosine_similarity(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});

/// The mean of `max(1 - t p, 0)`. A target is 1, or else -1 or 0.
Tensor hinge(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});
/// The mean of `max(1 - t p, 0)^2`.
Tensor squared_hinge(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});
/// How far the true class of one-hot targets falls short of leading all others by 1.
Tensor categorical_hinge(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});

/// The sum of `t log(t / p)`, for two distributions.
Tensor kl_divergence(const Tensor& targets, const Tensor& probabilities, const LossOptions& options = {});
/// The mean cross-entropy of independent probabilities.
Tensor binary_crossentropy(const Tensor& targets, const Tensor& probabilities, const LossOptions& options = {});
/// The cross-entropy of a distribution over classes, against target distributions.
Tensor categorical_crossentropy(const Tensor& targets, const Tensor& probabilities, const LossOptions& options = {});
/// `categorical_crossentropy` against class indices. An index that is out of range gives NaN.
Tensor sparse_categorical_crossentropy(const Tensor& labels, const Tensor& probabilities,
                                       const LossOptions& options = {});

/// `binary_crossentropy` of `sigmoid(logits)`, accurate for logits of any size.
Tensor sigmoid_crossentropy(const Tensor& targets, const Tensor& logits, const LossOptions& options = {});
/// `categorical_crossentropy` of `softmax(logits)`, accurate for logits of any size.
Tensor softmax_crossentropy(const Tensor& targets, const Tensor& logits, const LossOptions& options = {});
/// `softmax_crossentropy` against class indices. An index that is out of range gives NaN.
Tensor sparse_softmax_crossentropy(const Tensor& labels, const Tensor& logits, const LossOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
