#include "runtime/formats/keras/layers/table.h"

namespace fragflow {

const LayerTable& layer_table() {
  static const LayerTable table = [] {
    LayerTable rows;
    for (const auto add : {add_activation_layers, add_application_layers, add_attention_layers, add_augmentation_layers,
                           add_core_layers, add_einsum_dense_layer, add_merging_layers, add_normalization_layers,
                           add_operation_layers, add_preprocessing_layers, add_recurrent_layers, add_resizing_layers,
                           add_shaping_layers, add_window_layers, add_wrapper_layers}) {
      add(rows);
    }
    return rows;
  }();
  return table;
}

}  // namespace fragflow
