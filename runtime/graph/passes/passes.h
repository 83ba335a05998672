#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/graph/graph_ops.h"

// The passes, in the order in which they run. Each has a file of its own, and none needs a GPU. One may leave nodes
// that nothing reads, for `prune`.

namespace fragflow {

/// Adds an argument for each of these edges, which their readers read in their place.
void feed_edges(Graph& graph, const Edges& fed);

/// Takes one side of each `kInTraining`, in the bodies too.
void choose_mode(Graph& graph, bool training, const std::function<bool(const Variable&)>& is_frozen);

/// Drops what no result depends on, but for the arguments. It gives each node's new number, or -1.
std::vector<int> prune(Graph& graph);

/// What a plan is made for, of one argument.
struct ArgumentKind {
  bool is_absent = false;
  /// Absent for an object.
  std::optional<TensorType> type{};
  bool is_on_host = false;
  bool is_watched = false;

  bool operator==(const ArgumentKind&) const = default;
};

/// The graph for arguments of these kinds: composites are traced, shape arithmetic is done, and each node has its
/// types. Only a node that needs values, or control flow that shapes do not decide, has none, and nor has what depends
/// on it.
Graph specialize(const Graph& graph, const std::vector<ArgumentKind>& arguments, const std::optional<Backend>& backend);

/// Moves what depends on an output without a type into a `kCall`, which is planned once that output is there.
void defer_untyped(Graph& graph);

/// Cancels the transposes between channels-first ops, by running what lies between them with its channels last.
Graph move_channels_last(const Graph& graph, const std::optional<Backend>& backend);

/// Folds zero padding into the convolution after it.
void fold_padding(Graph& graph);

/// Sets the nodes' `is_steady`, `is_watched` and `is_on_host`.
void mark_values(Graph& graph, const std::vector<ArgumentKind>& arguments,
                 const std::function<bool(const Variable&)>& is_watched);

/// Replaces what a converter spelled out with the op that does it: swish, GELU, ReLU6 and squares.
void recognize_patterns(Graph& graph);

/// Makes one op of a layer normalisation along the last axis.
void merge_layer_norm(Graph& graph);

/// Widens what only a graph can know to be sensitive: what follows from weights alone, and floats that become indices.
void assign_widths(Graph& graph);

/// Merges elementwise nodes into one draw, or into the epilogue of the product before them, unless a gradient needs the
/// values between. With `keeps_logits`, a result that is a sigmoid stays a node of its own.
void fuse(Graph& graph, bool keeps_logits);

/// Moves the steady nodes into a `kRemember`.
void hoist_steady(Graph& graph);

}  // namespace fragflow
