#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "runtime/formats/keras/layer_def.h"

// The items of a layer's `inbound_nodes`.

namespace fragflow {

/// A link as a file has it.
struct FileLink {
  std::string layer{};
  int call = 0;
  int output = 0;
};

/// A `LayerCall` as a file has it.
struct FileCall {
  std::vector<FileLink> inputs{};
  std::optional<FileLink> mask{};
  std::optional<bool> training{};
  std::vector<Argument> arguments{};
};

/// The links in a value of any depth, which may be null.
std::vector<FileLink> links_in(const nlohmann::json* value);

/// `keywords` are those that an operation has in its config. They are null for a layer.
FileCall read_call(const nlohmann::json& node, const nlohmann::json* keywords);

/// A call without `arguments` gets the form that TensorFlow.js reads, and any other gets Keras 3's.
nlohmann::json write_call(const FileCall& call);
nlohmann::json write_link(const FileLink& link);

}  // namespace fragflow
