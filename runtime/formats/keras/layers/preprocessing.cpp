#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/table.h"

namespace fragflow {
namespace {

Flows lower_rescaling(const LayerContext& l) {
  const Tensor& x = l.input();
  const auto operand = [&](std::string_view key, std::optional<double> fallback) -> Operand {
    std::vector<float> values = l.settings.numbers(key, fallback);
    if (values.size() == 1) return values[0];
    const Shape shape = common_shape({static_cast<int>(values.size())}, {x.shape()[-1]});
    return l.constant({.shape = shape, .floats = std::move(values)});
  };
  const Tensor scaled = x * operand("scale", {});
  return scaled + operand("offset", 0);
}

Flows lower_category_encoding(const LayerContext& l) {
  const std::string mode = l.settings.choice("output_mode", {"multi_hot", "one_hot", "count"});
  const Tensor ids = cast(l.input(1, mode == "one_hot" ? kMaxRank : 2), DType::int32);
  const int tokens = l.settings.count("num_tokens");
  if (mode != "one_hot") return dense_bincount(ids, tokens, {.binary_output = mode == "multi_hot"});
  return one_hot(ids.rank() > 1 && ids.shape()[-1] == 1 ? squeeze(ids, {ids.rank() - 1}) : ids, tokens);
}

}  // namespace

void add_preprocessing_layers(LayerTable& table) {
  table["Rescaling"] = {lower_rescaling, LayerKind::Masks::passed};
  table["CategoryEncoding"] = {.lower = lower_category_encoding, .takes_any_dtype = true};
}

}  // namespace fragflow
