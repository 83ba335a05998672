#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace fragflow {

struct LabelledImage {
  std::filesystem::path path;
  std::int32_t label;
};

struct SkippedEntry {
  std::filesystem::path path;
  std::string reason;
};

/// What lies under a folder that has a subfolder for each class. Each list is sorted, and has no hidden entries.
struct ImageListing {
  std::vector<std::string> classes;
  std::vector<LabelledImage> images;
  std::vector<SkippedEntry> skipped;
};

/// Follows links. It throws if there is no class, or if one has no image.
ImageListing list_images(const std::filesystem::path& folder);

}  // namespace fragflow
