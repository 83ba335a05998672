#include "glsl/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace fragflow::glsl {

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool is_identifier(std::string_view name) {
  return !name.empty() && name.front() > '9' && name.front() != '_' && name.back() != '_' &&
         name.find("__") == std::string_view::npos && std::all_of(name.begin(), name.end(), is_word_character);
}

std::size_t find_word(std::string_view code, std::string_view word, std::size_t from) {
  for (std::size_t at = code.find(word, from); at != std::string_view::npos; at = code.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    const bool starts = at == 0 || !is_word_character(code[at - 1]);
    if (starts && (end == code.size() || !is_word_character(code[end]))) return at;
  }
  return std::string_view::npos;
}

std::string fill(std::string_view text, std::initializer_list<std::pair<std::string_view, std::string_view>> values) {
  std::string filled{text};
  for (const auto& [key, value] : values) {
    const std::string mark = fmt::format("<{}>", key);
    for (std::size_t at = filled.find(mark); at != std::string::npos; at = filled.find(mark, at + value.size())) {
      filled.replace(at, mark.size(), value);
    }
  }
  return filled;
}

std::string join(int count, std::string_view separator, const std::function<std::string(int)>& item) {
  std::string joined;
  for (int i = 0; i < count; ++i) {
    if (i > 0) joined += separator;
    joined += item(i);
  }
  return joined;
}

std::string coords_type(int rank) {
  if (rank <= 1) return "int";
  return rank <= 4 ? fmt::format("ivec{}", rank) : fmt::format("int[{}]", rank);
}

}  // namespace fragflow::glsl
