#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/formats/keras/settings_reader.h"
#include "runtime/graph/model_graph.h"

// The initializer, regularizer and constraint that a layer's settings give a weight, such as "recurrent_kernel".

namespace fragflow {

using WeightRule = std::function<Tensor(const Tensor& value)>;

/// A weight that a layer needs. Its initializer, regularizer and constraint are settings that start with its name.
struct WeightRequest {
  std::string name;
  Shape shape;
  std::string initializer = "zeros";
  Weight::Role role = Weight::Role::parameter;
  bool transient = false;
  /// Changes a value that was just drawn.
  WeightRule adjust{};
};

Tensor draw_initial_weight(const Backend& backend, const SettingsReader& settings, const WeightRequest& request);

/// `l1 sum(|w|) + l2 sum(w^2)`.
WeightRule l1_l2_penalty(float l1, float l2);

/// Each gives an empty function if the weight has no such rule. A rule of an unknown class throws only when it is
/// applied, so that the model still predicts.
WeightRule read_regularizer(const SettingsReader& settings, std::string_view weight);
WeightRule read_constraint(const SettingsReader& settings, std::string_view weight);

}  // namespace fragflow
