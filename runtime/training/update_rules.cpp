#include <cmath>

#include "base/errors.h"
#include "runtime/training/optimizer_state.h"

// The arithmetic is that of Keras, down to where each epsilon goes.

namespace fragflow {
namespace {

using RuleUniforms = std::vector<ShaderParameter>;

/// A hyperparameter, which must be at least 0 and below its bound.
struct Hyperparameter {
  std::string_view name;
  float value;
  float bound = INFINITY;
};

std::shared_ptr<OptimizerState> start_optimizer(UpdateRule rule, std::initializer_list<Hyperparameter> settings) {
  for (const auto& [name, value, bound] : settings) {
    if (!(value >= 0 && value < bound)) {
      throw invalid_argument("{}: {} is {}, expected a number in [0, {})", rule.name, name, value, bound);
    }
  }
  return std::make_shared<OptimizerState>(OptimizerState{std::move(rule)});
}

std::shared_ptr<OptimizerState> start_sgd(const SGDOptions& options) {
  UpdateRule rule{.name = "SGD",
                  .learning_rate = options.learning_rate,
                  .uniforms =
                      [](double rate, double) {
                        return RuleUniforms{{"rate", rate}};
                      },
                  .code = "new_w = w - $rate * g;"};
  if (options.momentum != 0) {
    rule.slots = {{"velocity"}};
    rule.uniforms = [options](double rate, double) {
      return RuleUniforms{{"rate", rate}, {"momentum", options.momentum}, {"nesterov", options.nesterov}};
    };
    rule.code = R"glsl(
      new_velocity = $momentum * velocity - $rate * g;
      new_w = w + ($nesterov ? $momentum * new_velocity - $rate * g : new_velocity);)glsl";
  }
  return start_optimizer(std::move(rule), {{"momentum", options.momentum, 1}});
}

std::shared_ptr<OptimizerState> start_adam(std::string name, const AdamWOptions& options) {
  const auto uniforms = [options](double rate, double t) {
    // Both means start at 0; this takes that bias out.
    const double root_correction = std::sqrt(1 - std::pow(options.beta2, t));
    const double correction = root_correction / (1 - std::pow(options.beta1, t));
    return RuleUniforms{{"rate", rate * correction},
                        {"decay", rate * options.weight_decay},
                        {"gain1", 1 - options.beta1},
                        {"gain2", 1 - options.beta2},
                        {"epsilon", options.epsilon * (options.corrects_first ? root_correction : 1)}};
  };
  return start_optimizer({.name = std::move(name),
                          .learning_rate = options.learning_rate,
                          .slots = {{"average"}, {"average_square"}},
                          .uniforms = uniforms,
                          .code = R"glsl(
      new_average = average + $gain1 * (g - average);
      new_average_square = average_square + $gain2 * (g * g - average_square);
      new_w = w - $decay * w - $rate * new_average / (sqrt(new_average_square) + $epsilon);)glsl"},
                         {{"beta1", options.beta1, 1},
                          {"beta2", options.beta2, 1},
                          {"epsilon", options.epsilon},
                          {"weight_decay", options.weight_decay}});
}

std::shared_ptr<OptimizerState> start_adamax(const AdamOptions& options) {
  if (options.corrects_first) throw invalid_argument("Adamax: corrects_first is true, expected false: it is for Adam");
  const auto uniforms = [options](double rate, double t) {
    return RuleUniforms{{"rate", rate / (1 - std::pow(options.beta1, t))},
                        {"gain1", 1 - options.beta1},
                        {"beta2", options.beta2},
                        {"epsilon", options.epsilon}};
  };
  return start_optimizer({.name = "Adamax",
                          .learning_rate = options.learning_rate,
                          .slots = {{"average"}, {"peak"}},
                          .uniforms = uniforms,
                          .code = R"glsl(
      new_average = average + $gain1 * (g - average);
      new_peak = max($beta2 * peak, abs(g));
      new_w = w - $rate * new_average / (new_peak + $epsilon);)glsl"},
                         {{"beta1", options.beta1, 1}, {"beta2", options.beta2, 1}, {"epsilon", options.epsilon}});
}

std::shared_ptr<OptimizerState> start_rmsprop(const RMSPropOptions& options) {
  const auto uniforms = [options](double rate, double) {
    RuleUniforms values{{"rate", rate}, {"gain", 1 - options.rho}, {"epsilon", options.epsilon}};
    if (options.momentum != 0) values.push_back({"momentum", options.momentum});
    return values;
  };
  UpdateRule rule{.name = "RMSProp",
                  .learning_rate = options.learning_rate,
                  .slots = {{"average_square"}},
                  .uniforms = uniforms,
                  .code = R"glsl(
      new_average_square = average_square + $gain * (g * g - average_square);
      float spread = new_average_square;)glsl"};
  if (options.centered) {
    rule.slots.push_back({"average"});
    // Rounding can take the variance of a steady gradient below 0.
    rule.code += R"glsl(
      new_average = average + $gain * (g - average);
      spread = max(spread - new_average * new_average, 0.0);)glsl";
  }
  // As in Keras 2, epsilon goes under the root only with momentum.
  if (options.momentum == 0) {
    rule.code += R"glsl(
      float change = $rate * g / (sqrt(spread) + $epsilon);)glsl";
  } else {
    rule.slots.push_back({"velocity"});
    rule.code += R"glsl(
      float change = $momentum * velocity + $rate * g * inversesqrt(spread + $epsilon);
      new_velocity = change;)glsl";
  }
  rule.code += R"glsl(
      new_w = w - change;)glsl";
  return start_optimizer(std::move(rule),
                         {{"rho", options.rho, 1}, {"momentum", options.momentum, 1}, {"epsilon", options.epsilon}});
}

