#include "tools/batch/training_names.h"

namespace fragflow::tools {

Optimizer optimizer_named(const std::string& name, double learning_rate, ModelFormat format) {
  static const std::map<std::string, Optimizer (*)(double)> optimizers{
      {"sgd", [](double rate) -> Optimizer { return SGD{{.learning_rate = rate}}; }},
      {"momentum", [](double rate) -> Optimizer { return SGD{{.learning_rate = rate, .momentum = 0.9F}}; }},
      {"adam", [](double rate) -> Optimizer { return Adam{{.learning_rate = rate}}; }},
      {"adamax", [](double rate) -> Optimizer { return Adamax{{.learning_rate = rate}}; }},
      {"rmsprop", [](double rate) -> Optimizer { return RMSProp{{.learning_rate = rate}}; }},
      {"adagrad", [](double rate) -> Optimizer { return Adagrad{{.learning_rate = rate}}; }},
      {"adadelta", [](double rate) -> Optimizer { return Adadelta{{.learning_rate = rate}}; }}};
  // ONNX models come from PyTorch, and train with its Adam. The other formats come from Keras.
  if (format == ModelFormat::onnx && name == "adam")
    return Adam{{.learning_rate = learning_rate, .corrects_first = true}};
  return find_choice(optimizers, "optimizer", name)(learning_rate);
}

}  // namespace fragflow::tools
