#pragma once

#include <map>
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

/// A node's attribute. In a `Shape`, -1 is an unknown length; a shape of unknown rank is left out.
using Attr = std::variant<bool, int, float, std::string, DType, Shape, FunctionName, std::vector<int>,
                          std::vector<float>, std::vector<std::string>, std::vector<FunctionName>>;

/// A node's attributes under TensorFlow's names: `Attrs{{"strides", std::vector{1, 2, 2, 1}}, {"padding", "SAME"s}}`.
class Attrs : public std::map<std::string, Attr, std::less<>> {
 public:
  using map::map;

  /// An attribute that must be there.
  template <typename T>
  const T& get(std::string_view name) const {
    const auto found = find(name);
    if (found == end()) throw invalid_argument("attribute {} is missing", name);
    const T* value = std::get_if<T>(&found->second);
    if (value == nullptr) throw invalid_argument("attribute {} has the wrong type", name);
    return *value;
  }

  template <typename T>
  T get(std::string_view name, const T& fallback) const {
    return contains(name) ? get<T>(name) : fallback;
  }
};

}  // namespace fragflow
