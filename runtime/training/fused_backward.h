#pragma once

#include <list>
#include <optional>

#include "runtime/core/logits.h"
#include "runtime/executor/executor.h"
#include "runtime/executor/runner.h"

namespace fragflow {

/// A model's forward and backward passes as one graph, so that the passes fuse both. The loss between them is the
/// user's code, which may change from step to step, so it stays eager.
class FusedBackward {
 public:
  /// Gives the loss from the model's results, and the penalties of its activations.
  using LossOf = std::function<Tensor(const Tensors& results, const Tensors& penalties)>;

  explicit FusedBackward(std::vector<Variable> trained) : trained_{std::move(trained)} {}

  /// Does what `value_and_grad` would. It gives nothing, and has done nothing, if the model has a loop or a node that
  /// needs values, or if a tape is recording. The calls must all be for one graph. Needs a scope.
  std::optional<ValueAndGrad> run(const Executor::Call& call, RunContext& context, const LossOf& loss_of);

 private:
  /// A value that the forward pass hands to the loss.
  struct Exit {
    bool is_watched = false;
    /// Set if the result ends in a sigmoid or a softmax. The exit is then the logits, and that last op runs eagerly, so
    /// that a cross-entropy can take the logits in place of the probabilities.
    std::optional<Squashing> squashing{};
  };
  /// The plan of both passes, for one kind of arguments.
  struct Joint {
    std::vector<ArgumentKind> arguments;
    /// Null if these arguments need a tape.
    std::shared_ptr<Plan> plan{};
    /// The results, and then the penalties.
    std::vector<Exit> exits{};
  };
  /// What is computed between the two passes.
  struct EagerLoss {
    Tensor value{};
    /// The gradient for each watched exit.
    Tensors for_exits{};
    /// The gradient for each weight that the loss reads itself, as a regularizer does. Undefined for the others.
    Tensors for_weights{};
  };

  const Joint& joint_for(const Executor::Call& call, const Tensors& arguments, const RunContext& context);
  Graph with_backward_pass(const Graph& forward, Joint& joint) const;
  /// The first `results` exits are the model's results, and the others are penalties.
  EagerLoss differentiate_loss(const Joint& joint, const Tensors& exits, std::ptrdiff_t results,
                               const LossOf& loss_of) const;

  std::vector<Variable> trained_;
  /// The latest first.
  std::list<Joint> joints_;
};

}  // namespace fragflow
