#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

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

/// The function that the setting with this key names. That may be a layer without weights, whose settings follow a dot.
ActivationFunction read_activation(const SettingsReader& settings, std::string_view key = "activation",
                                   const char* fallback = "linear");

/// How a softmax hides a logit. The ways differ only where all of a row are hidden.
enum class Hiding {
  lowered,   ///< It falls by 1e9, which gives the row equal shares, and lets gradients through.
  replaced,  ///< It becomes -1e9, which gives the row equal shares.
  zeroed,    ///< Its share is 0.
};

/// A softmax over some axes together. `visible` broadcasts to the logits, or is undefined.
Tensor masked_softmax(Tensor logits, const std::vector<int>& axes, const Tensor& visible, Hiding hiding);

}  // namespace fragflow
