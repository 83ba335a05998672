#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace fragflow::glsl {

/// Whether `name` is letters, digits and single underscores, starting with a letter.
bool is_identifier(std::string_view name);

/// What `code` starts with: a comment, a word, a `$name` or `${name}`, or else one character.
std::string_view first_token(std::string_view code);
inline bool is_comment(std::string_view token) { return token.size() > 1 && token[0] == '/'; }

/// The words and `$name`s outside comments, where each first stands, and whether a `(` ever follows it.
using Words = std::unordered_map<std::string_view, bool>;
Words words_of(std::string_view code, Words earlier = {});

/// The text that stands for a `$name` or for a word.
struct Binding {
  Binding(std::string_view key, std::string_view text) : key{key}, text{text} {}
  Binding(std::string_view key, int number) : key{key}, text{std::to_string(number)} {}

  std::string key;
  std::string text;
};
using Bindings = std::vector<Binding>;

/// The one way to template GLSL: replaces each key by the text of its first binding. Write `${name}` where a word goes
/// on after it. Comments, swizzles, unbound names and the texts that are put in stay as they are.
std::string fill(std::string_view code, const Bindings& bindings);

/// `pattern` for each `$i` from 0 up to `count`, with `separator` between.
std::string repeat(int count, std::string_view separator, std::string_view pattern);

/// The type of `rank` coordinates: `int`, `ivec2` to `ivec4`, then an array.
std::string coords_type(int rank);

/// The GLSL types of a value, and of four.
inline std::string_view value_type(bool is_integer) { return is_integer ? "int" : "float"; }
inline std::string_view texel_type(bool is_integer) { return is_integer ? "ivec4" : "vec4"; }

}  // namespace fragflow::glsl
