#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

#include "fragflow/model.h"

namespace fragflow::tools {

/// Prints the classes in a model's outputs: the best of a vector of scores, or the first of a list of their numbers.
class ClassPrinter {
 public:
  /// With a `file`, its labels replace the model's. It throws if they fit none of the outputs.
  ClassPrinter(Model model, const NamedTensors& outputs, const std::filesystem::path& file);

  void print(const std::string& name, const Tensor& output, int count, std::ostream& out) const;

 private:
  Model model_;
  std::vector<std::string> given_;
  /// Whether an output has a score for each of those, so that no other is taken for their numbers.
  bool names_scores_ = false;
};

}  // namespace fragflow::tools
