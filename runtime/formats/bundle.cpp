#include "runtime/formats/bundle.h"

#include <map>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "runtime/files/zip.h"
#include "runtime/formats/tflite/tflite.h"

namespace fragflow {
namespace {

/// Each model's archive and its name there.
using BundledModels = std::map<std::string, std::pair<ZipArchive, std::string>>;

void list_bundled_models(const ZipArchive& archive, const std::string& prefix, BundledModels& models) {
  for (const std::string& name : archive.names()) {
    if (name.ends_with(".task") && prefix.empty()) {
      list_bundled_models(ZipArchive{archive.read(name)}, name + '/', models);
    } else if (is_tflite(archive.peek(name, 8))) {
      models.try_emplace(prefix + name, archive, name);
    }
    if (std::ssize(models) > kMaxZipMembers) throw resource_exhausted("it has over {} models", kMaxZipMembers);
  }
}

}  // namespace

SharedBytes model_in_bundle(const SharedBytes& bundle, const std::string& name) {
  BundledModels models;
  list_bundled_models(ZipArchive{bundle}, "", models);
  if (models.empty()) throw invalid_argument("is a zip archive with no TensorFlow Lite model in it");
  const auto found = name.empty() && models.size() == 1 ? models.begin() : models.find(name);
  if (found != models.end()) return found->second.first.read(found->second.second);

  std::vector<std::string_view> names;
  for (const auto& [known, place] : models) names.push_back(known);
  if (!name.empty()) throw invalid_argument("has no model named {}; it has {}", name, fmt::join(names, ", "));
  throw invalid_argument("holds {} models: {}. Name one, as in BUNDLE.task/{}", names.size(), fmt::join(names, ", "),
                         names[0]);
}

}  // namespace fragflow
