#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/formats/tfjs/graph_def.h"

namespace fragflow {

/// A loop in TensorFlow 1's form. Each variable goes round Enter, Merge, Switch, the body and NextIteration back to
/// its Merge, until LoopCond is false and the Switch sends it to Exit.
struct Frame {
  struct Carried {
    int enter = -1;
    int merge = -1;
    Edge next{};
    std::vector<int> switches{};
  };

  std::string name{};
  std::vector<Carried> variables{};
  /// The Enter nodes of values that stay the same.
  std::vector<int> constants{};
  Edge condition{};

  /// Every Enter: those of the variables, then the constants.
  std::vector<int> enters() const;
};

/// The loops of a function, found so that each can run as a While.
struct Frames {
  /// Throws if the function has a cycle that is no such loop.
  explicit Frames(const FunctionDef& function);

  struct Place {
    int frame = 0;
    int variable = 0;
  };

  std::vector<Frame> frames;
  /// By Exit node.
  std::unordered_map<int, Place> exits;
  /// Whether a Switch is part of no loop. If none is, no node is ever dead, and control edges have no effect.
  bool has_branches = false;
};

}  // namespace fragflow
