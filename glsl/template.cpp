#include "glsl/template.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <sstream>
#include <utility>

#include "base/errors.h"

namespace fragflow::glsl {
namespace {

constexpr int kMaxUnrolledPasses = 256;
constexpr std::string_view kUnrollPragma = "#pragma unroll";

/// Copies filled code, while it writes out the loops under `#pragma unroll` and counts the others.
class LoopWriter {
 public:
  LoopWriter(const Template& source, std::string_view code) : source_{source}, rest_{code} {}

  /// Copies up to the bracket that closes one which has just been taken, and drops it. By default, to the end.
  std::string copy(std::string_view opener = {}, std::string_view closer = {}) {
    const int first_line = line_;
    std::string out;
    for (int depth = 0; !rest_.empty();) {
      if (rest_.starts_with(kUnrollPragma)) {
        out += unrolled_loop();
        continue;
      }
      const std::string_view token = take();
      if (token == closer && depth-- == 0) return out;
      if (token == opener) ++depth;
      if (token[0] == '$') throw invalid_argument("line {}: {} is neither a constant nor a uniform", line_, token);
      if (token == "while") throw invalid_argument("line {}: a `while` loop cannot be counted, expected `for`", line_);
      // Strict compilers refuse such characters even in a comment, and a backslash would make it longer.
      for (const char c : token) out += is_comment(token) && (c == '\\' || (c & 0x80) != 0) ? '?' : c;
      if (token == "(" && previous_ == "for" && source_.count_loops) {
        out += copy("(", ")");
        out += previous_ == ";" ? "++ff_iterations)" : ", ++ff_iterations)";
        if (opener == "(") --depth;
      }
    }
    if (!opener.empty()) throw invalid_argument("line {}: the loop's `{}` has no `{}`", first_line, opener, closer);
    return out;
  }

 private:
  std::string_view take() {
    const std::string_view token = first_token(rest_);
    rest_.remove_prefix(token.size());
    line_ += static_cast<int>(std::count(token.begin(), token.end(), '\n'));
    if (!is_comment(token) && token.find_first_of(" \t\r\n") != 0) previous_ = std::exchange(current_, token);
    return token;
  }

  std::string unrolled_loop() {
    const int pragma_line = line_;
    rest_.remove_prefix(kUnrollPragma.size());
    std::array<std::string_view, 16> words;
    for (std::string_view& word : words) {
      do word = take();
      while (!word.empty() && word.data() != current_.data());
    }
    const std::string_view n = words[3];
    if (words != decltype(words){"for", "(", "int", n, "=", "0", ";", n, "<", words[9], ";", "+", "+", n, ")", "{"}) {
      throw invalid_argument("line {}: expected `for (int n = 0; n < COUNT; ++n) {{ ... }}` after {}", pragma_line,
                             kUnrollPragma);
    }
    const int passes = unrolled_count(words[9]);
    if (passes < 0 || passes > kMaxUnrolledPasses) {
      throw invalid_argument(
          "line {}: the unrolled count is {}, expected a number, BLOCK, RANK or a $constant, 0 to {}", pragma_line,
          words[9], kMaxUnrolledPasses);
    }
    std::string pass = fill("\n#line $line\n{ const int $n = $i;", {{"$line", line_}, {"$n", n}});
    pass += copy("{", "}") + '}';
    return '{' + repeat(passes, "", pass) + fill("\n#line $line\n}", {{"$line", line_}});
  }

  /// Negative if it is not known.
  int unrolled_count(std::string_view count) const {
    if (count == "BLOCK" || count == "RANK") return count == "BLOCK" ? source_.block : source_.rank;
    for (const auto& [name, value] : source_.constants) {
      if (count == std::string{source_.prefix} + name && parameter_type(value) == "int") return value.words()[0];
    }
    int passes = -1;
    return std::from_chars(count.data(), count.data() + count.size(), passes).ptr == count.data() + count.size()
               ? passes
               : -1;
  }

