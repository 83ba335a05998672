#pragma once

#include <map>
#include <memory>
#include <set>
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
  /// A weight's name, and the form of it that a layer is matched with.
  struct Spelling {
    std::string name;
    std::vector<std::string> parts;
  };
  /// The spellings that have a part and end in a weight's name.
  using Index = std::map<std::pair<std::string, std::string>, std::vector<std::shared_ptr<const Spelling>>>;

  std::string find_in(const Index& index, const LayerOrigin& origin, const std::string& name) const;
  std::string find_by_name(const LayerOrigin& origin, const std::string& name);
  std::string find_by_position(const LayerDef& layer, const std::string& name) const;

  Backend backend_;
  WeightTable weights_;
  Index exact_;
  /// With the number taken off one part: TensorFlow 1 made the scope `dense_1` for a layer `dense` that was built
  /// again.
  Index unnumbered_;
  /// Names that were not matched exactly, and so cannot be those of a shared layer.
  std::set<std::string> guessed_;
  std::map<std::string, Variable> taken_;
  bool is_positional_ = false;
};

}  // namespace fragflow
