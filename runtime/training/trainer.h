#pragma once

#include <map>
#include <string>
#include <vector>

#include "fragflow/fit.h"
#include "runtime/training/fused_backward.h"

namespace fragflow {

/// The part of `FitOptions` that a single step needs.
struct StepOptions {
  ClipOptions clip{};
  /// `[classes]`, or undefined.
  Tensor class_weights{};
};

/// Computes a model's loss and metrics on batches, and trains it. It never waits for the GPU.
///
/// As in Keras, masked steps do not count. To get the masks, the trainer runs its own copy of the graph, which has them
/// as further outputs. So it trains the variables that were trainable when it was made.
class Trainer {
 public:
  /// `losses` has one for all outputs, or one for each.
  Trainer(const Model& model, std::vector<Loss> losses, std::map<std::string, Loss> metrics = {});

  /// "loss", and then the metrics of each output.
  const std::vector<std::string>& score_names() const { return score_names_; }
  /// One scalar for each name, in inference mode.
  Tensors score(const Batch& batch);
  /// Takes one step in training mode, and gives the scores before it.
  Tensors step(const Batch& batch, const Optimizer& optimizer, const StepOptions& options = {});

 private:
  struct Output {
    std::string name;
    Loss loss;
    /// Where the copy's results have its mask, or -1.
    int mask = -1;
  };

  Executor::Call make_call(const Batch& batch, RunContext& context) const;
  Tensor total_loss(const Batch& batch, const Tensors& results, Tensors penalties, const Tensor& class_weights) const;
  Tensors with_metrics(const Tensor& loss, const Batch& batch, const Tensors& results) const;

  std::vector<Output> outputs_;
  std::map<std::string, Loss> metrics_;
  std::vector<std::string> score_names_{"loss"};
  std::vector<Variable> trained_;
  std::unique_ptr<Executor> executor_;
  FusedBackward fused_{trained_};
};

}  // namespace fragflow
