#include "tools/shader/expectation.h"

#include <algorithm>
#include <ostream>

#include "base/errors.h"
#include "base/paths.h"
#include "base/shapes.h"
#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/io.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/tape/differences.h"
#include "tools/shader/array_files.h"

namespace fragflow::tools {
namespace {

/// Red where a value differs and grey elsewhere. What is no image has a column for each index of its last axis.
Tensor difference_picture(const Tensor& differs) {
  constexpr int kLeastSide = 256;
  const Backend backend = differs.backend();
  const Shape shape = with_rank(differs.shape(), 1);
  const Shape cells = picture_shape(shape).value_or(Shape{span_of(shape, 0, shape.rank() - 1), shape[-1], 1});
  const Tensor picture =
      where(any(reshape(differs, cells), -1, true), backend.tensor({3}, {1.0F, 0.0F, 0.0F}), backend.full({3}, 0.8));
  const int zoom = ceil_div(kLeastSide, std::max(cells[0], cells[1]));
  return resize_nearest_neighbor(picture, {cells[0] * zoom, cells[1] * zoom}, {.half_pixel_centers = true});
}

}  // namespace

CheckResult meets_expectation(Tensor actual, Tensor expected, const ShaderCommand& command, std::ostream& out) {
  Tolerance tolerance = command.tolerance;
  if (names_image(command.expected)) {
    // The file holds what saving the right output would have left of it.
    const auto [low, high] = std::minmax(command.range[0], command.range[1]);
    actual = clip(cast(actual, DType::float32), low, high);
    tolerance.atol += (high - low) / 255 / 2;
    if (picture_shape(actual.shape()) == expected.shape()) expected = reshape(expected, actual.shape());
  }
  // NumPy's dtype is often an accident, so it is the values that count.
  if (actual.dtype() != expected.dtype() && expected.dtype() != DType::complex64) {
    const bool has_floats = actual.dtype() == DType::float32 || expected.dtype() == DType::float32;
    actual = cast(actual, has_floats ? DType::float32 : DType::int32);
    expected = cast(expected, actual.dtype());
  }
  const bool are_alike = actual.shape() == expected.shape() && actual.dtype() == expected.dtype();
  if (!command.difference_picture.empty() && are_alike && actual.elements() > 0) {
    const Tensor differs = actual.backend().tensor(actual.shape(), differing_elements(actual, expected, tolerance));
    save_image(command.difference_picture, difference_picture(differs));
    out << "wrote " << to_utf8(command.difference_picture) << '\n';
  }
  return all_close(actual, expected, tolerance);
}

}  // namespace fragflow::tools
