/// @file
/// Softmax, and batch, layer, group and RMS normalisation.
///
/// An undefined `scale` stands for 1, and an undefined `offset` for 0.

#pragma once

#include "fragflow/reduce.h"
#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// `exp(logits)`, scaled to a sum of 1 along an axis.
Tensor softmax(const Tensor& logits, int axis = -1);
/// The logarithm of `softmax`, which stays finite where that rounds to 0.
Tensor log_softmax(const Tensor& logits, int axis = -1);

/// Options of `batch_norm`, `batch_norm_training` and `group_norm`.
struct BatchNormOptions {
  float epsilon = 1e-3F;  ///< Added to the variance.
  int axis = -1;          ///< The channels: the axis of `x` that arguments of rank 1 run along.
};

/// `(x - mean) / sqrt(variance + epsilon) * scale + offset`. All arguments must broadcast to the shape of `x`.
Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& scale = {},
                  const Tensor& offset = {}, const BatchNormOptions& options = {});

/// The result of `batch_norm_training`. The statistics are for running averages, and carry no gradient.
struct BatchNormResult {
  Tensor y;         ///< The normalised values.
  Tensor mean;      ///< Of each channel.
  Tensor variance;  ///< Of each channel, with no correction for bias.
};

/// `batch_norm` by the batch's own mean and variance. `scale` and `offset` have one value for each channel.
BatchNormResult batch_norm_training(const Tensor& x, const Tensor& scale = {}, const Tensor& offset = {},
                                    const BatchNormOptions& options = {});

/// Options of `layer_norm` and `rms_norm`.
struct LayerNormOptions {
  float epsilon = 1e-3F;  ///< Added to the variance.
  Axes axes = -1;         ///< The axes to take the mean and variance over.
};

/// Brings `x` to a mean of 0 and a variance of 1 over some axes; then applies `scale` and `offset`, which broadcast.
Tensor layer_norm(const Tensor& x, const Tensor& scale = {}, const Tensor& offset = {},
                  const LayerNormOptions& options = {});

/// Divides `x` by its root mean square over some axes; then applies `scale`, which broadcasts.
Tensor rms_norm(const Tensor& x, const Tensor& scale = {}, const LayerNormOptions& options = {});

/// Brings each example to a mean of 0 and a variance of 1 within each of some groups of neighbouring channels. `scale`
/// and `offset` have one value for each channel.
Tensor group_norm(const Tensor& x, int groups, const Tensor& scale = {}, const Tensor& offset = {},
                  const BatchNormOptions& options = {});

/// Options of `local_response_normalization`.
struct LocalResponseOptions {
  int depth_radius = 5;  ///< How many channels on each side take part.
  float bias = 1;        ///< Added to the scaled sum.
  float alpha = 1;       ///< Scales the sum.
  float beta = 0.5F;     ///< The exponent.
};

/// `x / pow(bias + alpha * s, beta)`, where `s` sums the squares of the neighbours on the last axis.
Tensor local_response_normalization(const Tensor& x, const LocalResponseOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
