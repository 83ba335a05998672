#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "runtime/formats/keras/layer_def.h"
#include "runtime/formats/keras/topology/repeat_budget.h"

namespace fragflow {

/// Each makes a model from its config and the layers that were read from it, and inlines the layers that are models.
LayerDef assemble_sequential(const std::string& name, std::vector<LayerDef> parts, const nlohmann::json& config);
LayerDef assemble_functional(const std::string& name, std::vector<LayerDef> parts, const nlohmann::json& config,
                             bool is_keras3, RepeatBudget& repeats);

/// Keras 3 spells out, in operations, each mask that a layer gets. This drops the masks that it would get anyway.
void drop_implied_masks(LayerDef& model);

}  // namespace fragflow
