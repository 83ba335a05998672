#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "fragflow/model.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/graph/graph_ops.h"

namespace fragflow {

class Architecture;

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
  /// A graph model's `userDefinedMetadata` as JSON text, to be saved with it.
  std::string metadata{};
  /// The layers that the graph was made from, or null.
  std::shared_ptr<const Architecture> architecture{};

  /// Adds an output of the model.
  void add_output(const TensorSpec& spec, Edge edge);
  /// The edge with this name, or with a suffix such as ":1" a sibling of it. Throws if there is none.
  Edge find(std::string_view name) const;
};

/// `node:2` as `node` and 2. Without such a suffix, the output is 0.
std::pair<std::string_view, int> split_edge_name(std::string_view name);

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
