#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/formats/keras/layer_def.h"
#include "runtime/formats/tfjs/weights.h"

namespace fragflow {

/// Finds a layer's weights among those of a file, whose names depend on what wrote it.
///
/// A .keras file numbers them by position: `layers/dense_1/vars/0`. In any other, a name has the layer's name among its
/// parts and ends in the weight's; enclosing models, directions and cells may add parts: `net/gru/gru_cell/bias`.
class WeightFinder {
 public:
  WeightFinder(Backend backend, WeightTable weights);

  /// Uploads the layer's next weight, which must have this shape.
  Variable take(const LayerDef& layer, const std::string& name, const Shape& shape);
  /// Throws if a weight belongs to no layer, which would then compute something else than where it was trained.
  void expect_all_taken() const;

 private:
  std::string find_by_name(const LayerOrigin& origin, const std::string& name) const;
  std::string find_by_position(const LayerDef& layer, const std::string& name) const;

  Backend backend_;
  WeightTable weights_;
  /// The names that have a part and end in a weight's name.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> by_part_;
  std::map<std::string, Variable> taken_;
  bool is_positional_ = false;
};

}  // namespace fragflow
