#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.h"
#include "fragflow/model.h"
#include "fragflow/optimizers.h"
#include "runtime/files/json.h"

namespace fragflow::tools {

/// The choice that an argument names. The error lists them all.
template <typename T>
const T& find_choice(const std::map<std::string, T>& choices, std::string_view argument, const std::string& name) {
  const auto found = choices.find(name);
  if (found != choices.end()) return found->second;
  std::vector<std::string_view> names;
  for (const auto& [known, choice] : choices) names.push_back(known);
  throw invalid_argument("{} is {}, expected one of {}", argument, json_excerpt(name), fmt::join(names, ", "));
}

/// An optimizer with its usual settings, in the form that models of this format are trained with.
Optimizer optimizer_named(const std::string& name, double learning_rate, ModelFormat format);

}  // namespace fragflow::tools
