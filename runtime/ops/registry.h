#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/ops/families.h"
#include "runtime/ops/gradient.h"
#include "runtime/ops/kernel.h"

namespace fragflow {

/// The kernels and their gradients, by TensorFlow.js's names.
class Registry {
 public:
  void add(KernelConfig config);
  void add(GradConfig config);

  /// Throws `unimplemented` if there is none.
  const KernelConfig& kernel(std::string_view name) const;
  /// Null if there is none.
  const GradConfig* gradient(std::string_view kernel_name) const;
  /// Sorted by name.
  std::vector<const KernelConfig*> kernels() const;

 private:
  std::unordered_map<std::string_view, KernelConfig> kernels_;
  std::unordered_map<std::string_view, GradConfig> gradients_;
};

const Registry& builtin_registry();

/// An entry of `KernelConfig::inputs`, taken apart.
struct InputName {
  InputName(std::string_view declared);

  std::string_view name;
  bool is_optional;
  bool is_list;
};

}  // namespace fragflow
