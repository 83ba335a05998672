#pragma once

#include "fragflow/file_path.h"
#include "fragflow/shape.h"

// How the command tells a picture from any other array.

namespace fragflow::tools {

/// A file is an array if its name says so, and otherwise an image.
inline bool names_image(const FilePath& file) { return file.extension() != ".npy" && file.extension() != ".NPY"; }

inline bool is_channel_count(int length) { return length == 1 || length == 3 || length == 4; }

/// Whether the last three axes can only be channels, height and width.
inline bool has_channels_first(const Shape& shape) {
  return is_channel_count(shape[-3]) && (shape[-1] > 4 || shape[-1] < 0);
}

}  // namespace fragflow::tools
