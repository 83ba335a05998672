#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/files/shared_bytes.h"

namespace fragflow {

inline constexpr std::int64_t kMaxZipMembers = 4096;
/// The most that an archive's members may hold, as a multiple of its own size, and beyond a first MiB.
inline constexpr std::int64_t kMaxZipExpansion = 100;

/// A zip archive in memory. It is found from the end, so other data may come before it.
class ZipArchive {
 public:
  explicit ZipArchive(SharedBytes bytes);

  /// In alphabetical order.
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
