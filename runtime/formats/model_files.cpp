#include "runtime/formats/model_files.h"

#include <nlohmann/json.hpp>

#include "runtime/executor/executor.h"
#include "runtime/files/file.h"
#include "runtime/files/json.h"
#include "runtime/formats/formats.h"
#include "runtime/formats/onnx/onnx.h"
#include "runtime/formats/tflite/tflite.h"

// Loading and saving: what both formats share.

namespace fragflow {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view kModelFileName = "model.json";

Model parse_model(const Backend& backend, std::string_view text, const ShardSource& shards) {
  if (is_tflite(text)) return Executor::make_model(std::move(load_tflite(backend, text)[0].second));
  const json document = parse_json(text, {.takes_non_finite = true});
  try {
    if (!document.contains("modelTopology"))
      throw invalid_argument("is no TensorFlow.js model: it has no modelTopology");
    const auto manifest = document.find("weightsManifest");
    WeightTable weights =
        manifest == document.end() || manifest->is_null() ? WeightTable{} : read_weights(*manifest, shards);
    const bool is_graph = document["modelTopology"].contains("node") && !has_saved_layers(document);
    const auto load = is_graph ? load_graph_model : load_layers_model;
    const Backend::Scope scope{backend};
    return Executor::make_model(load(backend, document, std::move(weights)));
  } catch (const json::exception& error) {
    throw malformed_model(error);
  }
}

fs::path shard_in_folder(const fs::path& folder, const std::string& shard) {
  const fs::path relative = fs::path{shard}.lexically_normal();
  if (relative.empty() || relative.has_root_path() || *relative.begin() == ".." || shard.find('\0') != shard.npos) {
    throw invalid_argument("the shard path {} leaves the model's folder", json_excerpt(shard));
  }
  return folder / relative;
}

/// The shard that an earlier `save` to this path wrote, if there is one.
std::optional<fs::path> earlier_shard(const fs::path& file, const std::string& prefix) {
  try {
    const auto shard =
        parse_json(read_file(file, kMaxJsonBytes)).at("weightsManifest").at(0).at("paths").at(0).get<std::string>();
    if (shard.starts_with(prefix)) return shard_in_folder(file.parent_path(), shard);
  } catch (const std::exception&) {  // There is no model yet, or not one of ours.
  }
  return {};
}

}  // namespace

Error malformed_model(const std::exception& cause) {
  const std::string_view message = cause.what();  // It starts with the parser's own code, in brackets.
  return invalid_argument("the JSON does not have the structure of a model: {}", message.substr(message.find(' ') + 1));
}

Model load_model_files(const Backend& backend, const fs::path& path,
                       const std::function<void(const fs::path&)>& before_reading) {
  std::error_code ignored;
  const fs::path file = fs::is_directory(path, ignored) ? path / kModelFileName : path;
  const auto size = [&](const std::string& shard) {
    const fs::path found = shard_in_folder(file.parent_path(), shard);
    before_reading(found);
    std::error_code error;
    const std::uintmax_t bytes = fs::file_size(found, error);
    if (error) throw invalid_argument("shard {}: {}", shard, error.message());
    return static_cast<std::int64_t>(bytes);
  };
  const auto read = [&](const std::string& shard) { return read_file(shard_in_folder(file.parent_path(), shard)); };
  before_reading(file);
  return parse_file(
      file,
      [&](std::string_view text) {
        std::map<std::string, std::string> held;
        const auto external = [&](const std::string& name) -> std::string_view { return held[name] = read(name); };
        if (is_onnx(text)) return Executor::make_model(load_onnx(backend, text, external));
        return parse_model(backend, text, {size, read});
      },
      kMaxJsonBytes);
}

Model Model::load(const Backend& backend, const fs::path& path) {
  return load_model_files(backend, path, [](const fs::path&) {});
}

Model Model::load(const Backend& backend, std::string_view json, const Shards& shards) {
  const auto find = [&](const std::string& shard) {
    const auto found = shards.find(shard);
    if (found == shards.end()) throw invalid_argument("shard {} is not among those given", shard);
    return std::string_view{reinterpret_cast<const char*>(found->second.data()), found->second.size()};
  };
  return parse_model(backend, json,
                     {[&](const std::string& shard) { return std::ssize(find(shard)); },
                      [&](const std::string& shard) { return std::string{find(shard)}; }});
}

// The shard is named after its contents, so the old JSON file keeps its weights until the new one replaces it.
void Model::save(const fs::path& path) const {
  const ModelGraph& model = executor_->model();
  const Backend::Scope scope{model.backend};
  const fs::path file = path.extension() == ".json" ? path : path / kModelFileName;
  json document{{"generatedBy", "fragflow"}};
  const WeightList weights =
      model.architecture ? model.architecture->save(model, document) : save_graph_model(model, document);
  const std::string bytes = encode_weights(weights);
  const std::string prefix = file.stem().string() + ".weights-";
  const std::string shard = fmt::format("{}{:016x}.bin", prefix, std::hash<std::string>{}(bytes));
  document["weightsManifest"] = weights_manifest(weights, shard);

  const std::optional<fs::path> earlier = earlier_shard(file, prefix);
  AtomicFile json_file{file};
  json_file.write(dump_json(document));
  json_file.close();
  write_file(file.parent_path() / shard, bytes);
  json_file.commit();
  std::error_code ignored;
  if (earlier && earlier->filename() != shard) fs::remove(*earlier, ignored);
}

}  // namespace fragflow
