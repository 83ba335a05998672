#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "fragflow/model.h"
#include "tools/batch/request.h"

namespace fragflow::tools {

/// The models of the last few requests.
class ModelCache {
 public:
  /// The model at `path`, or a signature of it. It is loaded again if any of its files has changed.
  Model get(const Backend& backend, const FilePath& path, const std::optional<std::string>& signature);
  /// Frees them all. False if there were none.
  bool release();

 private:
  struct FileStamp {
    explicit FileStamp(const std::filesystem::path& file);
    bool operator==(const FileStamp&) const = default;

    std::filesystem::path path;
    std::int64_t written = 0;
    std::uintmax_t size = 0;
  };
  struct Entry {
    std::filesystem::path path;
    std::vector<FileStamp> files;
    Model model;
    std::map<std::string, Model> signatures{};
  };

  Entry& loaded(const Backend& backend, const std::filesystem::path& path);

  /// The latest first.
  std::list<Entry> entries_;
};

/// Uploads a field of a request that holds tensors by name. Once it has all of `wanted`, any others are ignored.
NamedTensors named_tensors_field(const Backend& backend, Request& request, std::string_view name,
                                 const std::vector<TensorSpec>& wanted);

std::optional<std::string> signature_field(const Request& request);

Job prepare_model_request(ModelCache& models, const Backend& backend, Request& request);
/// Loads a model of its own, as training changes the weights.
Job prepare_train_request(const Backend& backend, Request& request);

}  // namespace fragflow::tools
