#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/formats/tfjs/attrs.h"
#include "runtime/graph/model_graph.h"

// A GraphDef as its file has it: TensorFlow's ops, in any order, with cycles and control edges.

namespace fragflow {

/// The most nodes of a graph, those of its functions included.
inline constexpr std::size_t kMaxGraphNodes = 500'000;

struct NodeDef {
  /// Unique in its function.
  std::string name;
  std::string op;
  Edges inputs{};
  Attrs attrs{};
  /// Nodes without which this one does not run.
  std::vector<int> controls{};
  /// The value of a Const: its place among the model's weights, or else a host tensor.
  int weight = -1;
  Tensor constant{};
  /// Why it cannot be computed. That is an error only if something needs it.
  std::optional<Error> fault{};

  std::string label() const { return fmt::format("node {} ({})", name, op); }
};

/// Its arguments are Placeholder nodes.
struct FunctionDef {
  std::string name{};
  std::vector<NodeDef> nodes{};
  std::vector<int> arguments{};
  Edges results{};
};

struct GraphDef {
  FunctionDef main{};
  std::vector<FunctionDef> library{};
};

/// Fills in the graph and the names of a model that already has its weights, inputs and outputs. Throws if an output
/// needs a node that has a fault.
void lower_graph_def(const GraphDef& def, ModelGraph& model);

}  // namespace fragflow
