#include "runtime/formats/keras/lowering/layer_context.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "fragflow/elementwise.h"
#include "fragflow/initializers.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/formats/keras/lowering/lower_model.h"
#include "runtime/graph/staging.h"

namespace fragflow {
namespace {

std::string ranks_text(int least, int most) {
  if (most == kMaxRank) return fmt::format("at least {}", least);
  return least == most ? fmt::format("{}", least) : fmt::format("{} to {}", least, most);
}

bool has_any_mask(const Flows& flows) {
  return std::ranges::any_of(flows, [](const Flow& flow) { return flow.mask.defined(); });
}

}  // namespace

LayerContext::LayerContext(Lowering& lowering, LayerDef& layer, Flows inputs, std::optional<bool> training, bool frozen,
                           std::vector<Argument> arguments)
    : layer{layer},
      settings{layer.settings, layer.resolved},
      call{lowering.backend, std::move(arguments), std::move(inputs)},
      lowering_{lowering},
      training_{training},
      frozen_{frozen || !settings.flag("trainable", true)} {
  const auto kind = layer_table().find(layer.kind);
  if (kind != layer_table().end() && kind->second.is_operation) return;
  this->inputs = call.positional();
  if (const Argument* masks = call.find("mask")) {
    const std::vector<Argument> each = masks->kind == Argument::Kind::list ? masks->items : std::vector{*masks};
    if (each.size() > this->inputs.size()) {
      throw invalid_argument("{} gets {} masks for {} inputs", describe_layer(layer), each.size(), this->inputs.size());
    }
    for (std::size_t i = 0; i < each.size(); ++i) {
      for (const Flow& mask : call.tensors_in(each[i])) this->inputs[i].mask = cast(mask.values, DType::boolean);
    }
  }
  if (kind == layer_table().end() || kind->second.takes_any_dtype) return;
  for (Flow& flow : this->inputs) flow.values = cast(flow.values, DType::float32);
}

const Tensor& LayerContext::input(int least_rank, int most_rank) const {
  if (inputs.size() != 1) throw invalid_argument("there are {} inputs, expected 1", inputs.size());
  const Tensor& x = inputs[0].values;
  if (x.rank() < least_rank || x.rank() > most_rank) {
    throw invalid_argument("the input has shape {}, expected {} axes", x.shape(), ranks_text(least_rank, most_rank));
  }
  return x;
}

Tensor LayerContext::weight(const WeightRequest& request) const {
  return lowering_.weights.read(layer, request, frozen_);
}

const Variable& LayerContext::variable(std::string_view name) const {
  return std::ranges::find(layer.weights, name, &LayerWeight::name)->variable;
}

Tensor LayerContext::add_bias(const Tensor& x) const {
  return settings.flag("use_bias", true) ? x + weight({"bias", {x.shape()[-1]}}) : x;
}

Tensor LayerContext::unless_training(const Tensor& inference, const std::function<Tensor()>& training,
                                     const std::optional<Variable>& gate) const {
  if (training_ == false) return inference;
  return training_ == true && !(gate && frozen_) ? training() : in_training(inference, training(), gate);
}

Tensor LayerContext::disturb(const Tensor& x, const std::function<Tensor(const Tensor&)>& change,
                             const std::optional<Shape>& shape) const {
  const Composite later{layer.kind, [change](const Tensors& in) { return Tensors{change(in[0])}; }};
  const TensorType type{x.dtype(), shape.value_or(x.shape())};
  return unless_training(x, [&] { return once_shapes_are_known(later, {x}, {type})[0]; });
}

Tensor LayerContext::drop(const Tensor& x, float rate, const std::vector<int>& noise_shape) const {
  if (rate == 0) return x;
  return disturb(x, [rate, noise_shape](const Tensor& in) {
    Shape shape = in.shape();
    for (int axis = -1; axis >= -std::ssize(noise_shape); --axis) {
      if (noise_shape.end()[axis] >= 0) shape[axis] = noise_shape.end()[axis];
    }
    return dropout(in, rate, {.noise_shape = shape});
  });
}

Tensor LayerContext::refuse_training(const Tensor& x, const char* what) const {
  return disturb(x, [what](const Tensor&) -> Tensor { throw unimplemented("{} is not supported in training", what); });
}

LayerContext LayerContext::part(std::size_t index, Flows part_inputs, std::optional<bool> training,
                                std::vector<Argument> arguments) const {
  if (index >= layer.parts.size()) throw invalid_argument("it has no inner layer");
  check_call_count(++lowering_.calls);
  return {lowering_, layer.parts[index],  std::move(part_inputs), training ? training : training_,
          frozen_,   std::move(arguments)};
}

Flows LayerContext::run_kind() const {
  const auto row = layer_table().find(layer.kind);
  if (row == layer_table().end()) throw invalid_argument("it is not among the model's inputs");
  const LayerKind& kind = row->second;
  Flows results = kind.lower(*this);
  if (results.empty()) throw invalid_argument("it has no output, expected at least 1");
  if (kind.masks != LayerKind::Masks::handled) {
    results[0].mask = kind.masks == LayerKind::Masks::passed ? mask() : Tensor{};
  }
  if (const WeightRule penalty = read_regularizer(settings, "activity")) {
    for (Flow& result : results) result.values = with_penalty(result.values, penalty);
  }
  return results;
}

Flows LayerContext::run() const try {
  Flows results = layer.kind == "Model" ? lower_inner_model(*this) : run_kind();
  call.expect_all_read();
  layer.uses.push_back({.inputs = static_cast<int>(inputs.size()),
                        .rank = inputs.empty() ? 0 : inputs[0].values.rank(),
                        .takes_mask = has_any_mask(inputs),
                        .gives_mask = has_any_mask(results)});
  return results;
} catch (const Error& error) {
  throw within(describe_layer(layer), error);
}

bool follows_keras3(const LayerContext& l) { return l.settings.is_on(kKeras3Flag); }

int known_length(const Shape& input, int axis) {
  if (input[axis] == kUnknownLength) {
    throw invalid_argument("the input has shape {}, expected a fixed length on axis {}", input, axis);
  }
  return input[axis];
}

}  // namespace fragflow
