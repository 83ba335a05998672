#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/files/shared_bytes.h"
#include "runtime/graph/model_graph.h"

namespace fragflow {

/// How a model was made from ONNX or TensorFlow Lite files. Their nodes are functions, which no format can hold, so
/// saving writes this, and loading follows it again.
struct Recipe {
  struct File {
    SharedBytes bytes;
    std::map<std::string, SharedBytes> external_data{};
    /// The identity of each variable, and of the value that it was loaded with. Saving leaves out those that match.
    std::set<std::pair<const void*, std::uint64_t>> loaded{};
  };
  /// A part that comes from no such file, as a head of layers does, and saves in TensorFlow.js's format.
  struct Document {
    ModelGraph model;
  };
  struct Signature {
    std::string key;
  };
  struct Cut {
    std::vector<std::string> outputs;
  };
  struct Join {};
  using Step = std::variant<File, Document, Signature, Cut, Join>;

  /// That of the first file.
  ModelFormat format;
  Step step;
  /// What the step works on.
  std::vector<std::shared_ptr<const Recipe>> parts{};
};

/// The recipe for a step on some models, or null if none of them has one.
std::shared_ptr<const Recipe> recipe_after(Recipe::Step step, const std::vector<const ModelGraph*>& models);

}  // namespace fragflow
