#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "fragflow/backend_options.h"

namespace fragflow::gl {

/// Where compiled programs and tunings are kept. Absent if the options name no folder and the user has none.
std::optional<std::filesystem::path> cache_folder_of(const BackendOptions& options);

/// FNV-1a, which unlike `std::hash` is the same in every build.
std::uint64_t stable_hash(std::string_view bytes);

/// A linked program, in the driver's own format.
struct ProgramBinary {
  std::uint32_t format = 0;
  std::string bytes;

  bool operator==(const ProgramBinary&) const = default;
};

/// Program binaries on disk, one to a file, shared between processes. It never fails: whatever cannot be written, or
/// is not exactly what was written, is a miss.
///
/// Files are spread over `kShards` folders, each of which drops its least recently used files past its share of the
/// size. So no write ever lists the whole cache, and there is no index to lock or to lose.
class BinaryCache {
 public:
  static constexpr int kShards = 64;
  static constexpr std::uintmax_t kDefaultBytes = std::uintmax_t{256} << 20;

  /// `driver` tells apart everything that could make a binary invalid, other than its source.
  BinaryCache(const std::filesystem::path& folder, std::string driver, std::uintmax_t max_bytes = kDefaultBytes);

  std::optional<ProgramBinary> load(std::string_view source) const;
  void store(std::string_view source, const ProgramBinary& binary) const;

 private:
  std::string key_of(std::string_view source) const;
  std::filesystem::path path_of(std::string_view key) const;

  std::filesystem::path folder_;
  std::string driver_;
  std::uintmax_t shard_bytes_;
};

}  // namespace fragflow::gl
