#pragma once

#include <any>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/errors.h"
#include "runtime/core/op_def.h"

// The typed graph that every model is, whatever its format. A `Tracer` writes one, and passes rewrite copies of it.

namespace fragflow {

struct Graph;

/// One output of a node. The default stands for an optional input that is absent.
struct Edge {
  int node = -1;
  int output = 0;

  explicit operator bool() const { return node >= 0; }
  auto operator<=>(const Edge&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};
using Edges = std::vector<Edge>;

/// The layer, or the node of a file, that some nodes came from.
struct Origin {
  std::string name;
  /// What goes in front of errors, such as "layer dense_1 (Dense)".
  std::string description;
};

struct Node {
  const OpDef* op = nullptr;
  std::any attrs{};
  Edges inputs{};
  /// One for each output, absent where the rank or the dtype is not known before a run.
  std::vector<std::optional<TensorType>> types{};
  /// The graphs that a loop, a branch or a call runs.
  std::vector<std::shared_ptr<const Graph>> bodies{};
  std::shared_ptr<const Origin> origin{};

  // What `mark_values` finds out.
  bool is_steady = false;   ///< It follows from weights and shapes alone.
  bool is_watched = false;  ///< A tape needs it.
  bool is_on_host = false;  ///< It is shape arithmetic.

  bool is(const OpDef& other) const { return op == &other; }
  template <typename Attrs>
  const Attrs& attrs_as() const {
    return std::any_cast<const Attrs&>(attrs);
  }
};

struct Graph {
  /// Each comes after those that it reads.
  std::vector<Node> nodes{};
  /// The nodes of `kArgument`, in the order of a call's inputs.
  std::vector<int> arguments{};
  Edges results{};

  Edge add(Node node);
  const Node& from(const Edge& edge) const { return nodes[edge.node]; }
  const std::optional<TensorType>& type(const Edge& edge) const { return from(edge).types[edge.output]; }
};

/// For each node, how many inputs and results read one of its outputs.
std::vector<int> count_readers(const Graph& graph);

/// Visits the nodes of a graph and of all bodies in it. A body that several nodes share is visited once.
void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit);

/// Calls `work`, and puts the node's origin in front of its errors.
template <typename Work>
auto within_node(const Node& node, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (!node.origin) throw;
    throw within(node.origin->description, error);
  }
}

}  // namespace fragflow
