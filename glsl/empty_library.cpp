#include "glsl/library.h"
namespace fragflow::glsl {
__attribute__((weak)) std::span<const LibraryEntry> guarded_math_library() { return {}; }
}  // namespace fragflow::glsl
