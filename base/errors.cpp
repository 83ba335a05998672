#include <nlohmann/json.hpp>
#include <string>

#include "fragflow/error.h"

namespace fragflow {
namespace {

/// Messages quote paths and files, which may hold any bytes, and cut them anywhere.
std::string as_valid_utf8(const std::string& text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace

Error::Error(ErrorCode code, const std::string& message) : std::runtime_error{as_valid_utf8(message)}, code_{code} {}

}  // namespace fragflow
