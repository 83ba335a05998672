#include "runtime/formats/keras/layers/lora.h"

#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"

namespace fragflow {

Tensor adaptable_weight(const LayerContext& l, WeightRequest request) {
  if (!l.settings.has("lora_rank")) return l.weight(request);
  const int rank = l.settings.count("lora_rank");
  const float scale = l.settings.number("lora_alpha", rank) / static_cast<float>(rank);
  const Shape& shape = request.shape;
  request.role = Weight::Role::state;
  const Tensor base = l.weight(request);
  const Tensor a = l.weight({"lora_" + request.name + "_a", with_length(shape, shape.rank() - 1, rank), "he_uniform"});
  return base + matmul(a, l.weight({"lora_" + request.name + "_b", {rank, shape[-1]}})) * scale;
}

}  // namespace fragflow
