#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace fragflow {

inline constexpr std::int64_t kMaxJsonBytes = std::int64_t{1} << 28;
inline constexpr int kMaxJsonDepth = 128;
inline constexpr std::int64_t kMaxJsonValues = std::int64_t{1} << 24;

/// Takes an item of a list for itself, or leaves it there by giving false.
using JsonItemTaker = std::function<bool(const nlohmann::json& item)>;

struct JsonOptions {
  /// The most values that the result may hold. Each costs up to 200 bytes, however short its text.
  std::int64_t max_values = kMaxJsonValues;
  /// Asked at the start of each list that is an object's member, with the key of the outermost object that it lies
  /// under and its own. If it gives a taker, that sees the list's scalars. `list` keeps its address in the result.
  std::function<JsonItemTaker(std::string_view top_key, std::string_view key, const nlohmann::json& list)> on_list{};
  /// Whether a bare `NaN`, `Infinity` or `-Infinity`, as Python writes them, is a number.
  bool takes_non_finite = false;
};

/// Parses UTF-8 JSON, with or without a byte-order mark. Text past a limit is `resource_exhausted`, and bad text is
/// `invalid_argument`. The caller puts the file's name in front.
nlohmann::json parse_json(std::string_view text, const JsonOptions& options = {});

/// Empties a parsed value without allocating. Its own destructor allocates, and so aborts when memory has run out.
void dismantle_json(nlohmann::json& value) noexcept;

/// The value as JSON on one line, with any invalid UTF-8 replaced.
std::string dump_json(const nlohmann::json& value);

/// The start of `dump_json`, short enough for an error message.
std::string json_excerpt(const nlohmann::json& value);

}  // namespace fragflow
