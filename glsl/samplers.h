#pragma once

#include <string>
#include <string_view>

#include "glsl/plan.h"

namespace fragflow::glsl {

/// Whether the view's strides cannot step over the layout's gaps, so that finding a row takes a division.
/// A matrix always divides: it finds few rows, and one shader then serves every layout.
bool divides_rows(const Sampler& sampler);

/// The step in stored rows for each axis of the view; for the last axis, the texels in a row.
ShaderValue row_strides(const Sampler& sampler);

/// The sampler's declaration, and those of its functions that `code` calls.
std::string sampler_functions(const Sampler& sampler, const Dialect& dialect, std::string_view code);

}  // namespace fragflow::glsl
