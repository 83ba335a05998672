#include "tools/shader/array_files.h"

#include "fragflow/io.h"

namespace fragflow::tools {

Tensor load_array_file(const Backend& backend, const FilePath& file, const ShaderCommand& command) {
  const auto [black, white] = command.range;
  return names_image(file) ? load_image(backend, file, {.channels = 0, .low = black, .high = white})
                           : load_npy(backend, file);
}

void save_array_file(const FilePath& file, const Tensor& tensor, const ShaderCommand& command) {
  names_image(file) ? save_image(file, tensor, {command.range[0], command.range[1]}) : save_npy(file, tensor);
}

std::optional<Shape> picture_shape(const Shape& shape) {
  if (shape.rank() == 2) return Shape{shape[0], shape[1], 1};
  const bool is_one = shape.rank() == 3 || (shape.rank() == 4 && shape[0] == 1);
  if (!is_one || shape[-1] > 4) return {};
  return Shape{shape[-3], shape[-2], shape[-1]};
}

}  // namespace fragflow::tools
