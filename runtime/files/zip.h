#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace fragflow {

inline constexpr std::int64_t kMaxZipMembers = 4096;
/// The most that an archive's members may hold, as a multiple of its own size, and beyond a first MiB.
inline constexpr std::int64_t kMaxZipExpansion = 100;

/// Bytes, and what keeps them alive.
struct SharedBytes {
  SharedBytes() = default;
  explicit SharedBytes(std::string bytes)
      : owner{std::make_shared<const std::string>(std::move(bytes))}, view{*owner} {}

  SharedBytes part(std::size_t offset, std::size_t length) const {
    SharedBytes part = *this;
    part.view = view.substr(offset, length);
    return part;
  }

  std::shared_ptr<const std::string> owner;
  std::string_view view;
};

/// A zip archive in memory. It is found from the end, so other data may come before it.
class ZipArchive {
 public:
  explicit ZipArchive(SharedBytes bytes);

  std::vector<std::string> names() const;
  /// The first bytes of a member.
  std::string peek(const std::string& name, std::size_t count) const;
  /// A whole member, once its checksum is checked. One that is not compressed is not copied.
  SharedBytes read(const std::string& name) const;

 private:
  struct Reader;
  std::shared_ptr<Reader> reader_;
};

}  // namespace fragflow
