#include "runtime/core/attr_reader.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.h"

namespace fragflow {
namespace {

[[noreturn]] void refuse_attr(std::string_view name, const nlohmann::json& value, std::string_view expected) {
  constexpr std::size_t kShown = 60;
  const std::string text = value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  throw invalid_argument("{} is {}{}, expected {}", name, text.substr(0, kShown), text.size() > kShown ? "..." : "",
                         expected);
}

double attr_number(std::string_view name, const nlohmann::json& value) {
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (value == "Infinity") return std::numeric_limits<double>::infinity();
  if (value == "-Infinity") return -std::numeric_limits<double>::infinity();
  refuse_attr(name, value, "a number");
}

int attr_int(std::string_view name, const nlohmann::json& value) {
  const double number = value.is_number() ? value.get<double>() : 0.5;
  if (number != std::floor(number) || number < std::numeric_limits<int>::min() ||
      number > std::numeric_limits<int>::max()) {
    refuse_attr(name, value, "an integer of 32 bits");
  }
  return static_cast<int>(number);
}

std::string attr_string(std::string_view name, const nlohmann::json& value) {
  if (!value.is_string()) refuse_attr(name, value, "a string");
  return value.get<std::string>();
}

std::array<int, 2> attr_pair(std::string_view name, const nlohmann::json& value) {
  if (!value.is_array() || value.size() != 2) refuse_attr(name, value, "[before, after] for each axis");
  return {attr_int(name, value[0]), attr_int(name, value[1])};
}

template <typename T, typename Read>
void read_attr_list(std::string_view name, const nlohmann::json& value, std::vector<T>& list, Read read_item) {
  if (value.is_object()) refuse_attr(name, value, "a list");
  list.clear();
  // Iterating over a lone item gives that item.
  for (const nlohmann::json& item : value) list.push_back(static_cast<T>(read_item(name, item)));
}

}  // namespace

bool AttrReader::has(std::string_view name) const { return attrs_.contains(name) && !at(name).is_null(); }

bool AttrReader::is_list(std::string_view name) const { return has(name) && at(name).is_array(); }

bool AttrReader::is_string(std::string_view name) const { return has(name) && at(name).is_string(); }

std::vector<std::string> AttrReader::unread() const {
  std::vector<std::string> names;
  for (const auto& member : attrs_.items()) {
    if (!member.value().is_null() && !asked_.contains(member.key())) names.push_back(member.key());
  }
  return names;
}

void AttrReader::refuse_missing(std::string_view name) { throw invalid_argument("attribute {} is missing", name); }

const nlohmann::json& AttrReader::at(std::string_view name) const { return attrs_.at(name); }

std::size_t AttrReader::index_among(std::string_view name, std::span<const std::string_view> names) const {
  const auto found = std::find(names.begin(), names.end(), attr_string(name, at(name)));
  if (found == names.end()) refuse_attr(name, at(name), fmt::format("one of {}", fmt::join(names, ", ")));
  return found - names.begin();
}

void AttrReader::read(std::string_view name, bool& field) const {
  if (!at(name).is_boolean()) refuse_attr(name, at(name), "true or false");
  field = at(name).get<bool>();
}

void AttrReader::read(std::string_view name, int& field) const { field = attr_int(name, at(name)); }

void AttrReader::read(std::string_view name, std::uint64_t& field) const {
  if (!at(name).is_number_integer()) refuse_attr(name, at(name), "an integer");
  field = at(name).get<std::uint64_t>();
}

void AttrReader::read(std::string_view name, float& field) const {
  field = static_cast<float>(attr_number(name, at(name)));
}

void AttrReader::read(std::string_view name, double& field) const { field = attr_number(name, at(name)); }

void AttrReader::read(std::string_view name, std::string& field) const { field = attr_string(name, at(name)); }

void AttrReader::read(std::string_view name, DType& field) const {
  constexpr std::array kAll{DType::float32, DType::int32, DType::boolean, DType::complex64};
  std::array<std::string_view, kAll.size()> names;
  std::transform(kAll.begin(), kAll.end(), names.begin(), [](DType dtype) { return to_string(dtype); });
  field = kAll[index_among(name, names)];
}

void AttrReader::read(std::string_view name, std::vector<int>& field) const {
  read_attr_list(name, at(name), field, attr_int);
}

void AttrReader::read(std::string_view name, std::vector<float>& field) const {
  read_attr_list(name, at(name), field, attr_number);
}

void AttrReader::read(std::string_view name, std::vector<std::string>& field) const {
  read_attr_list(name, at(name), field, attr_string);
}

void AttrReader::read(std::string_view name, std::vector<std::array<int, 2>>& field) const {
  read_attr_list(name, at(name), field, attr_pair);
}

void AttrReader::read(std::string_view name, Shape& field) const {
  std::vector<int> dims;
  read(name, dims);
  field = std::move(dims);
}

void AttrReader::read_extent(std::string_view name, std::span<int> field) const {
  const nlohmann::json& value = at(name);
  if (value.is_array() && value.size() != field.size())
    refuse_attr(name, value, fmt::format("one number or {}", field.size()));
  for (std::size_t axis = 0; axis < field.size(); ++axis)
    field[axis] = attr_int(name, value.is_array() ? value[axis] : value);
}

}  // namespace fragflow
