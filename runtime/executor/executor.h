#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/handles.h"
#include "runtime/executor/feeds.h"

namespace fragflow {

class Runner;

/// What a `Model` refers to: a graph, and a runner for each choice of ends and each mode that was asked for.
class Executor {
 public:
  explicit Executor(ModelGraph model);

  static Model make_model(ModelGraph model) { return Model{std::make_shared<Executor>(std::move(model))}; }
  static Executor& of(const Model& model) { return held_by(model.executor_, "a Model"); }

  const ModelGraph& model() const { return model_; }
  void set_trainable(bool trainable, std::string_view prefix);
  void use_half_weights();

  /// A run that has been checked, and not begun.
  struct Call {
    std::shared_ptr<Runner> runner;
    Tensors arguments;
  };
  /// With no `outputs`, it is for the model's.
  Call make_call(const Feeds& feeds, const std::vector<std::string>& outputs, RunContext& context);
  /// Its results, as a user gets them.
  Tensors checked_outputs(Tensors results, const std::vector<std::string>& outputs) const;
  /// `make_call`, the run itself, and `checked_outputs`. It is left to the caller to commit the context.
  Tensors run(const Feeds& feeds, const std::vector<std::string>& outputs, RunContext& context);

 private:
  /// The part of the graph between one choice of inputs and of outputs, in one mode.
  struct Part {
    std::shared_ptr<Runner> runner;
    std::vector<bool> needs_input;
  };

  const Part& part_for(const Edges& fed, const Edges& outputs, bool training);

  ModelGraph model_;
  std::map<std::tuple<Edges, Edges, bool>, Part> parts_;
};

}  // namespace fragflow
