#include "runtime/formats/keras/topology/keras_json.h"

#include <algorithm>

#include "base/errors.h"
#include "runtime/files/json.h"

namespace fragflow {
namespace {

using nlohmann::json;

/// False unless it holds only numbers and nulls.
bool flatten_numbers(const json& value, std::vector<double>& numbers) {
  if (value.is_number() || value.is_null()) {
    numbers.push_back(value.is_null() ? -1 : value.get<double>());
    return true;
  }
  if (value.is_object()) {  // Keras wraps tuples and arrays.
    const json* config = find_member(value, "config");
    const json* items = config != nullptr ? find_member(*config, "value") : find_member(value, "items");
    return items != nullptr && flatten_numbers(*items, numbers);
  }
  return value.is_array() &&
         std::all_of(value.begin(), value.end(), [&](const json& item) { return flatten_numbers(item, numbers); });
}

}  // namespace

const json* find_member(const json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const json& member_of(const json& object, std::string_view key, json::value_t type) {
  const json* member = find_member(object, key);
  if (member == nullptr) throw invalid_argument("{} is missing in {}", key, json_excerpt(object));
  if (member->type() != type) {
    throw invalid_argument("{} is {}, expected a JSON {}", key, json_excerpt(*member), json(type).type_name());
  }
  return *member;
}

std::string text_member(const json& object, std::string_view key) {
  return member_of(object, key, json::value_t::string).get<std::string>();
}

std::string class_of(const json& object) {
  std::string kind = text_member(object, "class_name");
  const bool is_function = kind == "function";
  if (is_function) kind = text_member(object, "config");
  const std::string module = find_member(object, "module") != nullptr ? text_member(object, "module") : "";
  const std::string package = module.substr(0, module.find('.'));
  // Keras 3 names no module for a function, and so none for those of tf.nn.
  if (package == "keras" || package == "tf_keras" || package == "tensorflow" || (is_function && package == "builtins"))
    return kind;
  if (module.empty() && (is_function || find_member(object, "registered_name") == nullptr)) return kind;
  return fmt::format("{}.{}", module.empty() ? "custom" : module, kind);
}

void read_setting(LayerSettings& settings, const std::string& key, const json& value) {
  std::vector<double> numbers;
  const json* kind = find_member(value, "class_name");
  const json* config = find_member(value, "config");
  if (value.is_null()) return;
  if (value.is_boolean()) {
    settings.emplace(key, value.get<bool>());
  } else if (value.is_number()) {
    settings.emplace(key, value.get<double>());
  } else if (value.is_string()) {
    settings.emplace(key, value.get<std::string>());
  } else if (key == "node_def") {
    settings.emplace(key, dump_json(value));
  } else if (!key.ends_with("_initializer") && flatten_numbers(value, numbers)) {
    settings.emplace(key, std::move(numbers));
  } else if (kind != nullptr && config != nullptr && (key.ends_with("_regularizer") || key.ends_with("_constraint"))) {
    settings.emplace(key, class_of(value));
    for (const auto& [name, item] : config->items()) read_setting(settings, fmt::format("{}.{}", key, name), item);
  } else if (key.ends_with("activation") && kind != nullptr) {
    settings.emplace(key, class_of(value));
    if (config == nullptr || !config->is_object()) return;
    for (const auto& [name, item] : config->items()) {
      if (name != "name" && name != "trainable" && name != "dtype")
        read_setting(settings, fmt::format("{}.{}", key, name), item);
    }
  } else if (config != nullptr && key == "dtype") {
    const json* name = find_member(*config, "name");
    const json* mode = find_member(*config, "mode");
    read_setting(settings, key,
                 name != nullptr   ? *name
                 : mode != nullptr ? json(json_excerpt(*mode) + "_from_float")
                                   : json{});
  } else if (!key.ends_with("_initializer") && !key.ends_with("layer") && !key.starts_with("cell")) {
    settings.emplace(key, json_excerpt(value));  // For the error of a layer that asks for it.
  }
}

}  // namespace fragflow
