#include "runtime/files/image_listing.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/paths.h"
#include "platform/files.h"
#include "runtime/files/image.h"

namespace fragflow {
namespace {

/// Sorted, and without the likes of .DS_Store, .ipynb_checkpoints and the __MACOSX of an archive.
std::set<std::filesystem::path> visible_entries(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator{folder}) {
    const std::string name = to_utf8(entry.path().filename());
    if (!name.starts_with('.') && name != "__MACOSX") paths.insert(entry.path());
  }
  return paths;
}

class ImageLister {
 public:
  explicit ImageLister(const std::filesystem::path& folder) : root_{platform::real_path(folder)} {
    for (const std::filesystem::path& path : visible_entries(folder)) {
      entered_.clear();
      visit(path, false);
    }
  }

  ImageListing listing;

 private:
  void visit(const std::filesystem::path& path, bool is_in_class) {
    const auto skip = [&](const char* reason) { listing.skipped.push_back({path, reason}); };
    std::error_code broken;
    const std::filesystem::file_status target = status(path, broken);
    if (broken && is_symlink(path)) return skip("it is a broken link");
    if (!is_directory(target)) {
      if (!is_in_class) return skip("it is in no class's folder");
      if (!is_regular_file(target) || !is_image_file(path)) return skip("it is no PNG, JPEG, WebP or BMP image");
      return listing.images.push_back({path, static_cast<std::int32_t>(listing.classes.size())});
    }
    // A link to the root, or above it, would give every class's images this one's label.
    const std::filesystem::path real = platform::real_path(path);
    const bool holds_root = std::mismatch(real.begin(), real.end(), root_.begin(), root_.end()).first == real.end();
    if (holds_root || !entered_.insert(real).second) return skip("it leads to a folder that is listed already");
    const std::size_t images_before = listing.images.size();
    for (const std::filesystem::path& entry : visible_entries(path)) visit(entry, true);
    if (is_in_class) return;
    if (listing.images.size() == images_before) {
      throw invalid_argument("{}: the class has no PNG, JPEG, WebP or BMP file", to_utf8(path));
    }
    listing.classes.push_back(to_utf8(path.filename()));
  }

  std::filesystem::path root_;
  /// The folders of the class that is being listed.
  std::set<std::filesystem::path> entered_;
};

}  // namespace

ImageListing list_images(const std::filesystem::path& folder) try {
  ImageListing listing = ImageLister{folder}.listing;
  if (listing.classes.empty()) {
    throw invalid_argument("{}: there is no subfolder, expected one for each class", to_utf8(folder));
  }
  return listing;
} catch (const std::filesystem::filesystem_error& error) {
  throw invalid_argument("{}: {}", to_utf8(error.path1().empty() ? folder : error.path1()), error.code().message());
}

}  // namespace fragflow
