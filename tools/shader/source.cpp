#include "tools/shader/source.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/errors.h"
#include "glsl/text.h"

namespace fragflow::tools {
namespace {

struct SourceToken {
  std::string_view text;
  int line = 0;
};
using SourceTokens = std::span<const SourceToken>;

std::string with_plain_lines(std::string_view saved) {
  if (saved.find('\0') != std::string_view::npos) {
    throw invalid_argument("it holds zero bytes, as UTF-16 and binary files do, expected GLSL in ASCII or UTF-8");
  }
  if (constexpr std::string_view kMark = "\xEF\xBB\xBF"; saved.starts_with(kMark)) saved.remove_prefix(kMark.size());
  std::string text;
  for (std::size_t at = 0; at < saved.size(); ++at) {
    if (saved.substr(at, 2) != "\r\n") text += saved[at] == '\r' ? '\n' : saved[at];
  }
  return text;
}

/// All but spaces and comments.
std::vector<SourceToken> source_tokens(std::string_view code) {
  std::vector<SourceToken> tokens;
  for (int line = 1; !code.empty();) {
    const std::string_view token = glsl::first_token(code);
    code.remove_prefix(token.size());
    if (token.starts_with("/*") && !token.substr(2).ends_with("*/"))
      throw invalid_argument("line {}: the comment has no `*/`", line);
    if ((token[0] & 0x80) != 0)
      throw invalid_argument("line {}: a character is not ASCII, which only those of a comment may be", line);
    if (!glsl::is_comment(token) && token.find_first_of(" \t\n\v\f") != 0) tokens.push_back({token, line});
    line += static_cast<int>(std::ranges::count(token, '\n'));
  }
  return tokens;
}

/// How many of the first tokens are a `#version` or a default precision. A lower one would hold for generated code too.
std::size_t preamble_length(SourceTokens tokens) {
  if (tokens.size() >= 4 && tokens[0].text == "precision" && tokens[3].text == ";") return 4;
  if (tokens.size() < 2 || tokens[0].text != "#" || tokens[1].text != "version") return 0;
  std::string directive = "#version";
  std::size_t length = 2;
  for (; length < tokens.size() && tokens[length].line == tokens[0].line; ++length)
    directive.append(" ").append(tokens[length].text);
  if (directive != "#version 300 es")
    throw invalid_argument("line {}: it has `{}`, expected `#version 300 es` or no version", tokens[0].line, directive);
  return length;
}

/// Nothing would set or read such a variable.
void refuse_interface_variables(SourceTokens tokens) {
  int parentheses = 0;
  int directive_line = 0;
  for (const auto& [text, line] : tokens) {
    if (text == "#") directive_line = line;
    parentheses += text == "(" ? 1 : text == ")" ? -1 : 0;
    if (text == "uniform") {
      throw invalid_argument(
          "line {}: nothing would set this `uniform`. Write $name and bind it, or read an input "
          "with get_x",
          line);
    }
    if ((text == "in" || text == "out") && parentheses == 0 && line != directive_line) {
      throw invalid_argument("line {}: it declares an `{}` variable, expected output_coords and set_output", line,
                             text);
    }
  }
}

/// A driver would notice only in the generated code that follows.
void refuse_open_brace(SourceTokens tokens) {
  std::vector<int> open;
  for (const auto& [text, line] : tokens) {
    if (text == "endif" || text == "define") return;  // Only the preprocessor knows which braces count.
    if (text == "{") open.push_back(line);
    if (text == "}" && !open.empty()) open.pop_back();
  }
  if (!open.empty()) throw invalid_argument("line {}: the `{{` has no `}}`", open.back());
}

}  // namespace

std::string user_code_of(std::string_view saved) {
  const std::string text = with_plain_lines(saved);
  const std::vector<SourceToken> tokens = source_tokens(text);
  std::string code = text;
  for (SourceTokens rest = tokens; !rest.empty(); rest = rest.subspan(1)) {
    for (const SourceToken& token : rest.first(preamble_length(rest)))
      std::fill_n(code.begin() + (token.text.data() - text.data()), token.text.size(), ' ');
  }
  refuse_interface_variables(tokens);
  refuse_open_brace(tokens);
  if (std::ranges::count(tokens, "main", &SourceToken::text) == 0) throw invalid_argument("it has no `void main()`");
  return code;
}

}  // namespace fragflow::tools
