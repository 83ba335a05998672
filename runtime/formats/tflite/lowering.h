#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/formats/tflite/survey.h"
#include "runtime/formats/tflite/weights.h"

namespace fragflow::tflite {

struct OpRow;

/// What all the graphs of one file share.
struct Loading {
  const Backend& backend;
  const File& file;
  const Survey survey{file};
  WeightStore store{backend, file};
};

/// What a tensor of the file stands for in a graph.
struct Value {
  Edge edge{};
  /// Set for a constant, which gets a node where it is read. It lies in `home`.
  const TensorInfo* constant = nullptr;
  const Subgraph* home = nullptr;
  /// For the handle of a variable, its slot.
  int slot = -1;
  /// Whether a constant that is added to it is a bias.
  bool is_product = false;
  /// Whether it is computed from state, so that a run which asks for it must also move the state on.
  bool follows_state = false;
};
using Values = std::vector<Value>;

/// Writes subgraphs into a graph. State flows along edges as any value does, into the bodies of control flow and out of
/// them, so nothing can be read or assigned out of order.
class Lowering {
 public:
  /// The values of one copy of a subgraph.
  struct Scope {
    const Subgraph& graph;
    std::map<const TensorInfo*, Value> values{};
  };

  /// `state` has an edge for each slot, or an absent one while the slot has no value.
  Lowering(Loading& loading, Graph& graph) : state(loading.survey.slots.size()), loading_{loading}, graph_{graph} {}

  Scope lower(const Subgraph& subgraph, const Values& arguments);
  /// Throws if the tensor has no value yet.
  Value value_of(const Scope& scope, const TensorInfo& tensor) const;
  /// A value as an op would like it. A constant is decoded now.
  Edge edge_of(const Value& value, const WeightStore::Use& use = {});
  Edge add_argument(std::optional<TensorType> type = {});
  /// A node that applies a function.
  Edge add_step(std::string name, Edge input, std::function<Tensor(const Tensor&)> function);

  Edges state;
  /// Given to the nodes that are added next.
  std::shared_ptr<const Origin> origin{};

 private:
  struct Body;

  Values lower_operator(const Scope& scope, const Operator& op);
  Values add_function(const Operator& op, const OpRow& row, const Values& inputs);
  Values add_control_flow(const Operator& op, const Values& inputs);
  Values access_variable(const Operator& op, const Values& inputs);
  Body lower_body(const Subgraph& subgraph, const Values& outer, bool is_condition);
  Values results_of(const Scope& scope) const;
  Edge as_scalar(Edge condition);

  Loading& loading_;
  Graph& graph_;
};

/// Throws unless a tensor of a run can stand for this one.
void check_type(const TensorInfo& tensor);

}  // namespace fragflow::tflite
