#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/backend.h"

// The kinds of request in the batch protocol, and what they share.

namespace fragflow::tools {

/// What a request computed.
struct Outputs {
  Tensors tensors;
  /// One for each tensor. With names the reply holds an object, and without them a list.
  std::optional<std::vector<std::string>> names{};
};

/// A request with its inputs on the device. The server calls it once, and again for each `repeat`.
using Job = std::function<Outputs()>;

Job prepare_kernel_request(const Backend& backend, const nlohmann::json& request);
Job prepare_gradient_request(const Backend& backend, const nlohmann::json& request);

/// A field of a JSON object. Null if it is absent or holds null.
const nlohmann::json* find_field(const nlohmann::json& object, std::string_view name);
/// The same, but it throws if there is none.
const nlohmann::json& required_field(const nlohmann::json& object, std::string_view name);
/// A field that must be a string.
std::string string_field(const nlohmann::json& object, std::string_view name);

/// Uploads `{"dtype", "shape", "values"}` or `{"npy"}`. Errors start with `name`.
Tensor tensor_from_json(const Backend& backend, std::string_view name, const nlohmann::json& tensor);
/// The text of `{"dtype", "shape", "values"}`.
std::string tensor_to_json(const Tensor& tensor);

}  // namespace fragflow::tools
