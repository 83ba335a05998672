#pragma once

#include <functional>
#include <map>
#include <string>

#include "runtime/formats/keras/lowering/layer_context.h"

// Each kind of layer is a row of a table, with a function that reads its settings, asks for its weights and applies
// public ops to symbols.

namespace fragflow {

struct LayerKind {
  /// What becomes of the first input's mask.
  enum class Masks {
    dropped,
    passed,   ///< It goes to the first result.
    handled,  ///< The function sets the masks of its results.
  };

  std::function<Flows(const LayerContext&)> lower;
  Masks masks = Masks::dropped;
  /// Otherwise its inputs are cast to float32.
  bool takes_any_dtype = false;
  /// Whether it reads all its arguments from the call, and so has no `inputs`.
  bool is_operation = false;
};
using LayerTable = std::map<std::string, LayerKind, std::less<>>;

const LayerTable& layer_table();

// One for each file of this folder.
void add_activation_layers(LayerTable& table);
void add_application_layers(LayerTable& table);
void add_attention_layers(LayerTable& table);
void add_augmentation_layers(LayerTable& table);
void add_core_layers(LayerTable& table);
void add_einsum_dense_layer(LayerTable& table);
void add_merging_layers(LayerTable& table);
void add_normalization_layers(LayerTable& table);
void add_operation_layers(LayerTable& table);
void add_preprocessing_layers(LayerTable& table);
void add_recurrent_layers(LayerTable& table);
void add_resizing_layers(LayerTable& table);
void add_shaping_layers(LayerTable& table);
void add_window_layers(LayerTable& table);
void add_wrapper_layers(LayerTable& table);

}  // namespace fragflow
