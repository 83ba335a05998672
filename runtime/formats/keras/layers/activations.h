#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "fragflow/tensor.h"
#include "runtime/formats/keras/settings_reader.h"

namespace fragflow {

/// One of Keras's activation functions.
struct ActivationFunction {
  Tensor operator()(const Tensor& x) const { return function(x); }

  std::string name;
  std::function<Tensor(const Tensor& x)> function;
  /// Otherwise it works along the last axis.
  bool is_elementwise = true;
};

/// The function that the setting `key` names. It may name a layer without weights, whose settings are `key.*`.
ActivationFunction read_activation(const SettingsReader& settings, std::string_view key = "activation",
                                   const char* fallback = "linear");

/// Keras's `relu` with all its arguments: `x` above `threshold`, up to `most`, and `slope * (x - threshold)` below.
Tensor keras_relu(const Tensor& x, double slope, double threshold, double most);
/// `elu` whose negative side is scaled by `alpha`.
Tensor keras_elu(const Tensor& x, double alpha);

}  // namespace fragflow
