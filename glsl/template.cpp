#include "glsl/template.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <set>
#include <sstream>

#include "base/errors.h"
#include "glsl/text.h"

namespace fragflow::glsl {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr int kMaxUnrolledPasses = 256;

int lines_in(std::string_view text) { return static_cast<int>(std::count(text.begin(), text.end(), '\n')); }

/// Blanks comments, which may hold a `$`, a bracket, or characters that strict compilers refuse.
std::string without_comments(std::string_view text) {
  std::string code{text};
  for (std::size_t at = code.find('/'); at != kNowhere && at + 1 < code.size(); at = code.find('/', at + 1)) {
    if (code[at + 1] != '/' && code[at + 1] != '*') continue;
    const bool is_block = code[at + 1] == '*';
    const std::size_t close = code.find(is_block ? "*/" : "\n", at + 2);
    const std::size_t length = close == kNowhere ? kNowhere : close - at + (is_block ? 2 : 0);
    code.replace(at, length, " " + std::string(lines_in(std::string_view{code}.substr(at, length)), '\n'));
  }
  return code;
}

/// The bracket that closes the one at `open`, or `kNowhere`.
std::size_t closing_bracket(std::string_view code, std::size_t open) {
  if (open == kNowhere) return kNowhere;
  const char opener = code[open];
  const char closer = opener == '(' ? ')' : '}';
  int depth = 0;
  for (std::size_t at = open; at < code.size(); ++at) {
    if (code[at] == opener) ++depth;
    if (code[at] == closer && --depth == 0) return at;
  }
  return kNowhere;
}

const ShaderParameter* parameter_named(std::span<const ShaderParameter> parameters, std::string_view name) {
  const auto found = std::find_if(parameters.begin(), parameters.end(), [&](const auto& p) { return p.name == name; });
  return found == parameters.end() ? nullptr : &*found;
}

int unroll_count(const Template& source, std::string_view count, int line) {
  int passes = -1;
  const ShaderParameter* constant = count[0] == '$' ? parameter_named(source.constants, count.substr(1)) : nullptr;
  if (count == "BLOCK") {
    passes = source.block;
  } else if (count == "RANK") {
    passes = source.rank;
  } else if (constant != nullptr && constant->value.type() == ShaderValue::Type::integer &&
             !constant->value.is_list()) {
    passes = constant->value.words()[0];
  } else if (std::from_chars(count.data(), count.data() + count.size(), passes).ptr != count.data() + count.size()) {
    passes = -1;
  }
  if (passes < 0 || passes > kMaxUnrolledPasses) {
    throw invalid_argument("line {}: the unrolled count is {}, expected a number, BLOCK, RANK or a $constant, 0 to {}",
                           line, count, kMaxUnrolledPasses);
  }
  return passes;
}

/// Writes out each loop under `#pragma unroll`. `code` starts on `line`.
std::string unroll_loops(const Template& source, std::string_view code, int line) {
  constexpr std::string_view kPragma = "#pragma unroll";
  std::string out;
  for (std::size_t at = code.find(kPragma); at != kNowhere; at = code.find(kPragma)) {
    const std::size_t open = code.find('{', at);
    const std::size_t close = closing_bracket(code, open);
    const std::string header{code.substr(at + kPragma.size(), open - at - kPragma.size())};
    std::array<std::array<char, 64>, 4> words{};
    int length = 0;
    std::sscanf(header.c_str(), " for ( int %63[^ =] = 0 ; %63[^ <] < %63[^ ;] ; ++ %63[^ )] ) %n", words[0].data(),
                words[1].data(), words[2].data(), words[3].data(), &length);
    const int pragma_line = line + lines_in(code.substr(0, at));
    if (close == kNowhere || length == 0 || header.size() != static_cast<std::size_t>(length) || words[0] != words[1] ||
        words[0] != words[3]) {
      throw invalid_argument("line {}: expected `for (int n = 0; n < COUNT; ++n) {{ ... }}` after {}", pragma_line,
                             kPragma);
    }
    const int body_line = line + lines_in(code.substr(0, open));
    const std::string body = unroll_loops(source, code.substr(open + 1, close - open - 1), body_line);
    out += code.substr(0, at);
    out += '{';
    for (int pass = 0, passes = unroll_count(source, words[2].data(), pragma_line); pass < passes; ++pass) {
      out += fmt::format("\n#line {}\n{{ const int {} = {};{}}}", body_line, words[0].data(), pass, body);
    }
    line += lines_in(code.substr(0, close));
    out += fmt::format("\n#line {}\n}}", line);
    code.remove_prefix(close + 1);
  }
  return out += code;
}

void count_loop_passes(std::string& code) {
  for (std::size_t at = find_word(code, "for"); at != kNowhere; at = find_word(code, "for", at + 1)) {
    const std::size_t close = closing_bracket(code, code.find('(', at));
    if (close == kNowhere) return;
    const bool has_step = code[code.find_last_not_of(" \t\r\n", close - 1)] != ';';
    code.insert(close, has_step ? ", ++ff_iterations" : "++ff_iterations");
  }
}

std::size_t word_end(std::string_view code, std::size_t at) {
  while (at < code.size() && is_word_character(code[at])) ++at;
  return at;
}

void check_parameters(const Template& source, std::string_view code) {
  std::set<std::string_view> bound;
  for (const auto parameters : {source.constants, source.uniforms}) {
    for (const ShaderParameter& parameter : parameters) {
      if (!is_identifier(parameter.name))
        throw invalid_argument("'{}' is no GLSL name for a parameter", parameter.name);
      if (!bound.insert(parameter.name).second) throw invalid_argument("${} is bound twice", parameter.name);
      if (!mentions(code, '$' + parameter.name)) throw invalid_argument("${} is bound but never used", parameter.name);
    }
  }
  for (std::size_t at = code.find('$'); at != kNowhere; at = code.find('$', at + 1)) {
    const std::string_view name = code.substr(at + 1, word_end(code, at + 1) - at - 1);
    if (!bound.contains(name)) {
      throw invalid_argument("line {}: ${} is neither a constant nor a uniform", 1 + lines_in(code.substr(0, at)),
                             name);
    }
  }
}

std::string literal(ShaderValue::Type type, std::int32_t word) {
  if (type == ShaderValue::Type::boolean) return word != 0 ? "true" : "false";
  if (type == ShaderValue::Type::integer) return std::to_string(word);
  const auto real = std::bit_cast<float>(word);
  return std::isfinite(real) ? fmt::format("{:.8e}", real) : fmt::format("intBitsToFloat({})", word);
}

}  // namespace

