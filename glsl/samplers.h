#pragma once

#include <string>

#include "glsl/plan.h"
#include "glsl/text.h"

namespace fragflow::glsl {

/// Whether the view's strides cannot step over the layout's gaps, so that finding a row takes a division.
/// A matrix always divides: it finds few rows, and one shader then serves every layout.
bool divides_rows(const Sampler& sampler);

/// The step in stored rows for each axis of the view; for the last axis, the texels in a row.
ShaderValue row_strides(const Sampler& sampler);

/// The sampler's declaration, and those of its functions that are among the `words`. With an `image_unit` that is not
/// negative, it is read as an image.
std::string sampler_functions(const Sampler& sampler, const Dialect& dialect, int image_unit, const Words& words);

/// What a program's code calls an input's functions and shape, bound to the same for another name of the input.
Bindings renamed_input(std::string_view name, std::string_view other);

}  // namespace fragflow::glsl
