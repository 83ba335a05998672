#include "runtime/formats/keras/unread_settings.h"

#include <algorithm>
#include <set>

#include "base/errors.h"

namespace fragflow {
namespace {

bool is_inert_setting(std::string_view key, const LayerSetting& value) {
  static const std::set<std::string_view> with_any_value{
      // Names and shapes, which follow from the model.
      "name", "trainable", kKeras3Flag, "batch_input_shape", "input_shape", "input_dim", "input_length", "batch_size",
      "query_shape", "key_shape", "value_shape", "rank", "optional",
      // Ways to compute, store or start the same thing.
      "implementation", "unroll", "use_cudnn", "fused", "flash_attention", "synchronized", "sparse", "autocast", "seed",
      "rng_type", "force_generator", "unit_forget_bias", "init_values",
      // What matters only along with another setting or input, and is read or refused with that.
      "renorm_momentum", "renorm_clipping", "lora_alpha", "fill_mode", "fill_value", "bounding_box_format"};
  static const LayerSettings with_one_value{{"data_format", "channels_last"}, {"groups", 1}, {"lora_rank", 0}};
  if (const auto found = with_one_value.find(key); found != with_one_value.end()) return value == found->second;
  // Every policy counts as float32, but for one that quantises.
  if (const auto* policy = std::get_if<std::string>(&value.value()); key == "dtype" && policy != nullptr) {
    return policy->find("_from_") == policy->npos && !policy->starts_with("complex");
  }
  // An initializer has no say over a weight from a file. A regularizer or a constraint is read with its weight, so what
  // is left belongs to a weight that the layer lacks, or to an unknown class, which training refuses.
  const std::string_view object = key.substr(0, key.find('.'));
  return with_any_value.contains(key) || value == LayerSetting(false) || object.ends_with("_initializer") ||
         object.ends_with("_regularizer") || object.ends_with("_constraint");
}

}  // namespace

void refuse_unread_settings(const LayerDef& model) {
  for_each_layer(model, [](const LayerDef& layer) {
    for (const auto& setting : layer.settings) {
      // TensorFlow.js repeats a cell's settings in its RNN.
      const auto has_it = [&](const LayerDef& part) {
        const auto found = part.settings.find(setting.first);
        return found != part.settings.end() && found->second == setting.second;
      };
      if (layer.resolved.contains(setting.first) || is_inert_setting(setting.first, setting.second) ||
          (layer.kind == "RNN" && std::ranges::any_of(layer.parts, has_it))) {
        continue;
      }
      throw unimplemented("{}: the setting {:.80} is not supported", describe_layer(layer), setting.first);
    }
  });
}

}  // namespace fragflow
