#pragma once

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fragflow/conv_info.h"
#include "fragflow/dtype.h"

namespace fragflow {

/// Fills a kernel's attrs from a JSON object with TensorFlow.js's names. A null counts as absent.
/// Each attrs struct has a free function `void fields(AttrReader&, Attrs&)` that lists its members.
class AttrReader {
 public:
  explicit AttrReader(const nlohmann::json& attrs) : attrs_{attrs} {}

  template <typename T>
  AttrReader& required(std::string_view name, T& field) {
    if (!has(name)) refuse_missing(name);
    return optional(name, field);
  }

  template <typename T>
  AttrReader& optional(std::string_view name, T& field) {
    asked_.emplace(name);
    if (has(name)) read(name, field);
    return *this;
  }

  /// An optional string that picks one of `choices`.
  template <typename T>
  AttrReader& choice(std::string_view name, T& field, std::initializer_list<std::pair<std::string_view, T>> choices) {
    asked_.emplace(name);
    if (!has(name)) return *this;
    std::vector<std::string_view> names;
    for (const auto& [choice_name, value] : choices) names.push_back(choice_name);
    field = choices.begin()[index_among(name, names)].second;
    return *this;
  }

  bool has(std::string_view name) const;
  bool is_list(std::string_view name) const;
  bool is_string(std::string_view name) const;
  /// The members of the object that nothing has read.
  std::vector<std::string> unread() const;

 private:
  [[noreturn]] static void refuse_missing(std::string_view name);
  const nlohmann::json& at(std::string_view name) const;
  std::size_t index_among(std::string_view name, std::span<const std::string_view> names) const;

  void read(std::string_view name, bool& field) const;
  void read(std::string_view name, int& field) const;
  void read(std::string_view name, std::uint64_t& field) const;
  // Numbers may be "NaN", "Infinity" and "-Infinity".
  void read(std::string_view name, float& field) const;
  void read(std::string_view name, double& field) const;
  void read(std::string_view name, std::string& field) const;
  void read(std::string_view name, DType& field) const;
  // A lone item reads as a list of one.
  void read(std::string_view name, std::vector<int>& field) const;
  void read(std::string_view name, std::vector<float>& field) const;
  void read(std::string_view name, std::vector<std::string>& field) const;
  void read(std::string_view name, std::vector<std::array<int, 2>>& field) const;
  void read(std::string_view name, Shape& field) const;
  void read_extent(std::string_view name, std::span<int> field) const;
  template <int N>
  void read(std::string_view name, Extent<N>& field) const {
    read_extent(name, {field.data(), field.size()});
  }
  template <typename T>
  void read(std::string_view name, std::optional<T>& field) const {
    read(name, field.emplace());
  }

  const nlohmann::json& attrs_;
  std::set<std::string> asked_;
};

}  // namespace fragflow
