/// @file
/// Loading, running, cutting and saving a model.

#pragma once

#include <chrono>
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
class SpreadRun;
}  // namespace fragflow

FRAGFLOW_API_BEGIN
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

/// TensorFlow.js's two formats, ONNX and TensorFlow Lite.
enum class ModelFormat { graph, layers, onnx, tflite };

/// Options of `Model::load` from memory.
struct LoadModelOptions {
  std::string member{};  ///< The model to take from a `.task` bundle that has several.
  Shards files{};        ///< The files that the model names: ONNX's external data, or shards.
};

/// An image input takes `(pixel - mean) / deviation` for pixels of 0 to 255, rounded if it is of integers.
struct InputNormalization {
  std::vector<float> mean;       ///< One value, or one for each channel.
  std::vector<float> deviation;  ///< As many.
};

/// Options of `Model::run`.
struct RunOptions {
  /// Applies dropout, and lets batch normalisation that is not frozen use the batch's statistics and update its own.
  bool training = false;
  /// The nodes, layers or signature keys to compute. By default, the model's outputs.
  std::vector<std::string> outputs{};
  /// The inputs, nodes or layers that the tensors are for, in order. By default, the model's inputs. What a given node
  /// is computed from does not run, unless something else needs it.
  std::vector<std::string> inputs{};
};

/// A run of a model that is done a slice at a time, between an application's frames. Copies refer to the same run. It
/// may be dropped at any time and on any thread, and has then changed nothing.
class PendingRun {
 public:
  /// Gives the GPU work for about `budget`, and says whether the run is done. Each call makes progress, even with a
  /// budget of 0. It waits for the GPU only to time a draw that the backend has not timed before. After an error, each
  /// call throws that error again.
  bool advance(std::chrono::duration<double, std::milli> budget) const;
  /// Whether the GPU has been given all the work.
  bool done() const;
  /// What `Model::run` would have given at the start. It is an error before `done`.
  Tensors outputs() const;

 private:
  friend class Model;
  explicit PendingRun(std::shared_ptr<SpreadRun> run) : run_{std::move(run)} {}
  SpreadRun& run() const;

  std::shared_ptr<SpreadRun> run_;
};

/// A network with its weights. Copies refer to the same model, and calls from several threads take turns.
/// Running one inside `value_and_grad` differentiates through it, whatever its format.
class Model {
 public:
  /// Loads a file of ONNX, TensorFlow Lite or TensorFlow.js, or a folder with a `model.json`. The content tells the
  /// format. A `.task` bundle gives its only model, and `bundle.task/detector.tflite` picks one of several.
  static Model load(const Backend& backend, const FilePath& path);
  /// Loads any of those files from memory, which may be freed afterwards.
  static Model load(const Backend& backend, std::span<const std::byte> file, const LoadModelOptions& options = {});
  /// Loads a TensorFlow.js model from its JSON text and its shards in memory.
  static Model load(const Backend& backend, std::string_view json, const Shards& shards);

  /// `onnx` or `tflite` if a part of it comes from such a file. Otherwise, whether it is made of layers or of ops.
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

  /// The keys of a TensorFlow Lite file's signatures. A model from `signature`, `cut` or `then` has none.
  std::vector<std::string> signatures() const;
  /// A model that runs one signature, under that signature's names. It shares the variables and the state, as `cut`
  /// does.
  Model signature(std::string_view key) const;
  /// The names of an output's classes, from the file's metadata. Empty if that has none.
  std::vector<std::string> labels(std::string_view output) const;
  /// What an input takes for an image's pixels, if the file says.
  std::optional<InputNormalization> normalization(std::string_view input) const;

  /// Runs the model on one tensor for each input. Sizes may change from call to call.
  Tensors run(const Tensors& inputs, const RunOptions& options = {}) const;
  /// Runs the model on tensors that are listed in braces.
  Tensors run(std::initializer_list<Tensor> inputs, const RunOptions& options = {}) const {
    return run(Tensors(inputs), options);
  }
  /// Runs the model on tensors by the names of inputs, nodes or layers. Inputs that the outputs do not depend on may be
  /// left out.
  NamedTensors run(const NamedTensors& inputs, const RunOptions& options = {}) const;
  /// Runs a model that has one input and one output.
  Tensor operator()(const Tensor& input, const RunOptions& options = {}) const;
  /// Compiles ahead what `run` needs for inputs of these shapes, by running on zeros, and gives the outputs' shapes.
  std::vector<Shape> prepare(const std::vector<Shape>& input_shapes, const RunOptions& options = {}) const;
  /// Starts a run that is spread over frames: checks the inputs, and leaves all the work to `PendingRun::advance`. No
  /// gradient passes through it.
  PendingRun start(const Tensors& inputs, const RunOptions& options = {}) const;
  /// Starts a `prepare` that is spread over frames. It also times the draws, so that later spread runs need not wait to
  /// do so.
  PendingRun start_preparing(const std::vector<Shape>& input_shapes, const RunOptions& options = {}) const;
  /// Puts back the state that is carried from one run to the next, as by stateful recurrent layers, to how it started.
  void reset_states() const;

  /// Every weight that is a `Variable`, under its node's name or as `layer/kernel`. Assigning to one changes the model.
  std::vector<Variable> variables() const;
  /// The variable with this name. It is an error if there is none.
  Variable variable(std::string_view name) const;
  /// The variables that are not frozen. A loaded layers model is frozen as its file says, and any other loaded model
  /// starts wholly frozen.
  std::vector<Variable> trainable_variables() const;
  /// Freezes or unfreezes the weights whose names start with `prefix`. It is an error if a prefix matches none.
  void set_trainable(bool trainable, std::string_view prefix = {}) const;
  /// Rounds the frozen filters and matrices to 16 bits, which halves their memory. Arithmetic keeps its precision.
  void use_half_weights() const;

  /// A model that ends at these nodes or layers, without what they do not depend on. It shares the variables, and is
  /// frozen or unfrozen apart from this one.
  Model cut(const std::vector<std::string>& outputs) const;
  /// A model that feeds this one's outputs to `head`, sharing the variables of both. It is a layers model if both are.
  Model then(const Model& head) const;

  /// Writes a JSON file and its weights, atomically: in TensorFlow.js's format, or in fragflow's own for `onnx` and
  /// `tflite`. A path that does not end in `.json` is a folder for a `model.json`. One that ends in `.onnx` gets the
  /// ONNX file that the model was loaded from, with its weights as they are now.
  void save(const FilePath& path) const;

  /// Whether both refer to the same model.
  bool operator==(const Model&) const = default;

 private:
  friend class Executor;
  explicit Model(std::shared_ptr<Executor> executor) : executor_{std::move(executor)} {}

  std::shared_ptr<Executor> executor_;
};

}  // namespace fragflow
FRAGFLOW_API_END
