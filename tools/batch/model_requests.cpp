#include "tools/batch/model_requests.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "platform/files.h"
#include "runtime/files/json.h"
#include "runtime/formats/model_files.h"

namespace fragflow::tools {
namespace {

constexpr std::size_t kMaxCachedModels = 4;

}  // namespace

ModelCache::FileStamp::FileStamp(const std::filesystem::path& file) : path{file}, written{platform::write_time(file)} {
  std::error_code ignored;  // A file that is gone gets a stamp that no file has.
  size = std::filesystem::file_size(file, ignored);
}

Model ModelCache::get(const Backend& backend, const FilePath& path, const std::optional<std::string>& signature) {
  Entry& entry = loaded(backend, path);
  if (!signature) return entry.model;
  if (!entry.signatures.contains(*signature)) entry.signatures.emplace(*signature, entry.model.signature(*signature));
  return entry.signatures.at(*signature);
}

ModelCache::Entry& ModelCache::loaded(const Backend& backend, const std::filesystem::path& path) {
  const auto found =
      std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.path == path; });
  if (found != entries_.end()) {
    if (std::all_of(found->files.begin(), found->files.end(),
                    [](const FileStamp& file) { return file == FileStamp{file.path}; })) {
      entries_.splice(entries_.begin(), entries_, found);
      return *found;
    }
    entries_.erase(found);
  }
  if (entries_.size() == kMaxCachedModels) entries_.pop_back();
  std::vector<FileStamp> files;
  Model model = load_model_files(backend, path, [&](const std::filesystem::path& file) { files.emplace_back(file); });
  entries_.push_front({path, std::move(files), model});
  return entries_.front();
}

bool ModelCache::release() { return !std::exchange(entries_, {}).empty(); }

NamedTensors named_tensors_field(const Backend& backend, Request& request, std::string_view name,
                                 const std::vector<TensorSpec>& wanted) {
  const nlohmann::json& field = required_field(request.fields(), name);
  if (!field.is_object()) throw invalid_argument("{} is {}, expected an object", name, json_excerpt(field));
  NamedTensors tensors;
  const bool is_complete =
      std::ranges::all_of(wanted, [&](const TensorSpec& spec) { return field.contains(spec.name); });
  for (const auto& [key, tensor] : field.items()) {
    if (is_complete && std::ranges::count(wanted, key, &TensorSpec::name) == 0) {
      request.ignore(key);
    } else {
      tensors[key] = request.upload(backend, key, tensor);
    }
  }
  return tensors;
}

std::optional<std::string> signature_field(const Request& request) {
  if (find_field(request.fields(), "signature") == nullptr) return {};
  return string_field(request.fields(), "signature");
}

Job prepare_model_request(ModelCache& models, const Backend& backend, Request& request) {
  const Model model = models.get(backend, string_field(request.fields(), "model"), signature_field(request));
  model.reset_states();
  return [model, inputs = named_tensors_field(backend, request, "inputs", model.inputs())] {
    Outputs outputs{.names = std::vector<std::string>{}};
    for (const auto& [name, tensor] : model.run(inputs)) {
      outputs.names->push_back(name);
      outputs.tensors.push_back(tensor);
    }
    return outputs;
  };
}

}  // namespace fragflow::tools
