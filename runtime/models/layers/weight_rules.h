#pragma once

#include <functional>
#include <string_view>

#include "runtime/models/layers/layer_writer.h"

// The initializer, regularizer and constraint that a layer's settings give a weight, such as "recurrent_kernel".

namespace fragflow {

using WeightRule = std::function<Tensor(const Tensor& value)>;

Tensor draw_initial_weight(const Backend& backend, const SettingsReader& settings, const WeightRequest& request);

/// Both are empty if there is none. One of an unknown class throws when it is called, so that the model still predicts.
WeightRule read_regularizer(const SettingsReader& settings, std::string_view weight);
WeightRule read_constraint(const SettingsReader& settings, std::string_view weight);

}  // namespace fragflow