std::string expand(const Template& source) {
  std::string code = without_comments(source.code);
  check_parameters(source, code);
  if (const std::size_t at = find_word(code, "while"); at != kNowhere) {
    throw invalid_argument("line {}: a `while` loop cannot be counted, expected `for`",
                           1 + lines_in(code.substr(0, at)));
  }
  code = unroll_loops(source, code, 1);
  if (source.count_loops) count_loop_passes(code);
  std::string plain;
  for (const char c : code) plain += c == '$' ? source.prefix : std::string_view{&c, 1};
  return plain;
}

std::string parameter_type(const ShaderValue& value) {
  const bool is_real = value.type() == ShaderValue::Type::real;
  const std::size_t size = value.words().size();
  if (value.type() == ShaderValue::Type::boolean) return "bool";
  if (!value.is_list()) return is_real ? "float" : "int";
  if (size >= 2 && size <= 4) return fmt::format("{}vec{}", is_real ? "" : "i", size);
  return fmt::format("{}[{}]", is_real ? "float" : "int", size);
}

std::string declare_constant(std::string_view name, const ShaderValue& value) {
  const auto words = value.words();
  const std::string items =
      join(static_cast<int>(words.size()), ", ", [&](int i) { return literal(value.type(), words[i]); });
  return fmt::format("const {0} {1} = {0}({2});\n", parameter_type(value), name, items);
}

std::string explain_log(std::string_view log, std::string_view code) {
  std::string message;
  int fault = 0;
  std::istringstream log_lines{std::string{log}};
  for (std::string line; std::getline(log_lines, line);) {
    if (mentions(line, "warning") || mentions(line, "WARNING") || line.empty()) continue;
    message += (message.empty() ? "" : "\n") + line;
    // Drivers write a place as "0:12" or "0(12)".
    const std::size_t place = find_word(line, "0");
    if (fault == 0 && place != kNowhere && place + 2 < line.size()) {
      std::from_chars(line.data() + place + 2, line.data() + line.size(), fault);
    }
  }
  std::istringstream code_lines{std::string{code}};
  int number = 0;
  for (std::string line; fault != 0 && std::getline(code_lines, line);) {
    if (std::abs(++number - fault) <= 2)
      message += fmt::format("\n{} {:3} | {}", number == fault ? '>' : ' ', number, line);
  }
  return message;
}

}  // namespace fragflow::glsl
