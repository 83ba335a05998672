#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/handles.h"
#include "fragflow/gpgpu_program.h"
#include "fragflow/optimizers.h"

namespace fragflow {

/// How an optimizer changes one element of a variable.
struct UpdateRule {
  /// A tensor of state, which each variable has in its own shape. Its name is stored in checkpoints.
  struct Slot {
    std::string name;
    float initial = 0;
  };

  std::string name;
  LearningRate learning_rate;
  std::vector<Slot> slots{};
  /// The uniforms of `code` at step `t`, counted from 1.
  std::function<std::vector<ShaderParameter>(double rate, double t)> uniforms;
  /// GLSL that assigns `new_w`, and `new_NAME` for each slot, from the weight `w`, its gradient `g` and the slots.
  std::string code;
};

struct OptimizerState {
  struct Entry {
    Variable variable;
    Tensors slots;
  };

  static OptimizerState& of(const Optimizer& optimizer) { return held_by(optimizer.state_, "an Optimizer"); }

  /// Null for a variable that has not been updated yet.
  Entry* find(const Variable& variable);

  UpdateRule rule;
  std::int64_t steps = 0;
  std::vector<Entry> entries{};
};

}  // namespace fragflow
