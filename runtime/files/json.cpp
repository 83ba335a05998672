#include "runtime/files/json.h"

#include <nlohmann/json.hpp>

#include "base/errors.h"

namespace fragflow {
namespace {

// The parser needs no stack, but copying, comparing and printing its result do.
void check_json_depth(std::string_view text) {
  std::int64_t depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      throw resource_exhausted("the JSON is nested deeper than the limit of {} levels", kMaxJsonDepth);
    }
  }
}

std::string shortened_text(std::string_view text, std::size_t length) {
  return text.size() <= length ? std::string{text} : fmt::format("{}...", text.substr(0, length));
}

}  // namespace

nlohmann::json parse_json(std::string_view text) {
  if (std::ssize(text) > kMaxJsonBytes) {
    throw resource_exhausted("the JSON is longer than the limit of {} bytes", kMaxJsonBytes);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw invalid_argument("the JSON is in UTF-16, expected UTF-8");
  }
  check_json_depth(text);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();  // It starts with the parser's own code, in brackets.
    throw invalid_argument("bad JSON: {}", shortened_text(message.substr(message.find("] ") + 2), 240));
  }
}

std::string dump_json(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string json_excerpt(const nlohmann::json& value) { return shortened_text(dump_json(value), 60); }

}  // namespace fragflow
