#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace fragflow {

inline constexpr std::int64_t kMaxJsonBytes = std::int64_t{1} << 28;
inline constexpr int kMaxJsonDepth = 128;

/// Parses UTF-8 JSON, with or without a byte-order mark. Text past either limit is refused before any is parsed, as
/// `resource_exhausted`; bad text is `invalid_argument`. The caller puts the file's name in front.
nlohmann::json parse_json(std::string_view text);

/// The value as JSON on one line, with any invalid UTF-8 replaced.
std::string dump_json(const nlohmann::json& value);

/// The start of `dump_json`, short enough for an error message.
std::string json_excerpt(const nlohmann::json& value);

}  // namespace fragflow
