#include "fragflow/fit.h"

#include <algorithm>
#include <cmath>
#include <iostream>

#include "base/errors.h"
#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/backend/seeds.h"
#include "runtime/training/best_epoch.h"
#include "runtime/training/epoch_progress.h"
#include "runtime/training/shuffle.h"
#include "runtime/training/trainer.h"

namespace fragflow {
namespace {

/// Sums the scores of batches on the GPU, each weighted by its size.
class ScoreTotals {
 public:
  void add(const Tensors& scores, std::size_t examples) {
    const Tensor weighted = stack(scores) * examples;
    totals_ = totals_.defined() ? totals_ + weighted : weighted;
    examples_ += static_cast<int>(examples);
  }

  int examples() const { return examples_; }

  /// Waits for the GPU.
  Scores means(const std::vector<std::string>& names) const {
    const std::vector<float> totals = totals_.to_vector();
    Scores scores;
    for (std::size_t i = 0; i < names.size(); ++i) scores[names[i]] = double{totals[i]} / examples_;
    return scores;
  }

 private:
  Tensor totals_;
  int examples_ = 0;
};

void check_dataset(std::string_view name, const Dataset& dataset, int batch_size) {
  if (dataset.size < 1 || !dataset.load) throw invalid_argument("{} has no examples", name);
  if (batch_size < 1) throw invalid_argument("batch_size is {}, expected at least 1", batch_size);
}

Tensor uploaded_class_weights(const Model& model, const std::vector<float>& weights) {
  if (weights.empty()) return {};
  if (model.outputs().size() != 1) {
    throw invalid_argument("class_weights is given for a model with {} outputs, expected 1", model.outputs().size());
  }
  if (!std::ranges::all_of(weights, [](float weight) { return weight >= 0 && std::isfinite(weight); })) {
    throw invalid_argument("class_weights is [{}], expected finite values from 0 up", fmt::join(weights, ","));
  }
  return model.backend().tensor({static_cast<int>(weights.size())}, weights);
}

void for_each_batch(const std::vector<int>& order, std::size_t batch_size,
                    const std::function<void(std::span<const int>)>& visit) {
  for (std::size_t first = 0; first < order.size(); first += batch_size) {
    visit(std::span{order}.subspan(first, std::min(batch_size, order.size() - first)));
  }
}

Scores score_dataset(Trainer& trainer, const Backend& backend, const Dataset& dataset, int batch_size) {
  ScoreTotals totals;
  for_each_batch(example_order(dataset.size), batch_size, [&](std::span<const int> indices) {
    totals.add(trainer.score(dataset.load(backend, indices)), indices.size());
  });
  return totals.means(trainer.score_names());
}

}  // namespace

Tensor accuracy(const Tensor& targets, const Tensor& predictions, const LossOptions& options) try {
  if (predictions.rank() < 2)
    throw invalid_argument("predictions has shape {}, expected at least 2 axes", predictions.shape());
  const bool is_binary = predictions.shape()[-1] == 1;
  const Tensor guesses = is_binary ? cast(predictions > 0.5, DType::int32) : expand_dims(argmax(predictions, -1), -1);
  const Tensor labels = !is_binary && targets.shape() == predictions.shape() ? argmax(targets, -1) : targets;
  if (labels.elements() != guesses.elements()) {
    throw invalid_argument("targets has shape {}, expected {} or a class for each row", targets.shape(),
                           predictions.shape());
  }
  const Tensor hits = cast(reshape(cast(labels, DType::int32), guesses.shape()) == guesses, DType::float32);
  // The distance of the hits from 0 is their mean, with the weights and the reduction of `options`.
  return mean_absolute_error(zeros_like(hits), hits, options);
} catch (const Error& error) {
  throw within("accuracy", error);
}

Scores evaluate(const Model& model, const Dataset& dataset, const EvaluateOptions& options) try {
  check_dataset("the dataset", dataset, options.batch_size);
  Trainer trainer{model, options.losses, options.metrics};
  return score_dataset(trainer, model.backend(), dataset, options.batch_size);
} catch (const Error& error) {
  throw within("evaluate", error);
}

std::vector<Scores> fit(const Model& model, const Dataset& dataset, const FitOptions& options) try {
  check_dataset("the dataset", dataset, options.batch_size);
  if (options.validation) check_dataset("the validation set", *options.validation, options.batch_size);
  if (options.epochs < 0) throw invalid_argument("epochs is {}, expected at least 0", options.epochs);
  const Backend backend = model.backend();
  Trainer trainer{model, options.losses, options.metrics};
  const StepOptions step{options.clip, uploaded_class_weights(model, options.class_weights)};
  BestEpoch best{model, options, trainer.score_names()};
  std::vector<Scores> history;
  for (int epoch = 1; epoch <= options.epochs; ++epoch) {
    EpochProgress progress{options.progress.value_or(&std::cerr), fmt::format("epoch {}/{}", epoch, options.epochs),
                           dataset.size};
    ScoreTotals totals;
    const std::vector<int> order =
        example_order(dataset.size, options.shuffle ? std::optional{next_seed(backend)} : std::nullopt);
    for_each_batch(order, options.batch_size, [&](std::span<const int> indices) {
      totals.add(trainer.step(dataset.load(backend, indices), options.optimizer, step), indices.size());
      if (progress.is_due()) progress.show(totals.examples(), totals.means(trainer.score_names()));
    });
    Scores& scores = history.emplace_back(totals.means(trainer.score_names()));
    if (options.validation) {
      progress.show(dataset.size, scores);
      for (const auto& [name, value] : score_dataset(trainer, backend, *options.validation, options.batch_size)) {
        scores["val_" + name] = value;
      }
    }
    progress.finish(scores);
    const bool has_patience = best.note(scores);
    if ((options.on_epoch && !options.on_epoch(epoch, scores)) || !has_patience) break;
  }
  best.restore();
  return history;
} catch (const Error& error) {
  throw within("fit", error);
}

}  // namespace fragflow
