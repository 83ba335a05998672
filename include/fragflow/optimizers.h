/// @file
/// Optimizers, learning-rate schedules and gradient clipping.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "fragflow/autodiff.h"

namespace fragflow {
struct OptimizerState;
}  // namespace fragflow

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A number, or a function from the count of steps taken so far to a number.
class LearningRate {
 public:
  /// A constant rate.
  LearningRate(double rate) : schedule_{[rate](std::int64_t) { return rate; }} {}
  /// A rate that is a function of the steps taken.
  template <typename Schedule>
  requires(!std::is_same_v<Schedule, LearningRate> && std::is_invocable_r_v<double, Schedule&, std::int64_t>)
      LearningRate(Schedule schedule)
      : schedule_{std::move(schedule)} {}

  /// The rate after `step` steps.
  double operator()(std::int64_t step) const { return schedule_(step); }

 private:
  std::function<double(std::int64_t)> schedule_;
};

/// Shrinks smoothly from `initial`, by the factor `decay` every `steps` steps.
LearningRate exponential_decay(double initial, std::int64_t steps, double decay);
/// Follows half a cosine from `initial` to `last` over `steps` steps, and stays there.
LearningRate cosine_decay(double initial, std::int64_t steps, double last = 0);
/// Goes from `initial` to `last` as `(1 - step / steps)^power`, and stays there.
LearningRate polynomial_decay(double initial, std::int64_t steps, double last = 0, double power = 1);
/// `rates[i]` up to and including step `boundaries[i]`, and the last rate after that.
LearningRate piecewise_constant(std::vector<std::int64_t> boundaries, std::vector<double> rates);
/// Rises in `steps` equal steps to the first rate of `schedule`, which then starts.
LearningRate warmup(std::int64_t steps, LearningRate schedule);

/// Options of `clip_gradients`. Those that are set apply in this order.
struct ClipOptions {
  std::optional<float> value{};        ///< The largest magnitude of an element.
  std::optional<float> norm{};         ///< The largest Euclidean norm of each gradient.
  std::optional<float> global_norm{};  ///< The largest Euclidean norm of all gradients together.
};

/// Limits the size of gradients, without waiting for the GPU.
Gradients clip_gradients(const Gradients& gradients, const ClipOptions& options);

/// An update rule, with Keras's arithmetic, and its state for each variable. Copies refer to the same optimizer.
class Optimizer {
 public:
  /// Updates each gradient's variable, without waiting for the GPU. After an error, none has changed.
  void step(const Gradients& gradients) const;
  /// `step` on the result of `clip_gradients`, in fewer draws: the factor for the global norm is applied within each
  /// update.
  void clip_and_step(const Gradients& gradients, const ClipOptions& clip) const;
  /// Takes one step down the gradient of `loss`, and gives the loss before it.
  Tensor minimize(const std::function<Tensor()>& loss, const std::vector<Variable>& variables) const;
  /// The number of steps taken.
  std::int64_t steps() const noexcept;
  /// The rate of the next step.
  double learning_rate() const;

 protected:
  /// For the optimizers below.
  explicit Optimizer(std::shared_ptr<OptimizerState> state) : state_{std::move(state)} {}

 private:
  friend struct fragflow::OptimizerState;
  std::shared_ptr<OptimizerState> state_;
};

/// Options of `SGD`.
struct SGDOptions {
  LearningRate learning_rate = 0.01;  ///< A number or a schedule.
  float momentum = 0;                 ///< The share of each update that carries over to the next.
  bool nesterov = false;              ///< Whether to look ahead along the momentum.
};

/// Stochastic gradient descent.
class SGD : public Optimizer {
 public:
  /// Starts with no state, and at step 0.
  explicit SGD(const SGDOptions& options = {});
};

/// Options of `Adam` and `Adamax`.
struct AdamOptions {
  LearningRate learning_rate = 0.001;  ///< A number or a schedule.
  float beta1 = 0.9F;                  ///< The decay of the gradient's mean.
  float beta2 = 0.999F;                ///< The decay of its scale.
  float epsilon = 1e-7F;               ///< Keeps the divisor above 0.
  bool corrects_first = false;         ///< Adds epsilon after the bias correction, as PyTorch does, not before.
};

/// Steps along the gradient's running mean, over its root mean square.
class Adam : public Optimizer {
 public:
  /// Starts with no state, and at step 0.
  explicit Adam(const AdamOptions& options = {});
};

/// Adam with a decaying maximum in place of the root mean square.
class Adamax : public Optimizer {
 public:
  /// Starts with no state, and at step 0.
  explicit Adamax(const AdamOptions& options = {});
};

/// Options of `AdamW`.
struct AdamWOptions {
  LearningRate learning_rate = 0.001;  ///< A number or a schedule.
  float weight_decay = 0.004F;         ///< Each step takes this times the rate off every weight.
  float beta1 = 0.9F;                  ///< The decay of the gradient's mean.
  float beta2 = 0.999F;                ///< The decay of its mean square.
  float epsilon = 1e-7F;               ///< Keeps the divisor above 0.
  bool corrects_first = false;         ///< Adds epsilon after the bias correction, as PyTorch does, not before.
};

/// Adam with decoupled weight decay.
class AdamW : public Optimizer {
 public:
  /// Starts with no state, and at step 0.
  explicit AdamW(const AdamWOptions& options = {});
};

/// Options of `RMSProp`.
struct RMSPropOptions {
  LearningRate learning_rate = 0.001;  ///< A number or a schedule.
  float rho = 0.9F;                    ///< The decay of the gradient's mean square.
  float momentum = 0;                  ///< The share of each update that carries over to the next.
  float epsilon = 1e-7F;               ///< Keeps the divisor above 0.
  bool centered = false;               ///< Whether to use the variance in place of the mean square.
};

/// Divides the gradient by its running root mean square.
class RMSProp : public Optimizer {
 public:
  /// Starts with no state, and at step 0.
  explicit RMSProp(const RMSPropOptions& options = {});
};

/// Options of `Adagrad`.
struct AdagradOptions {
  LearningRate learning_rate = 0.001;  ///< A number or a schedule.
  float initial_accumulator = 0.1F;    ///< Where the sum of squares starts.
  float epsilon = 1e-7F;               ///< Keeps the divisor above 0.
};

/// Divides the gradient by the root of the sum of all its squares so far.
class Adagrad : public Optimizer {
 public:
  /// Starts with no state, and at step 0.
  explicit Adagrad(const AdagradOptions& options = {});
};

/// Options of `Adadelta`.
struct AdadeltaOptions {
  LearningRate learning_rate = 0.001;  ///< A number or a schedule.
  float rho = 0.95F;                   ///< The decay of both mean squares.
  float epsilon = 1e-7F;               ///< Keeps the divisor above 0.
};

/// Scales the gradient by the root mean square of past updates, over its own.
class Adadelta : public Optimizer {
 public:
  /// Starts with no state, and at step 0.
  explicit Adadelta(const AdadeltaOptions& options = {});
};

}  // namespace fragflow
FRAGFLOW_API_END
