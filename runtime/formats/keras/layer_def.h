#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fragflow/layers.h"
#include "runtime/formats/keras/argument.h"
#include "runtime/graph/model_graph.h"

// A layers model as data, whichever version of Keras wrote it, or if it was put together in C++. Settings have the
// names of Keras 2. A nested model is inlined, but for one that a TimeDistributed wraps.

namespace fragflow {

/// The most levels of models and wrappers within each other.
inline constexpr int kMaxLayerNesting = 16;
/// The most calls of layers in a model, with those of a shared nested model counted each time.
inline constexpr std::int64_t kMaxLayerCalls = 50'000;
/// The flag that the reader gives every layer from Keras 3, whose rules differ in places from Keras 2's. Saved files
/// have it under this name, after the first such rule: a merged step counts if it does in any input's mask.
inline constexpr const char* kKeras3Flag = "any_mask";

/// One result of one of a model's calls.
struct Link {
  int call = 0;
  int output = 0;

  bool operator==(const Link&) const = default;
};

/// One use of a layer in a model.
struct LayerCall {
  /// In the model's `parts`.
  int layer = 0;
  /// All the tensors among its arguments.
  std::vector<Link> inputs{};
  /// Takes the place of the mask that the first input carries.
  std::optional<Link> mask{};
  /// Fixes the layer's mode.
  std::optional<bool> training{};
  /// Those by position come first. Empty if they are just the inputs.
  std::vector<Argument> arguments{};
  /// Of the results. Lowering fills them in.
  std::vector<Shape> shapes{};
};

/// What lowering saw of one call of a layer.
struct LayerUse {
  int inputs = 0;
  /// Of the first input.
  int rank = 0;
  bool takes_mask = false;
  bool gives_mask = false;
};

struct LayerWeight {
  /// Such as "kernel".
  std::string name;
  Variable variable;
  Weight::Role role = Weight::Role::parameter;
  bool frozen = false;
  /// The state of a stateful RNN, which no file holds.
  bool transient = false;
};

/// What leads to a layer's weights in the file that it came from.
struct LayerOrigin {
  /// The name that the weights' names have among their parts: the layer's own, or its wrapper's.
  std::string anchor{};
  /// The other parts that they may have: the names of enclosing models, directions and cells.
  std::vector<std::string> hints{};
  /// Where a .keras file has them, such as "layers/dense_1".
  std::string position{};
  /// The number of models around the layer, less the outermost.
  int depth = 0;
  /// Whether other parts of one wrapper have the same anchor, as directions and cells do.
  bool is_twin = false;
};

/// A layer, a wrapper with its layers, an RNN with its cells, or a model, whose kind is "Model".
struct LayerDef {
  std::string kind{};
  std::string name{};
  LayerSettings settings{};
  std::vector<LayerDef> parts{};
  LayerOrigin origin{};

  /// A model's calls, each after those that feed it. Its inputs are calls of an InputLayer.
  std::vector<LayerCall> calls{};
  std::vector<int> inputs{};
  std::vector<Link> outputs{};

  /// TensorFlow.js's name for the layer's weights, less their last part. `assign_layer_names` fills it in.
  std::string path{};
  /// The settings that lowering asked for, defaults included. They are what a saved file holds.
  LayerSettings resolved{};
  /// Its calls when the model was last lowered.
  std::vector<LayerUse> uses{};
  /// Made or taken from the file when the layer is first lowered.
  std::vector<LayerWeight> weights{};
};

/// Adds a layer to a model, and gives its index.
int add_layer(LayerDef& model, LayerDef layer);
/// Throws if a model has more than `kMaxLayerCalls`.
void check_call_count(std::int64_t calls);
/// Adds a call to a model, and gives its index.
int add_call(LayerDef& model, LayerCall call);

/// Repeats the calls of `inner`, whose layers `model` has from `first_layer` on, and gives the links to its outputs.
/// `outer` has the links that stand for the inputs, and may fix the mode.
std::vector<Link> inline_calls(LayerDef& model, const LayerDef& inner, int first_layer, const LayerCall& outer);

/// What goes in front of a layer's errors.
std::string describe_layer(const LayerDef& layer);

/// Whether a layer has this setting, and it is true.
bool has_flag(const LayerDef& layer, std::string_view key);

/// Whether later layers that read this one's operands find no masks on them, as after Keras 3's MultiHeadAttention.
bool takes_masks_away(const LayerDef& layer);

/// Makes a recurrent layer run the other way.
void reverse_direction(LayerDef& layer);

/// Gives a Bidirectional that has only its forward layer a backward one, and both what that wrapper needs of them.
void complete_bidirectional(LayerDef& wrapper);

/// Names the layers that have no name, makes the names of a model's layers differ, and fills in every `path`.
void assign_layer_names(LayerDef& model);

/// Visits a layer and all its parts.
void for_each_layer(LayerDef& layer, const std::function<void(LayerDef&)>& visit);
void for_each_layer(const LayerDef& layer, const std::function<void(const LayerDef&)>& visit);

/// The model less the calls and layers that its outputs do not depend on. With `keep_inputs`, its inputs stay.
LayerDef prune_layers(const LayerDef& model, bool keep_inputs);

/// A class's name as Keras turns it into a layer's: "conv2d_transpose" for "Conv2DTranspose".
std::string keras_snake_case(std::string_view kind);

}  // namespace fragflow
