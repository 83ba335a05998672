#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/graph/model_graph.h"

namespace fragflow {

class Runner;

/// What a `Model` refers to: a graph, and a runner for each set of outputs and each mode that was asked for.
class Executor {
 public:
  explicit Executor(ModelGraph model);

  static Model make_model(ModelGraph model) { return Model{std::make_shared<Executor>(std::move(model))}; }
  static Executor& of(const Model& model) { return *model.executor_; }

  const ModelGraph& model() const { return model_; }
  void set_trainable(bool trainable, std::string_view prefix);
  void use_half_weights();

  /// Runs the graph, and leaves it to the caller to commit the context. An input that the outputs do not depend on may
  /// be undefined. With no `outputs`, it gives the model's.
  Tensors run(const Tensors& inputs, const std::vector<std::string>& outputs, RunContext& context);

 private:
  struct Part {
    std::shared_ptr<Runner> runner;
    std::vector<bool> needs_input;
  };

  const Part& part_for(const Edges& outputs, bool training);

  ModelGraph model_;
  std::map<std::pair<Edges, bool>, Part> parts_;
};

}  // namespace fragflow
