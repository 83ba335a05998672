#include "runtime/training/trainer.h"

#include "base/errors.h"
#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "runtime/graph/staging.h"

namespace fragflow {
namespace {

/// Weights that make a mean over all steps one over those that count.
LossOptions masked_loss_options(const Tensors& results, int mask) {
  if (mask < 0) return {};
  const Tensor counts = cast(results[mask], DType::float32);
  return {.weights = divide_no_nan(counts, mean(counts))};
}

}  // namespace

Trainer::Trainer(const Model& model, std::vector<Loss> losses, std::map<std::string, Loss> metrics)
    : metrics_{std::move(metrics)}, trained_{model.trainable_variables()} {
  const Backend::Scope scope{model.backend()};
  ModelGraph copy = Executor::of(model).model();
  const std::size_t count = copy.outputs.size();
  if (losses.size() == 1) losses.resize(count, Loss{losses[0]});
  if (losses.size() != count) {
    throw invalid_argument("there are {} losses, expected 1 or one for each of {} outputs", losses.size(), count);
  }
  for (std::size_t i = 0; i < count; ++i) {
    Output& output = outputs_.emplace_back(Output{copy.outputs[i].name, std::move(losses[i])});
    if (!output.loss) throw invalid_argument("the loss of {} is empty", output.name);
    if (i < copy.output_masks.size() && copy.output_masks[i]) {
      output.mask = static_cast<int>(copy.outputs.size());
      copy.add_output({output.name + "'s mask"}, copy.output_masks[i]);
    }
    for (const auto& [name, metric] : metrics_) {
      if (!metric || name == "loss") throw invalid_argument("the metric {} is empty, or has the loss's name", name);
      score_names_.push_back(count == 1 ? name : fmt::format("{}_{}", output.name, name));
    }
  }
  keep_penalties_in_inference(copy.graph);
  executor_ = std::make_unique<Executor>(std::move(copy));
}

Tensor Trainer::run(const Batch& batch, RunContext& context, Tensors& results) {
  if (batch.inputs.size() != executor_->model().inputs.size() || batch.targets.size() != outputs_.size()) {
    throw invalid_argument("a batch has {} inputs and {} targets, expected {} and {}", batch.inputs.size(),
                           batch.targets.size(), executor_->model().inputs.size(), outputs_.size());
  }
  context.keeps_logits = true;
  results = executor_->run({batch.inputs}, {}, context);
  Tensors terms = context.penalties;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    try {
      terms.push_back(outputs_[i].loss(batch.targets[i], results[i], masked_loss_options(results, outputs_[i].mask)));
    } catch (const Error& error) {
      throw within("output " + outputs_[i].name, error);
    }
  }
  for (const Weight& weight : executor_->model().weights) {
    if (weight.penalty && (!weight.frozen || weight.penalizes_frozen)) terms.push_back(weight.penalty(weight.variable));
  }
  return terms.size() == 1 ? terms[0] : add_n(terms);
}

Tensors Trainer::with_metrics(const Tensor& loss, const Batch& batch, const Tensors& results) const {
  Tensors scores{loss};
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    for (const auto& [name, metric] : metrics_) {
      scores.push_back(metric(batch.targets[i], results[i], masked_loss_options(results, outputs_[i].mask)));
      if (scores.back().rank() != 0)
        throw invalid_argument("the metric {} has shape {}, expected []", name, scores.back().shape());
    }
  }
  return scores;
}

Tensors Trainer::score(const Batch& batch) {
  const Backend::Scope scope{executor_->model().backend};
  RunContext context;
  Tensors results;
  const Tensor loss = run(batch, context, results);
  Tensors scores = with_metrics(loss, batch, results);
  context.commit();
  return scores;
}

Tensors Trainer::step(const Batch& batch, const Optimizer& optimizer) {
  if (trained_.empty()) throw invalid_argument("the model has no trainable variables: see set_trainable");
  const Backend::Scope scope{executor_->model().backend};
  RunContext context{.training = true};
  Tensors results;
  const ValueAndGrad loss = value_and_grad([&] { return run(batch, context, results); }, trained_);
  Tensors scores = with_metrics(loss.value, batch, results);
  optimizer.step(loss.gradients);
  context.commit();

  RunContext constrained;
  for (const Weight& weight : executor_->model().weights) {
    if (weight.constraint && !weight.frozen)
      constrained.updates.push_back({weight.variable, weight.constraint(weight.variable)});
  }
  constrained.commit();
  return scores;
}

}  // namespace fragflow
