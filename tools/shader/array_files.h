#pragma once

#include "tools/pictures.h"
#include "tools/shader/command.h"

// Files that are `.npy` if their names say so, and otherwise images in the command's range.

namespace fragflow::tools {

/// An image is `[height, width, channels]`, with the channels that it has.
Tensor load_array_file(const Backend& backend, const FilePath& file, const ShaderCommand& command);

void save_array_file(const FilePath& file, const Tensor& tensor, const ShaderCommand& command);

/// A shape as `[height, width, channels]`, if `save_image` takes it.
std::optional<Shape> picture_shape(const Shape& shape);

}  // namespace fragflow::tools
