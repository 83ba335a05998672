#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/errors.h"

namespace fragflow {

/// Names a function of the graph's library.
struct FunctionName {
  std::string name;
};

/// One of TensorFlow's types that fragflow holds in another.
struct HeldType {
  std::string_view name;
  DType dtype = DType::float32;
  int bits = 32;
  bool is_unsigned = false;
};

/// A node's attribute. In a `Shape`, -1 is an unknown length; a shape of unknown rank is left out.
using Attr = std::variant<bool, int, float, std::string, DType, Shape, FunctionName, std::vector<int>,
                          std::vector<float>, std::vector<std::string>, std::vector<FunctionName>, HeldType>;

/// A node's attributes under TensorFlow's names: `Attrs{{"strides", std::vector{1, 2, 2, 1}}, {"padding", "SAME"s}}`.
class Attrs : public std::map<std::string, Attr, std::less<>> {
 public:
  using map::map;

  /// An attribute that must be there. A `HeldType` passes for its dtype.
  template <typename T>
  const T& get(std::string_view name) const {
    const auto found = find(name);
    if (found == end()) throw invalid_argument("attribute {} is missing", name);
    const T* value = std::get_if<T>(&found->second);
    if constexpr (std::is_same_v<T, DType>) {
      if (const auto* held = std::get_if<HeldType>(&found->second)) return held->dtype;
    }
    if (value == nullptr) throw invalid_argument("attribute {} has the wrong type", name);
    return *value;
  }

  template <typename T>
  T get(std::string_view name, const T& fallback) const {
    return contains(name) ? get<T>(name) : fallback;
  }

  /// A type attribute, unless it is absent or is one of fragflow's own.
  std::optional<HeldType> held_type(std::string_view name) const {
    const auto found = find(name);
    const HeldType* held = found == end() ? nullptr : std::get_if<HeldType>(&found->second);
    return held == nullptr ? std::nullopt : std::optional{*held};
  }
};

}  // namespace fragflow
