#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/models/layers/op_writer.h"

namespace fragflow {

using Edges = std::vector<Edge>;

/// A recurrence over the first axis of a tensor. The first of its states is its output.
struct Scan {
  Edge steps;
  /// Bools that broadcast to `steps`. Where one is false, the states stay and the last output repeats.
  std::optional<Edge> mask{};
  /// Makes the output of a masked step zeros instead.
  bool zeroes_masked = false;
  bool keeps_sequence = false;
  Edges states{};
  /// All else that `step` needs: it writes into the loop's body, which sees no other edge.
  Edges constants{};
  /// Gives the next states.
  std::function<Edges(const OpWriter& ops, Edge x, const Edges& states, const Edges& constants)> step{};
};

struct ScanResult {
  /// Every step's output along a first axis, or the last one.
  Edge output;
  Edges states;
};

/// Writes a While loop over tensor lists, as TensorFlow does for a recurrent layer.
ScanResult write_scan(const OpWriter& ops, const Scan& scan);

}  // namespace fragflow
