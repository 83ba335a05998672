#include "python/native/calls.h"
#include "tools/batch/training_names.h"

namespace fragflow::python {
namespace {

/// By the names of their functions.
const std::map<std::string, Loss>& known_losses() {
  static const std::map<std::string, Loss> losses{{"binary_crossentropy", binary_crossentropy},
                                                  {"categorical_crossentropy", categorical_crossentropy},
                                                  {"categorical_hinge", categorical_hinge},
                                                  {"cosine_similarity", cosine_similarity},
                                                  {"hinge", hinge},
                                                  {"huber", huber_loss()},
                                                  {"kl_divergence", kl_divergence},
                                                  {"log_cosh", log_cosh},
                                                  {"mean_absolute_error", mean_absolute_error},
                                                  {"mean_absolute_percentage_error", mean_absolute_percentage_error},
                                                  {"mean_squared_error", mean_squared_error},
                                                  {"mean_squared_logarithmic_error", mean_squared_logarithmic_error},
                                                  {"poisson", poisson},
                                                  {"sigmoid_crossentropy", sigmoid_crossentropy},
                                                  {"softmax_crossentropy", softmax_crossentropy},
                                                  {"sparse_categorical_crossentropy", sparse_categorical_crossentropy},
                                                  {"sparse_softmax_crossentropy", sparse_softmax_crossentropy},
                                                  {"squared_hinge", squared_hinge}};
  return losses;
}

std::vector<Loss> losses_named(const std::vector<std::string>& names) {
  std::vector<Loss> losses;
  for (const std::string& name : names) losses.push_back(tools::find_choice(known_losses(), "loss", name));
  return losses;
}

std::map<std::string, Loss> metrics_named(const std::vector<std::string>& names) {
  std::map<std::string, Loss> known = known_losses();
  known["accuracy"] = accuracy;
  std::map<std::string, Loss> metrics;
  for (const std::string& name : names) metrics[name] = tools::find_choice(known, "a metric", name);
  return metrics;
}

/// It refers to both arguments. Each batch runs Python code, which is where Ctrl-C gets its turn.
Dataset dataset_of(const Model& model, const Examples& examples) {
  return {examples.first, [&model, &examples](const Backend& backend, std::span<const int> indices) {
            const std::vector<std::string> arrays = examples.second({indices.begin(), indices.end()});
            Batch batch;
            std::size_t next = 0;
            for (const TensorSpec& input : model.inputs())
              batch.inputs.push_back(upload_input(model, input.name, arrays.at(next++)));
            for (const TensorSpec& output : model.outputs())
              batch.targets.push_back(upload(backend, "target " + output.name, arrays.at(next++)));
            return batch;
          }};
}

}  // namespace

NamedDownloads run_model(const Model& model, const NamedNpys& inputs, const std::vector<std::string>& outputs) {
  const Backend::Scope scope{model.backend()};
  NamedTensors tensors;
  for (const auto& [name, array] : inputs) tensors[name] = upload_input(model, name, array);
  NamedDownloads results;
  for (const auto& [name, tensor] : model.run(tensors, {.outputs = outputs})) results.emplace(name, tensor);
  return results;
}

std::vector<std::pair<std::string, Download>> model_weights(const Model& model) {
  std::vector<std::pair<std::string, Download>> weights;
  for (const Variable& variable : model.variables()) weights.emplace_back(variable.name(), variable.value());
  return weights;
}

std::vector<Scores> fit_model(const Model& model, const Examples& examples, const std::optional<Examples>& validation,
                              const std::vector<std::string>& losses, const std::vector<std::string>& metrics,
                              int batch_size, const std::string& optimizer, double learning_rate, int epochs,
                              bool shuffle, bool verbose, const std::function<bool(int, const Scores&)>& on_epoch) {
  FitOptions options{.losses = losses_named(losses),
                     .metrics = metrics_named(metrics),
                     .batch_size = batch_size,
                     .epochs = epochs,
                     .optimizer = tools::optimizer_named(optimizer, learning_rate, model.format()),
                     .shuffle = shuffle,
                     .on_epoch = on_epoch};
  if (validation) options.validation = dataset_of(model, *validation);
  if (!verbose) options.progress = nullptr;
  return fit(model, dataset_of(model, examples), options);
}

Scores evaluate_model(const Model& model, const Examples& examples, const std::vector<std::string>& losses,
                      const std::vector<std::string>& metrics, int batch_size) {
  return evaluate(model, dataset_of(model, examples),
                  {.losses = losses_named(losses), .metrics = metrics_named(metrics), .batch_size = batch_size});
}

}  // namespace fragflow::python
