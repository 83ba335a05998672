#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

#include "fragflow/error.h"

namespace fragflow {

enum class ModelFileKind { json, onnx, tflite, bundle };

/// How many of a file's first bytes `model_file_kind` looks at.
inline constexpr std::size_t kModelHeadBytes = 4096;

/// What a file holds, by its first bytes. Its name, which may be empty, counts only where those say nothing. For a file
/// that does not load, the error says what it is, and how to make one that does.
ModelFileKind model_file_kind(std::string_view head, const std::filesystem::path& name);

/// The error for TensorFlow's SavedModel, or its folder.
Error saved_model_error();

}  // namespace fragflow
