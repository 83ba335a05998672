#pragma once

#include <cstddef>
#include <vector>

#include "runtime/formats/keras/layer_def.h"

namespace fragflow {

/// Counts the memory for what a file says once and its reader copies many times, and throws past a limit. Without it a
/// small file could take any amount.
class RepeatBudget {
 public:
  void spend(std::size_t bytes);
  void spend(const std::vector<Argument>& arguments);
  void spend(const std::vector<LayerCall>& calls);

 private:
  std::size_t spent_ = 0;
};

}  // namespace fragflow
