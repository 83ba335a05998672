#include "runtime/training/best_epoch.h"

#include <algorithm>
#include <cmath>

#include "fragflow/io.h"
#include "runtime/core/expect.h"

namespace fragflow {

BestEpoch::BestEpoch(const Model& model, const FitOptions& options, const std::vector<std::string>& names)
    : options_{options.best}, variables_{model.variables()} {
  if (options_.score.empty()) options_.score = options.validation ? "val_loss" : "loss";
  std::vector<std::string> all = names;
  for (std::size_t i = 0; options.validation && i < names.size(); ++i) all.push_back("val_" + names[i]);
  if (std::ranges::count(all, options_.score) == 0) {
    throw invalid_argument("best.score is {}, expected one of {}", options_.score, fmt::join(all, ", "));
  }
  if (options_.score.ends_with("accuracy") && !options_.maximize) {
    throw invalid_argument("best.score is {}, of which the lowest would be the best; set best.maximize",
                           options_.score);
  }
  expect_at_least("best.patience", options_.patience.value_or(1), 1);
  if (!(options_.min_delta >= 0))
    throw invalid_argument("best.min_delta is {}, expected 0 or more", options_.min_delta);
}

bool BestEpoch::note(const Scores& scores) {
  const double score = options_.maximize ? scores.at(options_.score) : -scores.at(options_.score);
  if (std::isnan(score) || (best_ && score <= *best_ + options_.min_delta)) {
    return ++epochs_since_ != options_.patience;
  }
  best_ = score;
  epochs_since_ = 0;
  if (options_.restore) best_values_ = {variables_.begin(), variables_.end()};
  if (!options_.checkpoint.empty()) save_checkpoint(options_.checkpoint, variables_);
  return true;
}

void BestEpoch::restore() const {
  for (std::size_t i = 0; i < best_values_.size(); ++i) variables_[i].assign(best_values_[i]);
}

}  // namespace fragflow
