#pragma once

#include <span>
#include <string>
#include <string_view>

#include "glsl/text.h"

namespace fragflow::glsl {

/// A function or constant that any shader can use. It is compiled only into those that name it.
struct LibraryEntry {
  std::string_view name;
  /// It may use earlier entries.
  std::string_view code;
};

/// Maths that GLSL leaves undefined or imprecise. It builds on the index maths and bit tests of library.cpp.
std::span<const LibraryEntry> guarded_math_library();

/// The entries that code with these words needs, in order. Their own words are added.
std::string library_for(Words& words);

}  // namespace fragflow::glsl
