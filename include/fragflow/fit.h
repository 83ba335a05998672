/// @file
/// Datasets, and training and scoring a model on them.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "fragflow/conv_info.h"
#include "fragflow/file_path.h"
#include "fragflow/losses.h"
#include "fragflow/model.h"
#include "fragflow/optimizers.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Examples along the first axis of a tensor for each input of a model, and one for each of its outputs.
struct Batch {
  Tensors inputs;    ///< In the order of the model's inputs.
  Tensors targets;   ///< In the order of its outputs.
  Tensor weights{};  ///< If defined, the `LossOptions::weights` of every loss: a factor for each example, or each step.
};

/// Examples that stay on the host until a batch of them is needed.
struct Dataset {
  int size = 0;  ///< The number of examples.
  /// Uploads the examples with these indices.
  std::function<Batch(const Backend& backend, std::span<const int> indices)> load{};
};

/// Row-major values on the host. Bytes, such as pixels, are uploaded as float32.
struct HostArray {
  Shape shape;  ///< The first axis counts the examples.
  /// As many as the shape has elements.
  std::variant<std::vector<float>, std::vector<std::int32_t>, std::vector<std::uint8_t>> values;
};

/// The examples along the first axis of some arrays.
Dataset array_dataset(std::vector<HostArray> inputs, std::vector<HostArray> targets);

/// The same examples, with their `Batch::weights` from the first axis of an array.
Dataset with_sample_weights(const Dataset& dataset, HostArray weights);

/// Options of `image_folder`.
struct ImageFolderOptions {
  Extent2 size;      ///< The height and width that every image is stretched to.
  int channels = 3;  ///< 1 for grey, 2 with alpha, 3 for RGB, 4 with alpha.
  float low = 0;     ///< The value of black.
  float high = 1;    ///< The value of white.
  /// Hears of each entry that is left out, and why. Without it, a line on standard error tells of them.
  std::function<void(const std::filesystem::path& path, const std::string& reason)> on_skip{};
};

/// The result of `image_folder`.
struct ImageFolder {
  Dataset dataset;                   ///< Images, with the int32 index of each one's class as its target.
  std::vector<std::string> classes;  ///< The names of the subfolders, sorted.
};

/// Lists the PNG, JPEG, WebP and BMP files under each subfolder, through links too, but for hidden ones. They are read
/// a batch at a time.
ImageFolder image_folder(const FilePath& folder, const ImageFolderOptions& options);

/// The result of `split_dataset`.
struct DatasetSplit {
  Dataset training;    ///< The examples that are left.
  Dataset validation;  ///< Those set aside.
};

/// Sets a random fraction of the examples aside. The same seed picks the same ones.
DatasetSplit split_dataset(const Dataset& dataset, double validation_fraction, std::uint64_t seed = 0);

/// The share of right predictions: of the top class, for class indices or one-hot targets; or, for predictions with a
/// last axis of 1, of the side of 0.5. It has the form of a loss, as every metric does.
Tensor accuracy(const Tensor& targets, const Tensor& predictions, const LossOptions& options = {});

/// Means over a dataset: "loss" and each metric. A model with several outputs has "output_metric" for each, and the
/// scores of validation start with "val_".
using Scores = std::map<std::string, double>;

/// Options of `evaluate`.
struct EvaluateOptions {
  std::vector<Loss> losses{};             ///< One for all outputs, or one for each. They add up, with regularizers.
  std::map<std::string, Loss> metrics{};  ///< By the names that they get in the scores.
  int batch_size = 32;                    ///< The most examples in one step.
};

/// Scores a model in inference mode.
Scores evaluate(const Model& model, const Dataset& dataset, const EvaluateOptions& options);

/// What `fit` does about its best epoch.
struct BestEpochOptions {
  std::optional<int> patience{};  ///< Stops after this many epochs in a row without a better score.
  bool restore = false;           ///< Leaves the model with the variables of the best epoch.
  FilePath checkpoint{};          ///< Receives the model's variables whenever they are the best so far.
  std::string score{};            ///< By default "val_loss", or without a validation set "loss".
  bool maximize = false;          ///< Whether a higher score is better, as of an accuracy.
  double min_delta = 0;           ///< A gain must be larger than this to count.
};

/// Options of `fit`.
struct FitOptions {
  std::vector<Loss> losses{};             ///< One for all outputs, or one for each. They add up, with regularizers.
  std::map<std::string, Loss> metrics{};  ///< By the names that they get in the scores.
  int batch_size = 32;                    ///< The most examples in one step.
  int epochs = 1;                         ///< The passes over the dataset.
  Optimizer optimizer = Adam{};           ///< It keeps its state, so another `fit` with it carries on.
  bool shuffle = true;                    ///< Each epoch takes its order from the backend's random sequence.
  std::optional<Dataset> validation{};    ///< Scored after each epoch.
  /// Where the progress bar goes: by default standard error, and nowhere if null. Off a terminal it is plain lines.
  std::optional<std::ostream*> progress{};
  /// Called after each epoch, counted from 1. Training stops if it gives false.
  std::function<bool(int epoch, const Scores& scores)> on_epoch{};
  ClipOptions clip{};  ///< Limits each step's gradients.
  /// A factor in the training loss for each class of a model with one output.
  std::vector<float> class_weights{};
  BestEpochOptions best{};  ///< Early stopping, and keeping the best variables.
};

/// Trains the model's trainable variables, and gives the scores of each epoch.
std::vector<Scores> fit(const Model& model, const Dataset& dataset, const FitOptions& options);

}  // namespace fragflow
FRAGFLOW_API_END
