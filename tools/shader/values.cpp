#include "tools/shader/values.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "runtime/files/elements.h"

namespace fragflow::tools {
namespace {

/// Nothing unless every item is a whole `Number`.
template <typename Number>
std::optional<std::vector<Number>> parse_number_list(std::string_view text) {
  std::vector<Number> numbers;
  while (!text.empty()) {
    text.remove_prefix(std::min(text.find_first_not_of(" +"), text.size()));
    const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), numbers.emplace_back());
    text.remove_prefix(end - text.data());
    if (fault != std::errc{} || (!text.empty() && text[0] != ',')) return {};
    if (!text.empty()) text.remove_prefix(1);
  }
  return numbers;
}

ShaderValue parse_shader_value(std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  const bool is_list = text.find(',') != std::string_view::npos;
  const auto reals = parse_number_list<double>(text);
  if (!reals || reals->empty())
    throw invalid_argument("the value is '{}', expected true, false, a number, or numbers with commas", text);
  if (text.find_first_not_of("0123456789+-, ") == std::string_view::npos) {
    const auto integers = parse_number_list<int>(text);
    if (!integers) throw invalid_argument("the value {} does not fit int32", text);
    return is_list ? ShaderValue(*integers) : ShaderValue(integers->front());
  }
  std::vector<float> floats(reals->size());
  std::ranges::transform(*reals, floats.begin(), narrow_to_float);
  return is_list ? ShaderValue(floats) : ShaderValue(floats.front());
}

}  // namespace

ShaderParameter parse_shader_parameter(std::string_view binding) {
  const std::size_t equals = binding.find('=');
  if (equals == std::string_view::npos) throw invalid_argument("a parameter is '{}', expected NAME=VALUE", binding);
  const std::string name{binding.substr(0, equals)};
  try {
    return {name, parse_shader_value(binding.substr(equals + 1))};
  } catch (const Error& error) {
    throw within('$' + name, error);
  }
}

Shape parse_shape(std::string_view lengths) {
  const auto dims = parse_number_list<int>(lengths);
  if (!dims) throw invalid_argument("the shape is '{}', expected lengths with commas, as in 4,8", lengths);
  return *dims;
}

}  // namespace fragflow::tools
