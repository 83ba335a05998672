/// @file
/// Random initial weights, and dropout.
///
/// The initialisers are Keras's, for weights of shape `[window..., in, out]`.

#pragma once

#include <cstdint>
#include <optional>

#include "fragflow/backend.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Options of the named initialisers.
struct InitializerOptions {
  std::optional<std::uint64_t> seed{};  ///< Without one, each call takes the next of the backend's own sequence.
};

/// Uniform weights of variance `2 / (fan_in + fan_out)`.
Tensor glorot_uniform(const Backend& backend, const Shape& shape, const InitializerOptions& options = {});
/// Truncated normal weights of variance `2 / (fan_in + fan_out)`.
Tensor glorot_normal(const Backend& backend, const Shape& shape, const InitializerOptions& options = {});
/// Uniform weights of variance `2 / fan_in`, which suits ReLU.
Tensor he_uniform(const Backend& backend, const Shape& shape, const InitializerOptions& options = {});
/// Truncated normal weights of variance `2 / fan_in`, which suits ReLU.
Tensor he_normal(const Backend& backend, const Shape& shape, const InitializerOptions& options = {});
/// Uniform weights of variance `1 / fan_in`.
Tensor lecun_uniform(const Backend& backend, const Shape& shape, const InitializerOptions& options = {});
/// Truncated normal weights of variance `1 / fan_in`.
Tensor lecun_normal(const Backend& backend, const Shape& shape, const InitializerOptions& options = {});
/// Weights whose rows or columns, whichever are fewer, are orthonormal. All axes but the last count as rows.
Tensor orthogonal(const Backend& backend, const Shape& shape, const InitializerOptions& options = {});

/// Options of `variance_scaling`.
struct VarianceScalingOptions {
  /// The count of connections that the variance is divided by.
  enum class Fan { in, out, average };
  /// What the weights are drawn from.
  enum class Distribution { truncated_normal, normal, uniform };

  float scale = 1;                                             ///< The variance times the fan.
  Fan fan = Fan::in;                                           ///< Which connections count.
  Distribution distribution = Distribution::truncated_normal;  ///< The variance is the same for each.
  std::optional<std::uint64_t> seed{};  ///< Without one, each call takes the next of the backend's own sequence.
};

/// Weights of mean 0 and variance `scale / fan`.
Tensor variance_scaling(const Backend& backend, const Shape& shape, const VarianceScalingOptions& options = {});

/// Options of `dropout`.
struct DropoutOptions {
  std::optional<Shape> noise_shape{};   ///< The mask's shape, if values share a fate along its unit axes.
  std::optional<std::uint64_t> seed{};  ///< Without one, each call takes the next of the backend's own sequence.
};

/// Zeroes each value with probability `rate`, and scales the others by `1 / (1 - rate)`.
Tensor dropout(const Tensor& x, float rate, const DropoutOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
