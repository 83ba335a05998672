#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/formats/keras/layer_def.h"
#include "runtime/formats/keras/lowering/call_arguments.h"
#include "runtime/formats/keras/lowering/model_weights.h"
#include "runtime/formats/keras/settings_reader.h"

namespace fragflow {

/// What all calls of a model's layers share.
struct Lowering {
  Backend backend;
  ModelWeights weights;
  std::int64_t calls = 0;
};

/// One call of a layer, while it is traced: all that the layer's function has besides the public ops.
class LayerContext {
 public:
  /// `training` fixes the mode.
  LayerContext(Lowering& lowering, LayerDef& layer, Flows inputs, std::optional<bool> training = {},
               bool frozen = false, std::vector<Argument> arguments = {});

  /// The only input, whose rank must lie in this range.
  const Tensor& input(int least_rank = 1, int most_rank = kMaxRank) const;
  /// The first input's mask. It may be undefined.
  Tensor mask() const { return inputs.empty() ? Tensor{} : inputs[0].mask; }

  /// Ask for weights in Keras's order, as a .keras file numbers them.
  Tensor weight(const WeightRequest& request) const;
  /// The variable of a weight that was asked for.
  const Variable& variable(std::string_view name) const;
  Tensor constant(HostTensor values) const { return host_tensor(std::move(values), lowering_.backend); }
  /// Adds the weight "bias" along the last axis, unless `use_bias` is false.
  Tensor add_bias(const Tensor& x) const;

  /// `inference`, or in training mode the result of `training`, unless the weight `gate` is frozen.
  Tensor unless_training(const Tensor& inference, const std::function<Tensor()>& training,
                         const std::optional<Variable>& gate = {}) const;
  /// `x`, or in training mode `change(x)`, which is called once all lengths are known. Its result has `shape`, by
  /// default that of `x`.
  Tensor disturb(const Tensor& x, const std::function<Tensor(const Tensor&)>& change,
                 const std::optional<Shape>& shape = {}) const;
  /// Dropout, in training mode. In `noise_shape`, -1 stands for the input's own length.
  Tensor drop(const Tensor& x, float rate, const std::vector<int>& noise_shape = {}) const;
  /// `x`, but a run in training mode throws `unimplemented` for `what`.
  Tensor refuse_training(const Tensor& x, const char* what) const;

  /// Starts on one of the layer's parts, such as a cell. It keeps this call's mode unless it has its own.
  LayerContext part(std::size_t index, Flows part_inputs = {}, std::optional<bool> training = {},
                    std::vector<Argument> arguments = {}) const;
  /// Traces the layer as its kind's row says.
  Flows run() const;

  LayerDef& layer;
  const SettingsReader settings;
  /// As in `call.tensor("value", 1)` and `call.flag("use_causal_mask")`. One that is not read is refused.
  const CallArguments call;
  /// The tensors and arrays that are given by position, and then an initial state. An operation has none.
  Flows inputs;

 private:
  Flows run_kind() const;

  Lowering& lowering_;
  std::optional<bool> training_;
  bool frozen_;
};

/// Whether a layer comes from Keras 3, for those that Keras 2 computes otherwise.
bool follows_keras3(const LayerContext& l);

/// A length that sizes a weight, and so must be known.
int known_length(const Shape& input, int axis);

}  // namespace fragflow
