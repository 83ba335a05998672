#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/keras/settings_reader.h"
#include "runtime/nn/attention.h"

namespace fragflow {

/// One of Keras's activation functions.
struct ActivationFunction {
  Tensor operator()(const Tensor& x) const { return function(x); }

  std::string name;
  std::function<Tensor(const Tensor& x)> function;
  /// Otherwise it works along the last axis.
  bool is_elementwise = true;
};

/// The function that the setting with this key names. That may be a layer without weights, whose settings follow a dot.
ActivationFunction read_activation(const SettingsReader& settings, std::string_view key = "activation",
                                   const char* fallback = "linear");

}  // namespace fragflow
