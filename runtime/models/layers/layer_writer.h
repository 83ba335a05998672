#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/models/layers/layer_def.h"
#include "runtime/models/layers/op_writer.h"
#include "runtime/models/layers/settings_reader.h"

// Turns layers into the ops of a graph. Each kind of layer is a row of a table, with a function that reads its
// settings, asks for its weights and writes its ops.

namespace fragflow {

class WeightFinder;
struct LayersInProgress;

/// A tensor between layers.
struct Flow {
  Edge edge;
  /// A length of -1 is known only in a run.
  Shape shape;
  DType dtype = DType::float32;
  /// Which steps count: bools in the shape of the tensor less its last axis.
  std::optional<Edge> mask{};

  int rank() const { return shape.rank(); }
  /// The same but for its values.
  Flow with(Edge values) const { return {values, shape, dtype, mask}; }
};

/// The inputs or results of a layer.
class Flows : public std::vector<Flow> {
 public:
  using vector::vector;
  Flows(Flow flow) : vector{std::move(flow)} {}
};

/// A weight that a layer needs. Its initializer, regularizer and constraint are settings that start with its name.
struct WeightRequest {
  std::string name;
  Shape shape;
  std::string initializer = "zeros";
  Weight::Role role = Weight::Role::parameter;
  bool transient = false;
  /// Changes a value that was just drawn.
  std::function<Tensor(const Tensor&)> adjust{};
};

/// One call of a layer, while it is lowered.
class LayerWriter : public OpWriter {
 public:
  LayerWriter(LayersInProgress& state, LayerDef& layer, Flows inputs, std::optional<bool> training, bool frozen);

  /// The only input, whose rank must lie in this range.
  const Flow& input(int least_rank = 1, int most_rank = kMaxRank) const;
  /// A length of a shape that sizes a weight, and so must be known.
  static int known_length(const Shape& shape, int axis);

  Edge weight(const WeightRequest& request) const;
  const Variable& variable(std::string_view name) const;
  /// Adds the weight "bias" along the last axis, unless `use_bias` is false.
  Edge add_bias(Edge x, int channels) const;
  /// The name of an activation function, from the setting with this key.
  std::string activation(std::string_view key = "activation", const char* fallback = "linear") const;

  /// `inference`, or in training mode the result of `code`. See `Graph::in_training` for the gate.
  Edge unless_training(Edge inference, Call code, std::vector<Edge> operands, std::optional<Edge> gate = {}) const;
  /// Zeroes values in training mode. In `noise_shape`, -1 stands for the input's own length.
  Edge drop(Edge x, float rate, const std::vector<int>& noise_shape = {}) const;

  /// Starts on one of the layer's parts, such as a cell.
  LayerWriter part(std::size_t index, Flows part_inputs) const;
  /// Lowers the layer as its kind's row says.
  Flows run() const;

  /// Notes if TensorFlow.js's layer would refuse these settings, or compute something else.
  void portable_if(bool condition) const;
  /// Notes a recurrent layer without a mask, to which TensorFlow.js would give that of another layer.
  void note_unmasked_recurrence() const;

  LayerDef& layer;
  const SettingsReader settings;
  Flows inputs;

 private:
  Flows run_model() const;

  LayersInProgress& state_;
  std::optional<bool> training_;
  bool frozen_;
};

/// A row of the table of layers.
struct LayerKind {
  /// What becomes of the first input's mask.
  enum class Masks {
    dropped,
    passed,         ///< It goes to the first result. TensorFlow.js drops it.
    passed_by_all,  ///< It goes to the first result, in TensorFlow.js too.
    handled,        ///< The function sets the masks of its results.
  };

  std::function<Flows(const LayerWriter&)> lower;
  Masks masks = Masks::dropped;
  /// Whether TensorFlow.js has the layer, with the same maths.
  bool portable = true;
  /// Otherwise its inputs are cast to float32.
  bool takes_any_dtype = false;
};
using LayerTable = std::map<std::string, LayerKind, std::less<>>;

const LayerTable& layer_table();
void add_core_layers(LayerTable& table);
void add_window_layers(LayerTable& table);
void add_shaping_layers(LayerTable& table);
void add_merging_layers(LayerTable& table);
void add_normalization_layers(LayerTable& table);
void add_preprocessing_layers(LayerTable& table);
void add_recurrent_layers(LayerTable& table);

struct LoweredLayers {
  Graph graph;
  /// The results of the model's layers, by the names that the graph has for them.
  std::map<std::string, Link, std::less<>> links;
  /// Whether TensorFlow.js's layers compute the same.
  bool portable = true;
};

/// Lowers a model whose names are assigned. Weights that it lacks come from `file`, or with none from initializers.
LoweredLayers lower_layers(const Backend& backend, LayerDef& model, WeightFinder* file);

/// The shape with one axis moved to another place.
Shape with_axis_moved(const Shape& shape, int from, int to);

}  // namespace fragflow
