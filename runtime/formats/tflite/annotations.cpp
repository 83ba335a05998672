#include "runtime/formats/tflite/annotations.h"

#include <algorithm>
#include <map>
#include <optional>

#include "runtime/files/labels.h"
#include "runtime/files/zip.h"
#include "runtime/formats/tflite/metadata.h"
#include "runtime/formats/tflite/schema.h"

namespace fragflow::tflite {
namespace {

using Labels = std::shared_ptr<const std::vector<std::string>>;

/// Whether the record that ends a zip archive lies where one may: within a comment's length of the end.
bool ends_in_archive(std::string_view bytes) {
  constexpr std::size_t kLongestEnd = 22 + 0xFFFF;
  return bytes.find("PK\x05\x06", bytes.size() - std::min(bytes.size(), kLongestEnd)) != std::string_view::npos;
}

/// Whether the bytes hold the header of an archive's member with this name.
bool starts_member(std::string_view bytes, std::string_view name) {
  constexpr std::size_t kHeaderBytes = 30;
  for (std::size_t at = 0; (at = bytes.find("PK\x03\x04", at)) != std::string_view::npos; ++at) {
    if (bytes.substr(std::min(at + kHeaderBytes, bytes.size())).starts_with(name.substr(0, 64))) return true;
  }
  return false;
}

/// One for each output of subgraph 0, null where it has none.
std::vector<Labels> read_labels(const SharedBytes& bytes, std::vector<std::string> files) {
  std::vector<Labels> labels(files.size());
  const bool names_none = std::ranges::all_of(files, &std::string::empty);
  if (names_none && files.size() != 1) return labels;
  // Tools that rewrite a model drop its archive. If only the end of that is gone, the file is cut off.
  if (!ends_in_archive(bytes.view) && (names_none || !starts_member(bytes.view, std::ranges::max(files))))
    return labels;
  std::optional<ZipArchive> archive;
  try {
    archive.emplace(bytes);
  } catch (const Error& error) {
    // Weights may look like the end of an archive, and a build without a zip library can still run the model.
    if (names_none || error.code() == ErrorCode::unimplemented) return labels;
    throw;
  }
  const std::vector<std::string> names = archive->names();
  // A classifier may have its labels appended with no metadata.
  if (names_none && names.size() == 1 && names[0].find("label") != std::string::npos) files[0] = names[0];

  std::map<std::string, Labels> by_file;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (files[i].empty() || !std::ranges::binary_search(names, files[i])) continue;
    try {
      Labels& read = by_file[files[i]];
      if (!read) read = std::make_shared<const std::vector<std::string>>(decode_labels(archive->read(files[i]).view));
      labels[i] = read;
    } catch (const Error& error) {
      throw within(files[i], error);
    }
  }
  return labels;
}

/// What the metadata says of each of subgraph 0's tensors in a list.
template <typename Fact>
std::map<const TensorInfo*, Fact> by_tensor(const std::vector<const TensorInfo*>& tensors,
                                            const std::vector<Fact>& facts) {
  std::map<const TensorInfo*, Fact> found;
  for (std::size_t i = 0; i < tensors.size(); ++i) found.emplace(tensors[i], facts[i]);
  return found;
}

}  // namespace
}  // namespace fragflow::tflite

namespace fragflow {

void annotate_tflite(const SharedBytes& bytes, std::vector<std::pair<std::string, ModelGraph>>& models) {
  const tflite::File file{bytes.view};
  const tflite::Subgraph& first = file.subgraphs[0];
  const TfliteMetadata metadata = read_tflite_metadata(bytes.view);
  const auto values = tflite::by_tensor(first.inputs, metadata.inputs);
  const auto labels = tflite::by_tensor(first.outputs, tflite::read_labels(bytes, metadata.label_files));

  for (std::size_t m = 0; m < models.size(); ++m) {
    ModelGraph& model = models[m].second;
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
      const auto found = values.find(m == 0 ? first.inputs[i] : file.signatures[m - 1].inputs[i].second);
      if (found != values.end()) model.input_values[model.inputs[i].name] = found->second;
    }
    for (std::size_t i = 0; i < model.outputs.size(); ++i) {
      const auto found = labels.find(m == 0 ? first.outputs[i] : file.signatures[m - 1].outputs[i].second);
      if (found != labels.end() && found->second) model.labels[model.outputs[i].name] = found->second;
    }
  }
}

}  // namespace fragflow
