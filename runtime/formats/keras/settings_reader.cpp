#include "runtime/formats/keras/settings_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/shapes.h"

namespace fragflow {

const LayerSetting& SettingsReader::get(std::string_view key, const std::optional<LayerSetting>& fallback) const {
  const auto found = given_.find(key);
  if (found == given_.end() && !fallback) throw invalid_argument("{} is missing", key);
  note(key, found != given_.end() ? found->second : *fallback);
  return resolved_.find(key)->second;
}

void SettingsReader::fail(std::string_view key, std::string_view expected) const {
  const std::string actual = std::visit(
      []<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::vector<double>>) {
          return fmt::format("[{}]", fmt::join(value, ","));
        } else {
          return fmt::format("{}", value);
        }
      },
      resolved_.find(key)->second.value());
  throw invalid_argument("{} is {:.80}, expected {}", key, actual, expected);
}

std::vector<double> SettingsReader::list(std::string_view key, const std::optional<LayerSetting>& fallback) const {
  const LayerSetting::Value& value = get(key, fallback).value();
  if (const auto* one = std::get_if<double>(&value)) return {*one};
  if (const auto* many = std::get_if<std::vector<double>>(&value)) return *many;
  fail(key, "a number or a list of numbers");
}

bool SettingsReader::flag(std::string_view key, bool fallback) const {
  const bool* value = std::get_if<bool>(&get(key, fallback).value());
  if (value == nullptr) fail(key, "true or false");
  return *value;
}

std::vector<float> SettingsReader::numbers(std::string_view key, std::optional<double> fallback) const {
  std::vector<float> values;
  for (const double value : list(key, fallback)) {
    if (!(std::abs(value) <= std::numeric_limits<float>::max())) fail(key, "finite numbers");
    values.push_back(static_cast<float>(value));
  }
  return values;
}

float SettingsReader::number(std::string_view key, std::optional<double> fallback) const {
  const std::vector<float> values = numbers(key, fallback);
  if (values.size() != 1) fail(key, "one number");
  return values[0];
}

float SettingsReader::rate(std::string_view key, std::optional<double> fallback) const {
  const float value = number(key, fallback);
  if (value < 0 || value >= 1) fail(key, "at least 0 and less than 1");
  return value;
}

std::vector<int> SettingsReader::integers(std::string_view key, int least,
                                          const std::optional<LayerSetting>& fallback) const {
  std::vector<int> values;
  for (const double value : list(key, fallback)) {
    if (value != std::floor(value) || value < least || value > kMaxElements) {
      fail(key, least == kAnyInt ? "whole numbers" : fmt::format("whole numbers from {} to {}", least, kMaxElements));
    }
    values.push_back(static_cast<int>(value));
  }
  return values;
}

int SettingsReader::count(std::string_view key, std::optional<int> fallback) const {
  const std::vector<int> values = integers(key, 1, fallback);
  if (values.size() != 1) fail(key, "one number");
  return values[0];
}

std::vector<int> SettingsReader::extent(std::string_view key, int size, const std::optional<LayerSetting>& fallback,
                                        int least) const {
  std::vector<int> values = integers(key, least, fallback);
  if (values.size() == 1) values.assign(size, int{values[0]});
  if (std::ssize(values) != size) fail(key, size == 1 ? "one number" : fmt::format("1 or {} numbers", size));
  note(key, values);
  return values;
}

std::vector<int> SettingsReader::axes(std::string_view key, int rank,
                                      const std::optional<LayerSetting>& fallback) const {
  std::vector<int> values = integers(key, kAnyInt, fallback);
  for (int& value : values) value = normalize_axis(key, value, rank);
  std::sort(values.begin(), values.end());
  if (std::adjacent_find(values.begin(), values.end()) != values.end() || (!values.empty() && values[0] == 0)) {
    fail(key, "different axes after the batch's");
  }
  return values;
}

int SettingsReader::axis(std::string_view key, int rank) const {
  const std::vector<int> values = axes(key, rank, -1);
  if (values.size() != 1) fail(key, "one axis");
  const int chosen = values[0] == rank - 1 ? -1 : values[0];
  note(key, chosen);
  return chosen;
}

std::string SettingsReader::text(std::string_view key, const std::optional<LayerSetting>& fallback) const {
  const auto* value = std::get_if<std::string>(&get(key, fallback).value());
  if (value == nullptr) fail(key, "a name");
  return *value;
}

std::string SettingsReader::choice(std::string_view key, std::initializer_list<std::string_view> names) const {
  std::string value = text(key, std::string{*names.begin()});
  if (std::find(names.begin(), names.end(), value) == names.end()) {
    fail(key, fmt::format("one of {}", fmt::join(names, ", ")));
  }
  return value;
}

void SettingsReader::refuse_flag(std::string_view key) const {
  if (is_on(key)) throw unimplemented("{} is not supported", key);
}

}  // namespace fragflow
