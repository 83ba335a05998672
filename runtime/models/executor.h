#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/models/graph.h"

namespace fragflow {

class Plan;

/// What a `Model` refers to: a graph, and its plans for the outputs and modes that were asked for.
class Executor {
 public:
  /// Checks the graph, and refuses it if it has unknown ops or bad attributes.
  explicit Executor(Graph graph);

  static Model make_model(Graph graph) { return Model{std::make_shared<Executor>(std::move(graph))}; }
  static Executor& of(const Model& model) { return *model.executor_; }

  const Graph& graph() const { return graph_; }
  void set_trainable(bool trainable, std::string_view prefix);

  /// Runs the graph, and leaves it to the caller to commit `context.updates`. An input that the outputs do not depend
  /// on may be undefined. With no `outputs`, it gives the model's.
  Tensors run(const Tensors& inputs, const std::vector<std::string>& outputs, CallContext& context);

 private:
  Plan& plan_for(const std::vector<Edge>& outputs, bool training);

  Graph graph_;
  std::map<std::pair<std::vector<Edge>, bool>, std::shared_ptr<Plan>> plans_;
};

/// Assigns every update.
void commit(const std::vector<StateUpdate>& updates);

}  // namespace fragflow
