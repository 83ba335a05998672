#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace fragflow::glsl {

bool is_word_character(char c);

/// Whether `name` is letters, digits and single underscores, starting with a letter.
bool is_identifier(std::string_view name);

/// Where `word` next stands in `code` as a whole word, or `npos`.
std::size_t find_word(std::string_view code, std::string_view word, std::size_t from = 0);
inline bool mentions(std::string_view code, std::string_view word) {
  return find_word(code, word) != std::string_view::npos;
}

/// Replaces each `<key>` in `text`.
std::string fill(std::string_view text, std::initializer_list<std::pair<std::string_view, std::string_view>> values);

/// `item(0)` to `item(count - 1)`, with `separator` between.
std::string join(int count, std::string_view separator, const std::function<std::string(int)>& item);

/// The type of `rank` coordinates: `int`, `ivec2` to `ivec4`, then an array.
std::string coords_type(int rank);

}  // namespace fragflow::glsl