std::shared_ptr<OptimizerState> start_adagrad(const AdagradOptions& options) {
  const auto uniforms = [options](double rate, double) {
    return RuleUniforms{{"rate", rate}, {"epsilon", options.epsilon}};
  };
  return start_optimizer({.name = "Adagrad",
                          .learning_rate = options.learning_rate,
                          .slots = {{"sum_of_squares", options.initial_accumulator}},
                          .uniforms = uniforms,
                          .code = R"glsl(
      new_sum_of_squares = sum_of_squares + g * g;
      new_w = w - $rate * g * inversesqrt(new_sum_of_squares + $epsilon);)glsl"},
                         {{"initial_accumulator", options.initial_accumulator}, {"epsilon", options.epsilon}});
}

std::shared_ptr<OptimizerState> start_adadelta(const AdadeltaOptions& options) {
  const auto uniforms = [options](double rate, double) {
    return RuleUniforms{{"rate", rate}, {"gain", 1 - options.rho}, {"epsilon", options.epsilon}};
  };
  return start_optimizer({.name = "Adadelta",
                          .learning_rate = options.learning_rate,
                          .slots = {{"average_square"}, {"average_square_change"}},
                          .uniforms = uniforms,
                          .code = R"glsl(
      new_average_square = average_square + $gain * (g * g - average_square);
      float change = g * sqrt(average_square_change + $epsilon) * inversesqrt(new_average_square + $epsilon);
      new_average_square_change = average_square_change + $gain * (change * change - average_square_change);
      new_w = w - $rate * change;)glsl"},
                         {{"rho", options.rho, 1}, {"epsilon", options.epsilon}});
}

}  // namespace

SGD::SGD(const SGDOptions& options) : Optimizer{start_sgd(options)} {}
Adam::Adam(const AdamOptions& options)
    : Optimizer{start_adam(
          "Adam", {options.learning_rate, 0, options.beta1, options.beta2, options.epsilon, options.corrects_first})} {}
AdamW::AdamW(const AdamWOptions& options) : Optimizer{start_adam("AdamW", options)} {}
Adamax::Adamax(const AdamOptions& options) : Optimizer{start_adamax(options)} {}
RMSProp::RMSProp(const RMSPropOptions& options) : Optimizer{start_rmsprop(options)} {}
Adagrad::Adagrad(const AdagradOptions& options) : Optimizer{start_adagrad(options)} {}
Adadelta::Adadelta(const AdadeltaOptions& options) : Optimizer{start_adadelta(options)} {}

}  // namespace fragflow
