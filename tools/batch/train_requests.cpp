#include <nlohmann/json.hpp>

#include "fragflow/shaping.h"
#include "runtime/core/attr_reader.h"
#include "runtime/files/json.h"
#include "runtime/training/trainer.h"
#include "tools/batch/model_requests.h"
#include "tools/batch/training_names.h"

namespace fragflow::tools {
namespace {

constexpr int kMaxTrainSteps = 100'000;

Loss loss_of_request(const nlohmann::json& train) {
  static const std::map<std::string, Loss> losses{{"binaryCrossentropy", binary_crossentropy},
                                                  {"categoricalCrossentropy", categorical_crossentropy},
                                                  {"categoricalHinge", categorical_hinge},
                                                  {"cosineProximity", cosine_similarity},
                                                  {"hinge", hinge},
                                                  {"kullbackLeiblerDivergence", kl_divergence},
                                                  {"logcosh", log_cosh},
                                                  {"meanAbsoluteError", mean_absolute_error},
                                                  {"meanAbsolutePercentageError", mean_absolute_percentage_error},
                                                  {"meanSquaredError", mean_squared_error},
                                                  {"meanSquaredLogarithmicError", mean_squared_logarithmic_error},
                                                  {"poisson", poisson},
                                                  {"sparseCategoricalCrossentropy", sparse_categorical_crossentropy},
                                                  {"squaredHinge", squared_hinge}};
  return find_choice(losses, "loss", string_field(train, "loss"));
}

Optimizer optimizer_of_request(const nlohmann::json& train, ModelFormat format) {
  float rate = 0;
  AttrReader{train}.required("learningRate", rate);
  return optimizer_named(string_field(train, "optimizer"), rate, format);
}

/// The tensors of a field, in the order of a model's inputs or outputs.
Tensors tensors_in_model_order(const Backend& backend, Request& request, std::string_view field,
                               const std::vector<TensorSpec>& specs) {
  const NamedTensors named = named_tensors_field(backend, request, field, specs);
  Tensors tensors;
  for (const TensorSpec& spec : specs) {
    const auto found = named.find(spec.name);
    if (found == named.end()) throw invalid_argument("{} lacks {}", field, spec.name);
    tensors.push_back(found->second);
  }
  return tensors;
}

}  // namespace

Job prepare_train_request(const Backend& backend, Request& request) {
  const nlohmann::json& train = required_field(request.fields(), "train");
  if (!train.is_object()) throw invalid_argument("train is {}, expected an object", json_excerpt(train));
  request.ignore_all_but(train, {"loss", "optimizer", "learningRate", "steps"});
  int steps = 0;
  AttrReader{train}.required("steps", steps);
  if (steps < 1 || steps > kMaxTrainSteps)
    throw invalid_argument("steps is {}, expected 1 to {}", steps, kMaxTrainSteps);
  const Loss loss = loss_of_request(train);

  Model model = Model::load(backend, string_field(request.fields(), "model"));
  if (const auto signature = signature_field(request)) model = model.signature(*signature);
  const Optimizer optimizer = optimizer_of_request(train, model.format());
  if (model.format() != ModelFormat::layers) model.set_trainable(true);
  const Batch batch{tensors_in_model_order(backend, request, "inputs", model.inputs()),
                    tensors_in_model_order(backend, request, "targets", model.outputs())};
  return [=, trainer = std::make_shared<Trainer>(model, std::vector{loss})] {
    Tensors losses;
    for (int step = 0; step < steps; ++step) losses.push_back(trainer->step(batch, optimizer)[0]);
    return Outputs{{stack(losses)}, std::vector<std::string>{"loss"}};
  };
}

}  // namespace fragflow::tools
