#include "base/paths.h"

#include <system_error>

#include "base/errors.h"

namespace fragflow {

std::filesystem::path Utf8Path::decode(std::string_view text) try {
  return std::u8string{text.begin(), text.end()};
} catch (const std::system_error&) {
  throw invalid_argument("the path {} is not UTF-8", text);
}

std::string to_utf8(const std::filesystem::path& path) try {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
} catch (const std::system_error&) {  // Windows allows half a surrogate pair in a name.
  std::string ascii;
  for (const auto unit : path.native()) ascii += (unit & ~0x7F) == 0 ? static_cast<char>(unit) : '?';
  return ascii;
}

}  // namespace fragflow
