#pragma once

#include <string_view>

#include "runtime/formats/keras/settings_reader.h"

namespace fragflow {

/// One of Keras's activation functions.
struct ActivationFunction {
  Tensor operator()(const Tensor& x) const { return function(x); }

  std::string_view name;
  Tensor (*function)(const Tensor& x);
  /// Otherwise it works along the last axis.
  bool is_elementwise = true;
};

/// The function that the setting with this key names.
ActivationFunction read_activation(const SettingsReader& settings, std::string_view key = "activation",
                                   const char* fallback = "linear");

}  // namespace fragflow
