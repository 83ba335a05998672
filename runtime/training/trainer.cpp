#include "runtime/training/trainer.h"

#include "base/errors.h"
#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/core/expect.h"
#include "runtime/graph/staging.h"

namespace fragflow {
namespace {

/// Weights that turn a mean over all steps into a mean over the steps that are not masked.
LossOptions masked_loss_options(const Tensors& results, int mask) {
  if (mask < 0) return {};
  const Tensor counts = cast(results[mask], DType::float32);
  return {.weights = divide_no_nan(counts, mean(counts))};
}

/// Both have the leading axes of the predictions, so they align at the front. Either may be undefined.
Tensor product_of_weights(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  const auto spread = [rank = std::max(a.rank(), b.rank())](Tensor x) {
    while (x.rank() < rank) x = expand_dims(x, -1);
    return cast(x, DType::float32);
  };
  return spread(a) * spread(b);
}

/// The weight of each sample's class. The targets are class indices, one-hot rows, or 0 and 1 for a single prediction.
Tensor weights_by_class(const Tensor& class_weights, const Tensor& targets, const Shape& predictions) {
  expect_min_rank("the predictions", predictions, 2);
  const int classes = std::max(predictions[-1], 2);
  if (class_weights.elements() != classes) {
    throw invalid_argument("class_weights has {} values, expected {} for predictions of shape {}",
                           class_weights.elements(), classes, predictions);
  }
  const bool is_one_hot = predictions[-1] > 1 && targets.shape() == predictions;
  const Tensor labels = is_one_hot ? argmax(targets, -1)
                                   : cast(targets.dtype() == DType::float32 ? round(targets) : targets, DType::int32);
  // Out of range, `gather` would give a weight of 0, and so hide the NaN of such a label's loss.
  return gather(class_weights, minimum(maximum(labels, 0), classes - 1));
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

Executor::Call Trainer::make_call(const Batch& batch, RunContext& context) const {
  if (batch.inputs.size() != executor_->model().inputs.size() || batch.targets.size() != outputs_.size()) {
    throw invalid_argument("a batch has {} inputs and {} targets, expected {} and {}", batch.inputs.size(),
                           batch.targets.size(), executor_->model().inputs.size(), outputs_.size());
  }
  context.keeps_logits = true;
  return executor_->make_call({batch.inputs}, {}, context);
}

Tensor Trainer::total_loss(const Batch& batch, const Tensors& results, Tensors penalties,
                           const Tensor& class_weights) const {
  Tensors terms = std::move(penalties);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    try {
      LossOptions options = masked_loss_options(results, outputs_[i].mask);
      options.weights = product_of_weights(options.weights, batch.weights);
      if (class_weights.defined()) {
        options.weights =
            product_of_weights(options.weights, weights_by_class(class_weights, batch.targets[i], results[i].shape()));
      }
      terms.push_back(outputs_[i].loss(batch.targets[i], results[i], options));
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
  const Executor::Call call = make_call(batch, context);
  const Tensors results = executor_->checked_outputs(call.runner->run(call.arguments, context), {});
  Tensors scores = with_metrics(total_loss(batch, results, context.penalties, {}), batch, results);
  context.commit();
  return scores;
}

Tensors Trainer::step(const Batch& batch, const Optimizer& optimizer, const StepOptions& options) {
  if (trained_.empty()) throw invalid_argument("the model has no trainable variables: see set_trainable");
  const Backend::Scope scope{executor_->model().backend};
  RunContext context{.training = true};
  Tensors results;
  const auto loss_of = [&](const Tensors& given, const Tensors& penalties) {
    results = executor_->checked_outputs(given, {});
    return total_loss(batch, results, penalties, options.class_weights);
  };
  const Executor::Call call = make_call(batch, context);
  const auto on_tape = [&] {
    const Tensors given = call.runner->run(call.arguments, context);
    return loss_of(given, context.penalties);
  };
  std::optional<ValueAndGrad> loss = fused_.run(call, context, loss_of);
  if (!loss) loss = value_and_grad(on_tape, trained_);
  Tensors scores = with_metrics(loss->value, batch, results);
  optimizer.clip_and_step(loss->gradients, options.clip);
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
