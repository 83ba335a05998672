#pragma once

#include "fragflow/fit.h"

namespace fragflow {

/// Follows one score from epoch to epoch, and does what `BestEpochOptions` ask.
class BestEpoch {
 public:
  /// `names` are the scores of training. It throws at once for a score that will not be there.
  BestEpoch(const Model& model, const FitOptions& options, const std::vector<std::string>& names);

  /// Takes the scores of an epoch, and says whether training should go on.
  bool note(const Scores& scores);
  void restore() const;

 private:
  BestEpochOptions options_;
  std::vector<Variable> variables_;
  std::optional<double> best_;
  Tensors best_values_;
  int epochs_since_ = 0;
};

}  // namespace fragflow
