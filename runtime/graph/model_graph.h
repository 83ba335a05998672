#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "fragflow/model.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/graph/graph_ops.h"

namespace fragflow {

class Architecture;
struct Recipe;

/// What a model knows of a variable that its graph reads or updates.
struct Weight {
  enum class Role {
    parameter,  ///< Trained unless frozen.
    state,      ///< Never trained: a moving mean, a table of anchors.
  };

  std::string name;
  Variable variable;
  Role role = Role::state;
  bool frozen = false;
  /// State that lasts from run to run, which `Model::reset_states` sets to `initial`, or to zeros without one.
  bool transient = false;
  Tensor initial{};
  /// If set, gives the scalar that a regularizer adds to a training loss.
  std::function<Tensor(const Tensor& value)> penalty{};
  /// As in Keras 2, but not in Keras 3.
  bool penalizes_frozen = true;
  /// If set, gives what replaces the value after each training step.
  std::function<Tensor(const Tensor& value)> constraint{};
};

/// What a file says of an input's values.
struct InputValues {
  /// The value is (pixel - mean) / deviation, for pixels of 0 to 255. Each list has one number, or one for each
  /// channel. Both are empty if the file does not say.
  std::vector<float> means{};
  std::vector<float> deviations{};
  /// The model takes round(value / scale) + zero_point. The scale is 0 if the input is not quantised.
  float scale = 0;
  int zero_point = 0;
  /// The range of a narrow integer's type. Both are 0 for any other.
  int least = 0;
  int most = 0;

  /// The way from pixels to what the model takes. Without means, 8 bits go from black to white.
  std::optional<InputNormalization> from_pixels() const;
};

using NameMap = std::map<std::string, std::string, std::less<>>;

/// A graph with all that users see of it. It is what a format's reader gives.
struct ModelGraph {
  Backend backend;
  Graph graph{};
  std::vector<Weight> weights{};
  /// One for each argument and result.
  std::vector<TensorSpec> inputs{};
  std::vector<TensorSpec> outputs{};
  /// For each output of a layers model, the mask of the steps that count in a loss, if it has one. Or else empty.
  Edges output_masks{};
  /// What users can ask for: a file's nodes, or each layer's output (`layer`, `layer:1`, ...).
  std::map<std::string, Edge, std::less<>> names{};
  /// The order in which to list names, where that is not the order of their nodes.
  std::vector<std::string> file_order{};
  /// Signature keys, which stand for names.
  NameMap input_aliases{};
  NameMap output_aliases{};
  /// Inputs of the signature that the graph lacks. A run by names may be given them, to no effect.
  std::set<std::string, std::less<>> removed_inputs{};
  /// Whether an input of another dtype is cast, as Keras does, or refused.
  bool casts_inputs = false;
  /// Set by `Model::use_half_weights`.
  bool has_half_weights = false;
  /// A graph model's `userDefinedMetadata` as JSON text, to be saved with it.
  std::string metadata{};
  /// The layers that the graph was made from, or null.
  std::shared_ptr<const Architecture> architecture{};
  /// How it was made, if a part of it comes from ONNX or TensorFlow Lite. Or else null.
  std::shared_ptr<const Recipe> recipe{};
  /// The file's other entry points by their keys, which share its variables.
  std::map<std::string, std::shared_ptr<const ModelGraph>, std::less<>> signatures{};
  /// What the file says of some inputs and outputs, by their names.
  std::map<std::string, InputValues, std::less<>> input_values{};
  std::map<std::string, std::shared_ptr<const std::vector<std::string>>, std::less<>> labels{};

  /// Adds an output of the model.
  void add_output(const TensorSpec& spec, Edge edge);
  /// The edge with this name, or with a suffix such as ":1" a sibling of it. Throws if there is none.
  Edge find(std::string_view name) const;
};

/// `node:2` as `node` and 2. Without such a suffix, the output is 0.
std::pair<std::string_view, int> split_edge_name(std::string_view name);

/// The weights of the model and then of its signatures, with each variable once.
std::vector<const Weight*> weights_with_signatures(const ModelGraph& model);

/// The model less the nodes, inputs and weights that its outputs do not depend on.
ModelGraph prune_model(ModelGraph model);

/// The pruned model with these outputs. It has no architecture.
ModelGraph cut_model(const ModelGraph& model, const std::vector<std::string>& outputs);

/// `head` fed with the outputs of `base`. Clashing names of the head get the prefix "head/". It has no architecture.
ModelGraph join_models(const ModelGraph& base, const ModelGraph& head);

/// Weights in the order in which they are written.
using WeightList = std::vector<std::pair<std::string, HostTensor>>;

/// The layers behind a model, to which `Model` leaves cutting, joining and saving. Each method gets that model, which
/// has the variables and says which are frozen.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// Fills in a model's document but for its `weightsManifest`, and gives the weights to write.
  virtual WeightList save(const ModelGraph& model, nlohmann::json& document) const = 0;
  /// `Model::cut`. The result shares the variables.
  virtual ModelGraph cut(const ModelGraph& model, const std::vector<std::string>& outputs) const = 0;
  /// `Model::then`, for a head that has an architecture too, and as many inputs as the model has outputs.
  virtual ModelGraph join(const ModelGraph& model, const ModelGraph& head) const = 0;
  /// The table of layers, which `Model::summary` puts between the inputs and outputs and the parameter counts.
  virtual std::string describe(const ModelGraph& model) const = 0;
};

}  // namespace fragflow
