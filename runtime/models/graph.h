#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fragflow/model.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/models/attrs.h"

// The graph of unfused ops that every format is read into.
//
// Its ops, their inputs and their attributes are TensorFlow's, as in a GraphDef: "Conv2D" (x, filter; strides and
// dilations of four numbers, padding, data_format), "DepthwiseConv2dNative", "Conv3D", "MatMul", "BiasAdd", "AddV2",
// "Mul", "Relu", "LeakyRelu" (alpha), "Prelu" (x, alpha), "Pad" (x, paddings), "FusedBatchNormV3" (x, scale, offset,
// mean, variance; epsilon), "Reshape" (x, shape), "Mean" (x, axes; keep_dims) and so on. An axis or a shape is an
// input, made by `constant` or computed from "Shape".
//
// A front end needs no knowledge of fusion. The executor finds each convolution or matrix product with the "Pad" before
// it and the elementwise ops after it, and computes once whatever depends only on weights and shapes. A `Call` is
// opaque: it neither fuses nor saves as a graph model. So prefer ops, and keep calls for what ops express badly.

namespace fragflow {

class Architecture;

/// One output of a node.
struct Edge {
  int node = -1;
  int output = 0;

  auto operator<=>(const Edge&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

/// A new value for a variable that is state, such as a moving mean.
struct StateUpdate {
  Variable variable;
  Tensor value;
};

/// What a `Call` knows of the run.
struct CallContext {
  bool training = false;
  /// Committed together, once the whole run has succeeded.
  std::vector<StateUpdate> updates{};
  /// Scalars that regularizers of activations add to a training loss.
  Tensors penalties{};
};

/// A node written in public ops, such as a whole RNN. It takes its weights as inputs, so that `cut` keeps them.
using Call = std::function<Tensors(const Tensors& inputs, CallContext& context)>;

struct Weight {
  enum class Role {
    parameter,  ///< Trained unless frozen.
    state,      ///< Never trained: a moving mean, a table of anchors.
    constant,   ///< No variable, but a value on the host: a shape, an axis, a scalar.
  };

  std::string name;
  Role role = Role::constant;
  bool frozen = false;
  std::optional<Variable> variable{};
  HostTensor constant{};
  /// The state of a stateful RNN, which `Model::reset_states` zeroes.
  bool transient = false;
  /// If set, gives the scalar that a regularizer adds to a training loss.
  std::function<Tensor(const Tensor& value)> penalty{};
  /// If set, gives what replaces the value after each training step.
  std::function<Tensor(const Tensor& value)> constraint{};
};

struct Node {
  /// Unique in its function.
  std::string name;
  std::string op;
  std::vector<Edge> inputs{};
  Attrs attrs{};
  /// Nodes without which this one does not run.
  std::vector<int> controls{};
  /// In `Graph::weights`: the value of a "Const", or the gate of an "InTraining".
  int weight = -1;
  /// The code of a "Call", with its number of outputs in the attribute "outputs".
  Call call{};
};

/// The names of the functions that a node calls, const if the node is.
template <typename AnyNode>
auto callees(AnyNode& node) {
  std::vector<std::conditional_t<std::is_const_v<AnyNode>, const std::string*, std::string*>> names;
  for (auto& [name, attr] : node.attrs) {
    if (auto* one = std::get_if<FunctionName>(&attr)) names.push_back(&one->name);
    if (auto* many = std::get_if<std::vector<FunctionName>>(&attr)) {
      for (auto& each : *many) names.push_back(&each.name);
    }
  }
  return names;
}

/// Nodes in any order. Its arguments are "Placeholder" nodes.
struct Function {
  std::string name{};
  std::vector<Node> nodes{};
  std::vector<int> arguments{};
  std::vector<Edge> results{};
};

struct Graph {
  explicit Graph(Backend backend) : backend{std::move(backend)} {}

  /// Adds an input of the model, and names it.
  Edge input(const TensorSpec& spec);
  /// Adds an output of the model.
  void output(const TensorSpec& spec, Edge edge);
  /// Adds a weight under the variable's name. For a shared layer, add it once and reuse the edge.
  Edge variable(const Variable& variable, Weight::Role role, bool frozen = false);
  Edge constant(HostTensor value);
  /// Adds an op, and gives its first output.
  Edge add(std::string op, std::vector<Edge> inputs, Attrs attrs = {});
  /// Adds a call, and gives its first output.
  Edge call(Call code, std::vector<Edge> inputs, int outputs = 1);
  /// `training` in training mode, otherwise `inference`; only the side that is chosen runs. With a `gate`, an edge from
  /// `variable`, it is also `inference` while that weight is frozen, as Keras's batch normalisation is.
  Edge in_training(Edge inference, Edge training, std::optional<Edge> gate = {});

  /// The edge with this name, or with a suffix such as ":1" a sibling of it. Throws if there is none.
  Edge find(std::string_view name) const;

  Backend backend;
  /// Starts the names of the nodes that are added next, which errors quote. Set it to the layer's name.
  std::string scope;
  Function main;
  std::vector<Function> library;
  std::vector<Weight> weights;
  /// One for each argument and result of `main`.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  /// For each output of a layers model, the mask of the steps that count in a loss, if it has one. Or else empty.
  std::vector<std::optional<Edge>> output_masks;
  /// What users can ask for: a graph model's nodes, or each layer's output (`layer`, `layer:1`, ...).
  std::map<std::string, Edge, std::less<>> names;
  /// Signature keys, which stand for names.
  std::map<std::string, std::string, std::less<>> input_aliases;
  std::map<std::string, std::string, std::less<>> output_aliases;
  /// A graph model's `userDefinedMetadata` as JSON text, to be saved with it.
  std::string metadata;
  /// The layers that the graph was made from, or null for a graph model.
  std::shared_ptr<const Architecture> architecture;
};

/// `node:2` as `node` and 2. Without such a suffix, the output is 0.
std::pair<std::string_view, int> split_edge_name(std::string_view name);

/// The graph with these outputs, less the nodes, inputs and weights that they do not depend on. It has no architecture.
Graph cut_graph(const Graph& graph, const std::vector<std::string>& outputs);

/// The graph less what its outputs do not depend on.
Graph prune_graph(Graph graph);

/// `head` fed with the outputs of `base`. Clashing names of the head get the prefix "head/". It has no architecture.
Graph join_graphs(const Graph& base, const Graph& head);

}  // namespace fragflow
