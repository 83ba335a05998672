#include "gl/binary_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>
#include <vector>

#include "platform/files.h"

// Version 1 of an entry is a header, the whole key and the binary. Comparing the key rules out a clash of file names;
// the checksum keeps damaged bytes from the driver, which may trust them.

namespace fragflow::gl {
namespace {

constexpr std::string_view kCacheVersionFolder = "programs-v1";

struct EntryHeader {
  std::uint32_t format;
  std::uint32_t binary_bytes;
  std::uint64_t checksum;
};

std::uint64_t binary_checksum(const ProgramBinary& binary) { return stable_hash(binary.bytes) ^ binary.format; }

/// Another process may be adding and removing files meanwhile, so every error is ignored.
void trim_shard(const std::filesystem::path& shard, std::uintmax_t max_bytes) {
  struct File {
    std::filesystem::file_time_type used;
    std::uintmax_t bytes;
    std::filesystem::path path;
  };
  std::vector<File> files;
  std::error_code error;
  for (std::filesystem::directory_iterator at{shard, error}, end; at != end; at.increment(error)) {
    const std::uintmax_t bytes = at->file_size(error);
    if (!error) files.push_back({at->last_write_time(error), bytes, at->path()});
  }
  std::sort(files.begin(), files.end(), [](const File& a, const File& b) { return a.used > b.used; });
  std::uintmax_t total = 0;
  for (const File& file : files) {
    total += file.bytes;
    if (total > max_bytes) std::filesystem::remove(file.path, error);
  }
}

}  // namespace

std::optional<std::filesystem::path> cache_folder_of(const BackendOptions& options) {
  if (options.cache_folder.empty()) return platform::user_cache_folder();
  return options.cache_folder;
}

std::uint64_t stable_hash(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
  return hash;
}

BinaryCache::BinaryCache(const std::filesystem::path& folder, std::string driver, std::uintmax_t max_bytes)
    : folder_{folder / kCacheVersionFolder}, driver_{std::move(driver)}, shard_bytes_{max_bytes / kShards} {}

std::string BinaryCache::key_of(std::string_view source) const { return fmt::format("{}\n{}", driver_, source); }

std::filesystem::path BinaryCache::path_of(std::string_view key) const {
  const std::uint64_t hash = stable_hash(key);
  return folder_ / fmt::format("{:02}/{:016x}", hash % kShards, hash);
}

std::optional<ProgramBinary> BinaryCache::load(std::string_view source) const {
  const std::string key = key_of(source);
  const std::filesystem::path path = path_of(key);
  const std::size_t binary_start = sizeof(EntryHeader) + key.size();
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size <= binary_start || size > shard_bytes_) return {};
  std::string entry(size, '\0');
  if (!std::ifstream{path, std::ios::binary}.read(entry.data(), static_cast<std::streamsize>(size))) return {};

  EntryHeader header{};
  std::memcpy(&header, entry.data(), sizeof header);
  ProgramBinary binary{header.format, entry.substr(binary_start)};
  if (entry.compare(sizeof header, key.size(), key) != 0 || binary.bytes.size() != header.binary_bytes ||
      binary_checksum(binary) != header.checksum) {
    return {};
  }
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), error);
  return binary;
}

void BinaryCache::store(std::string_view source, const ProgramBinary& binary) const {
  const std::string key = key_of(source);
  if (sizeof(EntryHeader) + key.size() + binary.bytes.size() > shard_bytes_) return;
  const std::filesystem::path path = path_of(key);
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);

  // Readers see the old file or the new one. What a killed writer leaves is trimmed like any unused entry.
  const auto temporary = std::filesystem::path{path}.concat(fmt::format(".{:08x}", std::random_device{}()));
  const EntryHeader header{binary.format, static_cast<std::uint32_t>(binary.bytes.size()), binary_checksum(binary)};
  std::ofstream file{temporary, std::ios::binary};
  file.write(reinterpret_cast<const char*>(&header), sizeof header) << key << binary.bytes;
  file.close();
  if (file) std::filesystem::rename(temporary, path, error);
  if (!file || error) std::filesystem::remove(temporary, error);
  trim_shard(path.parent_path(), shard_bytes_);
}

}  // namespace fragflow::gl
