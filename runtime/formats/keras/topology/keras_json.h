#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "runtime/formats/keras/layer_def.h"

// The pieces of Keras's JSON: members, settings, and the links between a model's layers.

namespace fragflow {

/// Null if the member is absent or holds null, or if `object` is no object.
const nlohmann::json* find_member(const nlohmann::json& object, std::string_view key);
/// A member that must be there, with this type.
const nlohmann::json& member_of(const nlohmann::json& object, std::string_view key, nlohmann::json::value_t type);
std::string text_member(const nlohmann::json& object, std::string_view key);

/// Adds a member of a layer's config, unless it is null or the settings have that key already.
void read_setting(LayerSettings& settings, const std::string& key, const nlohmann::json& value);

/// An object's class. That of a custom one has its module in front, and so is the name of no built-in.
std::string class_of(const nlohmann::json& object);

/// Keras 3 spells out, in operations, each mask that a layer gets. This drops those that it would get anyway.
void drop_implied_masks(LayerDef& model);

/// Both make a model from its config and the layers that were read from it, and inline those that are models.
LayerDef assemble_sequential(const std::string& name, std::vector<LayerDef> parts, const nlohmann::json& config);
LayerDef assemble_functional(const std::string& name, std::vector<LayerDef> parts, const nlohmann::json& config,
                             bool is_keras3);

}  // namespace fragflow