  const Template& source_;
  std::string_view rest_;
  int line_ = 1;
  /// The last two tokens that were neither space nor comment.
  std::string_view previous_;
  std::string_view current_;
};

std::string literal(ShaderValue::Type type, std::int32_t word) {
  if (type == ShaderValue::Type::boolean) return word != 0 ? "true" : "false";
  if (type == ShaderValue::Type::integer) return std::to_string(word);
  const auto real = std::bit_cast<float>(word);
  return std::isfinite(real) ? fmt::format("{:.8e}", real) : fill("intBitsToFloat($bits)", {{"$bits", word}});
}

/// The part of a line of a driver's log that names a line of the shader.
struct LogPlace {
  std::size_t start = 0;
  std::size_t length = 0;
  int line = 0;
};

/// Drivers write "0:12", "0(12)" or "0:12(5)". The column is of no use, as `$name`s have been replaced.
LogPlace find_log_place(std::string_view text, const Words& words) {
  const auto zero = words.find("0");
  if (zero == words.end() || zero->first.data() == &text.back()) return {};
  LogPlace place{static_cast<std::size_t>(zero->first.data() - text.data())};
  text.remove_prefix(place.start);
  if (text[1] != ':' && text[1] != '(') return {};
  place.length = std::from_chars(text.data() + 2, text.data() + text.size(), place.line).ptr - text.data();
  if (text.find_first_of("()", place.length) == place.length) place.length = text.find(')', place.length) + 1;
  return place;
}

/// The lines around one, and the types of the parameters in it, since GLSL ES turns no int into a float.
std::string quote_lines(const ProgramSpec& spec, int fault) {
  std::string lines;
  std::string types;
  std::istringstream code{joined_code(spec)};
  int number = 0;
  for (std::string line; std::getline(code, line);) {
    if (std::abs(++number - fault) <= 2)
      lines += fmt::format("\n{} {:3} | {}", number == fault ? '>' : ' ', number, line);
    if (number != fault) continue;
    const Words words = words_of(line);
    for (const auto* parameters : {&spec.constants, &spec.uniforms}) {
      for (const auto& [name, value] : *parameters) {
        if (words.contains('$' + name)) types += fmt::format("\n${} has the type {}", name, parameter_type(value));
      }
    }
  }
  return lines + types;
}

}  // namespace

std::string expand(const Template& source) {
  const Words words = words_of(source.code);
  Bindings bindings = source.renamed;
  for (const auto parameters : {source.constants, source.uniforms}) {
    for (const auto& [name, value] : parameters) {
      const std::string key = '$' + name;
      if (!is_identifier(name)) throw invalid_argument("'{}' is no GLSL name for a parameter", name);
      if (fill(key, bindings) != key) throw invalid_argument("{} is bound twice", key);
      if (!words.contains(key)) throw invalid_argument("{} is bound but never used", key);
      bindings.emplace_back(key, std::string{source.prefix} + name);
    }
  }
  for (const auto& [word, is_called] : words) {
    if (word.starts_with("ff_")) bindings.emplace_back(word, "ff_" + std::string{word});
  }
  return LoopWriter{source, fill(source.code, bindings)}.copy();
}

std::string joined_code(const ProgramSpec& spec) {
  std::string code;
  for (const ShaderPiece& piece : spec.pieces) code += piece.text();
  return code + spec.user_code;
}

std::string parameter_type(const ShaderValue& value) {
  const bool is_integer = value.type() != ShaderValue::Type::real;
  const auto size = static_cast<int>(value.words().size());
  if (value.type() == ShaderValue::Type::boolean) return "bool";
  const std::string_view vector = is_integer ? "ivec$size" : "vec$size";
  return fill(!value.is_list()         ? "$item"
              : size >= 2 && size <= 4 ? vector
                                       : "$item[$size]",
              {{"$item", value_type(is_integer)}, {"$size", size}});
}

std::string declare_constant(std::string_view name, const ShaderValue& value) {
  std::string items;
  for (const std::int32_t word : value.words()) items += (items.empty() ? "" : ", ") + literal(value.type(), word);
  return fill("const $type $name = $type($items);\n",
              {{"$type", parameter_type(value)}, {"$name", name}, {"$items", items}});
}

std::string explain_log(std::string_view log, const ProgramSpec& spec) {
  std::string message;
  int fault = 0;
  std::istringstream log_lines{std::string{log}};
  for (std::string line; std::getline(log_lines, line);) {
    const Words words = words_of(line);
    if (words.contains("warning") || words.contains("WARNING") || line.empty()) continue;
    const LogPlace place = find_log_place(line, words);
    if (fault == 0) fault = place.line;
    if (place.line != 0 && place.line < kFirstGeneratedLine)
      line.replace(place.start, place.length, fmt::format("{}:{}", spec.name, place.line));
    message += (message.empty() ? "" : "\n") + line;
  }
  if (fault >= kFirstGeneratedLine)
    return message + "\nThat is in generated code: is the last line unfinished, or a name taken that it uses?";
  return fault == 0 ? message : message + quote_lines(spec, fault);
}

}  // namespace fragflow::glsl
