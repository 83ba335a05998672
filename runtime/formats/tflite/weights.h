#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/formats/tflite/schema.h"
#include "runtime/graph/model_graph.h"

namespace fragflow::tflite {

/// Gives out names that differ, since a file's own may be empty or repeat.
class UniqueNames {
 public:
  std::string take(std::string_view wanted);

 private:
  std::set<std::string> taken_;
};

/// The constants of a file, each decoded once, when it is first read.
class WeightStore {
 public:
  /// How an operator reads a constant.
  struct Use {
    bool is_trained = false;
    /// The order of axes that it would like, if not the file's.
    std::vector<int> order{};
    /// Whether bytes that are declared as uint8 are int8, as the first converter wrote them for ops on floats.
    bool is_signed = false;
  };
  struct Read {
    /// Of `kConstant` or `kWeight`.
    Node node;
    /// The order that its axes have, which is what its first reader asked for.
    std::vector<int> order{};
  };

  WeightStore(const Backend& backend, const File& file);

  Read read(const Subgraph& graph, const TensorInfo& tensor, const Use& use);
  /// Adds a variable that lasts from run to run.
  Variable add_state(std::string_view name, const Tensor& initial);
  /// What state like this tensor starts as: the stored values if it is a variable tensor that has some, or else zeros.
  Tensor initial_state(const TensorInfo& tensor);

  /// In the order in which they were first read.
  const std::vector<Weight>& weights() const { return weights_; }

 private:
  struct Stored {
    int weight = -1;
    std::vector<int> order{};
  };
  /// All that decides a constant's values.
  using Contents = std::tuple<const char*, const ElementType*, std::vector<int>, std::optional<Quantization>>;

  Stored& stored_for(const Subgraph& graph, const TensorInfo& tensor);
  Read decode(const Subgraph& graph, const TensorInfo& tensor, const Use& use);
  void spend(const Shape& shape);

  const Backend& backend_;
  std::int64_t most_elements_;
  std::int64_t elements_ = 0;
  std::vector<Weight> weights_;
  UniqueNames names_;
  std::map<const TensorInfo*, Tensor> constants_;
  std::map<const TensorInfo*, Stored*> variables_;
  /// Equal constants of different subgraphs are one variable, so that training one signature trains the others. Those
  /// of one subgraph stay apart, as a converter also shares the buffers of weights that merely happen to be equal.
  std::map<std::pair<Contents, int>, Stored> shared_;
  std::map<std::pair<const Subgraph*, Contents>, int> repeats_;
};

}  // namespace fragflow::tflite
