#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "runtime/formats/keras/layer_def.h"

// The pieces of Keras's JSON: members, classes and settings.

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

}  // namespace fragflow
