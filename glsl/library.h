#pragma once

#include <span>
#include <string>
#include <string_view>

namespace fragflow::glsl {

/// A function or constant that any shader can use. It is compiled only into those that name it.
struct LibraryEntry {
  std::string_view name;
  /// It may use earlier entries.
  std::string_view code;
};

/// Index maths, and tests for NaN and infinity.
std::span<const LibraryEntry> core_library();
/// Maths that GLSL leaves undefined or imprecise. It builds on the core.
std::span<const LibraryEntry> guarded_math_library();

/// The entries that `code` needs, in order.
std::string library_for(std::string_view code);

}  // namespace fragflow::glsl
