#include "glsl/text.h"

#include <algorithm>

namespace fragflow::glsl {
namespace {

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool starts_word(char c) { return is_word_character(c) || c == '$'; }

}  // namespace

bool is_identifier(std::string_view name) {
  return !name.empty() && name.front() > '9' && name.front() != '_' && name.back() != '_' &&
         name.find("__") == std::string_view::npos && std::all_of(name.begin(), name.end(), is_word_character);
}

std::string_view first_token(std::string_view code) {
  const auto through = [&](std::string_view end) { return std::min(code.find(end, 2), code.size()) + end.size(); };
  if (code.starts_with("//")) return code.substr(0, code.find('\n'));
  if (code.starts_with("/*")) return code.substr(0, through("*/"));
  if (code.starts_with("${")) return code.substr(0, through("}"));
  if (code.empty() || !starts_word(code[0])) return code.substr(0, 1);
  return {code.begin(), std::find_if_not(code.begin() + 1, code.end(), is_word_character)};
}

Words words_of(std::string_view code, Words earlier) {
  while (!code.empty()) {
    const std::string_view token = first_token(code);
    code.remove_prefix(token.size());
    if (!starts_word(token[0])) continue;
    earlier[token] |= code.substr(std::min(code.find_first_not_of(' '), code.size())).starts_with('(');
  }
  return earlier;
}

std::string fill(std::string_view code, const Bindings& bindings) {
  std::string filled;
  std::size_t copied = 0;
  for (std::size_t at = 0, end = 0; at < code.size(); at = end) {
    const std::string_view token = first_token(code.substr(at));
    end = at + token.size();
    const bool follows_dot = at > 0 && code[at - 1] == '.';
    if (!starts_word(token[0]) || (follows_dot && token.find_first_of("$_") == std::string_view::npos)) continue;
    const std::string_view name = token.starts_with("${") ? token.substr(2, token.size() - 3) : token.substr(1);
    const auto bound = std::find_if(bindings.begin(), bindings.end(), [&](const Binding& binding) {
      return binding.key[0] == token[0] && std::string_view{binding.key}.substr(1) == name;
    });
    if (bound == bindings.end()) continue;
    filled.append(code, copied, at - copied).append(bound->text);
    copied = end;
  }
  filled.append(code, copied);
  return filled;
}

std::string repeat(int count, std::string_view separator, std::string_view pattern) {
  std::string repeated;
  for (int i = 0; i < count; ++i) repeated.append(i > 0 ? separator : "").append(fill(pattern, {{"$i", i}}));
  return repeated;
}

std::string coords_type(int rank) {
  return fill(rank <= 1 ? "int" : rank <= 4 ? "ivec$rank" : "int[$rank]", {{"$rank", rank}});
}

}  // namespace fragflow::glsl
