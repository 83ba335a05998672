#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "runtime/executor/plan.h"

namespace fragflow {

/// A run of a plan that is under way. It runs the nodes in order, and frees each value after its last use. It needs a
/// scope.
class Cursor {
 public:
  Cursor(std::shared_ptr<Plan> plan, Tensors arguments);

  bool is_at_end() const { return next_ == plan_->entries_.size(); }
  /// Runs one node, which may lie in a body. With `can_repeat`, the node's inputs are kept until it has succeeded, so a
  /// step that a `DrawQueue` has stopped can be taken again.
  void step(RunContext& context, bool can_repeat);
  /// Only at the end.
  Tensors results() const { return values_at(plan_->graph_.results); }
  /// Runs the nodes that are left, and gives the results.
  Tensors finish(RunContext& context);

 private:
  Tensors values_at(const Edges& edges) const;
  void release_dying();
  /// Gives the outputs once the node is done.
  std::optional<Tensors> step_in_node(RunContext& context, bool can_repeat);

  std::shared_ptr<Plan> plan_;
  Tensors slots_;
  std::size_t next_ = 0;
  /// While the run is inside a loop, a branch or a call: that node's state, and the run of its current body.
  ControlFlow flow_;
  std::unique_ptr<Cursor> body_;
  /// The last origin's name, for the profile.
  std::string_view label_;
};

}  // namespace fragflow
