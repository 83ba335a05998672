#include "runtime/ops/registry.h"

#include <algorithm>

#include "base/errors.h"

namespace fragflow {

void Registry::add(KernelConfig config) {
  const std::string_view name = config.name;
  if (!kernels_.emplace(name, std::move(config)).second) throw invalid_argument("kernel {} is registered twice", name);
}

void Registry::add(GradConfig config) {
  const std::string_view name = config.kernel_name;
  if (!gradients_.emplace(name, std::move(config)).second)
    throw invalid_argument("{}'s gradient is registered twice", name);
}

const KernelConfig& Registry::kernel(std::string_view name) const {
  const auto found = kernels_.find(name);
  if (found == kernels_.end()) throw unimplemented("there is no kernel {}; `fragflow ops` lists them", name);
  return found->second;
}

const GradConfig* Registry::gradient(std::string_view kernel_name) const {
  const auto found = gradients_.find(kernel_name);
  return found == gradients_.end() ? nullptr : &found->second;
}

std::vector<const KernelConfig*> Registry::kernels() const {
  std::vector<const KernelConfig*> sorted;
  sorted.reserve(kernels_.size());
  for (const auto& [name, config] : kernels_) sorted.push_back(&config);
  std::sort(sorted.begin(), sorted.end(), [](const auto* a, const auto* b) { return a->name < b->name; });
  return sorted;
}

InputName::InputName(std::string_view declared)
    : name{declared.substr(0, declared.find_first_of("?."))},
      is_optional{declared.ends_with('?')},
      is_list{declared.ends_with("...")} {}

}  // namespace fragflow
