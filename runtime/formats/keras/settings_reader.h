#pragma once

#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/conv_info.h"
#include "fragflow/layers.h"

namespace fragflow {

/// Reads a layer's settings with checks. It notes each value that it gives in `resolved`, which is what a saved file
/// holds and how unread settings are found. A setting that is read without a fallback must be there.
class SettingsReader {
 public:
  static constexpr int kAnyInt = std::numeric_limits<int>::min();

  SettingsReader(const LayerSettings& given, LayerSettings& resolved) : given_{given}, resolved_{resolved} {}

  bool has(std::string_view key) const { return given_.contains(key); }
  bool flag(std::string_view key, bool fallback) const;
  /// A flag that is off by default. If it is absent it is not noted, so a saved file does not gain it.
  bool is_on(std::string_view key) const { return has(key) && flag(key, false); }
  float number(std::string_view key, std::optional<double> fallback = {}) const;
  /// A number from 0 up to, but without, 1.
  float rate(std::string_view key, std::optional<double> fallback = {}) const;
  /// A number or a list of them.
  std::vector<float> numbers(std::string_view key, std::optional<double> fallback = {}) const;
  /// A whole number of at least 1.
  int count(std::string_view key, std::optional<int> fallback = {}) const;
  /// One whole number or a list of them.
  std::vector<int> integers(std::string_view key, int least, const std::optional<LayerSetting>& fallback = {}) const;
  /// A list of `size` whole numbers of at least `least`, or one for all.
  std::vector<int> extent(std::string_view key, int size, const std::optional<LayerSetting>& fallback = {},
                          int least = 1) const;
  /// Axes of a tensor of this rank, counted from 0. None may be the batch's.
  std::vector<int> axes(std::string_view key, int rank, const std::optional<LayerSetting>& fallback = {}) const;
  /// One such axis, by default the last, which it gives as -1.
  int axis(std::string_view key, int rank) const;
  std::string text(std::string_view key, const std::optional<LayerSetting>& fallback = {}) const;
  /// One of some names, by default the first.
  std::string choice(std::string_view key, std::initializer_list<std::string_view> names) const;
  bool channels_first() const { return choice("data_format", {"channels_last", "channels_first"}) != "channels_last"; }
  DataFormat data_format() const { return channels_first() ? DataFormat::channels_first : DataFormat::channels_last; }

  /// Refuses, as `unimplemented`, a flag that is set.
  void refuse_flag(std::string_view key) const;
  /// Notes a setting in another form than it was read in.
  void note(std::string_view key, const LayerSetting& value) const {
    resolved_.insert_or_assign(std::string{key}, value);
  }

 private:
  const LayerSetting& get(std::string_view key, const std::optional<LayerSetting>& fallback) const;
  std::vector<double> list(std::string_view key, const std::optional<LayerSetting>& fallback) const;
  [[noreturn]] void fail(std::string_view key, std::string_view expected) const;

  const LayerSettings& given_;
  LayerSettings& resolved_;
};

}  // namespace fragflow
