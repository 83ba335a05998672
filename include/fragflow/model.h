#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/autodiff.h"
#include "fragflow/backend.h"

namespace fragflow {
class Executor;
}  // namespace fragflow

#pragma GCC visibility push(default)
namespace fragflow {

/// An input or output, as its model declares it.
struct TensorSpec {
  std::string name;              ///< Its node or layer. A node's later outputs are `node:1` and so on.
  DType dtype = DType::float32;  ///< float32 for an output whose type the model does not state.
  std::optional<Shape> shape{};  ///< A length of -1 may vary. Absent if the model does not state the rank.
};

/// Tensors by the name of their node or layer.
using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// The contents of a model's weight files, by the paths in its manifest.
using Shards = std::map<std::string, std::span<const std::byte>, std::less<>>;

/// TensorFlow.js's two formats.
enum class ModelFormat { graph, layers };

/// Options of `Model::run`.
struct RunOptions {
  /// Applies dropout, and lets batch normalisation that is not frozen use the batch's statistics and update its own.
  bool training = false;
  /// The nodes, layers or signature keys to compute. By default, the model's outputs.
  std::vector<std::string> outputs{};
};

/// A network with its weights. Copies refer to the same model, and calls from several threads take turns.
/// Running one inside `value_and_grad` differentiates through it, whatever its format.
class Model {
 public:
  /// Loads a TensorFlow.js graph model or layers model from its JSON file, or from a folder with a `model.json`.
  static Model load(const Backend& backend, const std::filesystem::path& path);
  /// Loads one from memory, which may be freed afterwards.
  static Model load(const Backend& backend, std::string_view json, const Shards& shards);

  /// Whether it is made of layers or of ops. `save` keeps that, unless TensorFlow.js lacks one of the layers.
  ModelFormat format() const;
  /// The backend that holds the weights.
  Backend backend() const;
  /// What `run` takes, in order.
  const std::vector<TensorSpec>& inputs() const;
  /// What `run` gives, in order.
  const std::vector<TensorSpec>& outputs() const;
  /// The name of every node or layer, for `RunOptions::outputs` and `cut`.
  std::vector<std::string> nodes() const;
  /// Text that lists the inputs, outputs, parameters, and layers or ops.
  std::string summary() const;

  /// Runs the model on one tensor for each input. Sizes may change from call to call.
  Tensors run(const Tensors& inputs, const RunOptions& options = {}) const;
  /// The same by name. Inputs that the outputs do not depend on may be left out.
  NamedTensors run(const NamedTensors& inputs, const RunOptions& options = {}) const;
  /// Runs a model that has one input and one output.
  Tensor operator()(const Tensor& input, const RunOptions& options = {}) const;
  /// Compiles ahead what `run` needs for inputs of these shapes, by running on zeros, and gives the outputs' shapes.
  std::vector<Shape> prepare(const std::vector<Shape>& input_shapes, const RunOptions& options = {}) const;
  /// Zeroes the states that stateful recurrent layers carry from one run to the next.
  void reset_states() const;

  /// Every weight that is a `Variable`, under its node's name or as `layer/kernel`. Assigning to one changes the model.
  std::vector<Variable> variables() const;
  /// The parameters that are not frozen. A layers model starts as its file says; a graph model starts frozen.
  std::vector<Variable> trainable_variables() const;
  /// Freezes or unfreezes the weights whose names start with `prefix`. It is an error if a prefix matches none.
  void set_trainable(bool trainable, std::string_view prefix = {}) const;

  /// A model that ends at these nodes or layers, without what they do not depend on. It shares the variables, and is
  /// frozen or unfrozen apart from this one.
  Model cut(const std::vector<std::string>& outputs) const;
  /// A model that feeds this one's outputs to `head`, sharing the variables of both. It is a layers model if both are.
  Model then(const Model& head) const;

  /// Writes a JSON file and its weights in TensorFlow.js's format, atomically. A path that does not end in `.json` is
  /// a folder for a `model.json`.
  void save(const std::filesystem::path& path) const;

  /// Whether both refer to the same model.
  bool operator==(const Model&) const = default;

 private:
  friend class Executor;
  explicit Model(std::shared_ptr<Executor> executor) : executor_{std::move(executor)} {}

  std::shared_ptr<Executor> executor_;
};

}  // namespace fragflow
#pragma GCC visibility pop
