/// @file
/// Reading and writing arrays, images, labels and checkpoints.
///
/// Every save makes the folders that it needs, and is atomic: a kill or a full disk leaves the old file whole.

#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "fragflow/autodiff.h"
#include "fragflow/backend.h"
#include "fragflow/file_path.h"
#include "fragflow/optimizers.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Reads a NumPy array. Floats become float32 and integers int32; a value that does not fit is refused.
Tensor load_npy(const Backend& backend, const FilePath& path);
/// Writes a NumPy array.
void save_npy(const FilePath& path, const Tensor& tensor);

/// Options of `load_image`.
struct LoadImageOptions {
  int channels = 3;  ///< 1 for grey, 2 with alpha, 3 for RGB, 4 with alpha, or 0 for as many as the file has.
  float low = 0;     ///< The value of black.
  float high = 1;    ///< The value of white.
};

/// Reads a PNG, JPEG, WebP or BMP file, upright, as float32 `[height, width, channels]`.
Tensor load_image(const Backend& backend, const FilePath& path, const LoadImageOptions& options = {});

/// Options of `save_image`. Values beyond the range are clamped.
struct SaveImageOptions {
  float low = 0;   ///< The value of black.
  float high = 1;  ///< The value of white.
};

/// Writes `[height, width]`, `[height, width, channels]` or a batch of one as PNG, JPEG or BMP, by the extension.
void save_image(const FilePath& path, const Tensor& image, const SaveImageOptions& options = {});

/// Reads the names of classes, one to a line. Lines such as `12 stop sign` go to their numbers, with "" in any gaps.
std::vector<std::string> load_labels(const FilePath& path);

/// Reads every tensor of a safetensors file, converted as by `load_npy`.
std::map<std::string, Tensor> load_safetensors(const Backend& backend, const FilePath& path);
/// Writes named tensors as a safetensors file.
void save_safetensors(const FilePath& path, const std::map<std::string, Tensor>& tensors);

/// Saves variables, by name or else by position, and the state of their backend's random sequence.
void save_checkpoint(const FilePath& path, const std::vector<Variable>& variables);
/// Saves variables with an optimizer's state and step count, so that a resumed run equals an unbroken one.
void save_checkpoint(const FilePath& path, const std::vector<Variable>& variables, const Optimizer& optimizer);
/// Restores variables and the random sequence. After an error, nothing has changed.
void load_checkpoint(const FilePath& path, const std::vector<Variable>& variables);
/// Restores variables with an optimizer, which must be of the kind that was saved.
void load_checkpoint(const FilePath& path, const std::vector<Variable>& variables, const Optimizer& optimizer);

}  // namespace fragflow
FRAGFLOW_API_END
