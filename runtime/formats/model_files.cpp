#include "runtime/formats/model_files.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/paths.h"
#include "platform/files.h"
#include "runtime/executor/executor.h"
#include "runtime/files/file.h"
#include "runtime/files/json.h"
#include "runtime/formats/bundle.h"
#include "runtime/formats/file_kind.h"
#include "runtime/formats/json_models.h"
#include "runtime/formats/recipe.h"
#include "runtime/formats/recipe_file.h"

// Loading and saving: the files of a model, and which format gets them.

namespace fragflow {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view kModelFileName = "model.json";

/// What a model may need besides its main file.
struct ModelSurroundings {
  ShardSource shards;
  ExternalFiles external_data;
  /// The model to take from a bundle.
  std::string member;
};

Model parse_json_model(const Backend& backend, std::string_view text, const ShardSource& shards) {
  const json document = parse_json(text, {.takes_non_finite = true});
  try {
    if (!is_recipe_document(document)) return Executor::make_model(load_tfjs_model(backend, document, shards));
    const auto data = document.at(kRecipeDataField).get<std::string>();
    if (const std::int64_t size = shards.size(data); size > kMaxFileBytes) {
      throw resource_exhausted("{} has {} bytes, and the limit is {}", data, size, kMaxFileBytes);
    }
    return load_recipe(backend, document, SharedBytes{shards.read(data)});
  } catch (const json::exception& error) {
    throw malformed_model(error);
  }
}

Model parse_model(const Backend& backend, ModelFileKind kind, const SharedBytes& bytes,
                  const ModelSurroundings& around) {
  if (!around.member.empty() && kind != ModelFileKind::bundle) {
    throw invalid_argument("is no bundle, so it has no model named {}", around.member);
  }
  if (kind == ModelFileKind::json) return parse_json_model(backend, bytes.view, around.shards);
  const ModelFormat format = kind == ModelFileKind::onnx ? ModelFormat::onnx : ModelFormat::tflite;
  const SharedBytes file = kind == ModelFileKind::bundle ? model_in_bundle(bytes, around.member) : bytes;
  return Executor::make_model(load_with_recipe(backend, format, file, around.external_data));
}

Model parse_model_in_memory(const Backend& backend, std::string_view bytes, const fs::path& name, const Shards& files,
                            const std::string& member) {
  const auto find = [&](std::string_view what, const std::string& path) {
    const auto found = files.find(path);
    if (found == files.end()) throw invalid_argument("{} {} is not among those given", what, path);
    return std::string_view{reinterpret_cast<const char*>(found->second.data()), found->second.size()};
  };
  const ModelSurroundings around{
      {[&](const std::string& shard) { return std::ssize(find("shard", shard)); },
       [&](const std::string& shard) { return std::string{find("shard", shard)}; }},
      [&](const std::string& location) { return SharedBytes{std::string{find("external file", location)}}; },
      member};
  return parse_model(backend, model_file_kind(bytes, name), SharedBytes::borrow(bytes), around);
}

fs::path path_in_folder(const fs::path& folder, std::string_view what, const std::string& name) {
  const fs::path relative = FilePath{name}.lexically_normal();
  if (relative.empty() || relative.has_root_path() || *relative.begin() == ".." || name.find('\0') != name.npos) {
    throw invalid_argument("the {} path {} leaves the model's folder", what, json_excerpt(name));
  }
  return folder / relative;
}

/// The file behind a path of external data. With all links followed, it must lie under the model's folder. If the model
/// is a link itself, as in a download cache, the folder of its file will do too.
fs::path real_external_file(const fs::path& model, const fs::path& path, const std::string& location) {
  try {
    fs::path real = platform::real_path(path);
    for (const fs::path& folder :
         {platform::real_path(fs::absolute(model).parent_path()), platform::real_path(model).parent_path()}) {
      if (std::mismatch(folder.begin(), folder.end(), real.begin(), real.end()).first == folder.end()) return real;
    }
  } catch (const fs::filesystem_error& error) {
    throw invalid_argument("external data {}: {}", json_excerpt(location), error.code().message());
  }
  throw invalid_argument("the external data path {} leaves the model's folder through a link", json_excerpt(location));
}

/// A path inside a bundle has forward slashes on every system.
std::string member_name(const fs::path& path) {
  const std::u8string name = path.generic_u8string();
  return {name.begin(), name.end()};
}

/// The main file behind a path, and what of the path lies inside that file.
std::pair<fs::path, std::string> locate_model(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    if (!fs::exists(path / kModelFileName, ignored) && fs::exists(path / "saved_model.pb", ignored)) {
      throw within(to_utf8(path), saved_model_error());
    }
    return {path / kModelFileName, ""};
  }
  for (fs::path file = path.parent_path(); file.has_relative_path(); file = file.parent_path()) {
    if (fs::is_regular_file(file, ignored)) return {file, member_name(path.lexically_relative(file))};
  }
  return {path, ""};
}

/// Calls `work`, and puts the path in front of its errors.
template <typename Work>
auto within_model_file(const fs::path& path, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw within(to_utf8(path), error);
  }
}

/// The shard that an earlier `save` to this path wrote, if there is one.
std::optional<fs::path> earlier_shard(const fs::path& file, const std::string& prefix) {
  try {
    const json document = parse_json(read_file(file, kMaxJsonBytes));
    const auto shard = (is_recipe_document(document) ? document.at(kRecipeDataField)
                                                     : document.at("weightsManifest").at(0).at("paths").at(0))
                           .get<std::string>();
    if (shard.starts_with(prefix)) return path_in_folder(file.parent_path(), "shard", shard);
  } catch (const std::exception&) {  // There is no model yet, or not one of ours.
  }
  return {};
}

// The shard is named after its contents, so the old JSON file keeps its weights until the new one replaces it.
void save_json_and_shard(const ModelGraph& model, const fs::path& file) {
  json document{{"generatedBy", "fragflow"}};
  const WeightList weights = model.recipe ? WeightList{} : save_tfjs_model(model, document);
  const std::vector<SharedBytes> pieces =
      model.recipe ? save_recipe(model, document) : std::vector{SharedBytes{encode_weights(weights)}};
  std::uint64_t hash = 0;
  for (const SharedBytes& piece : pieces) hash = hash * 0x100000001B3 + std::hash<std::string_view>{}(piece.view);
  const std::string prefix = to_utf8(file.stem()) + ".weights-";
  const std::string shard = fmt::format("{}{:016x}.bin", prefix, hash);
  if (model.recipe) {
    document[kRecipeDataField] = shard;
  } else {
    document["weightsManifest"] = weights_manifest(weights, shard);
  }

  const std::optional<fs::path> earlier = earlier_shard(file, prefix);
  AtomicFile json_file{file};
  json_file.write(dump_json(document));
  json_file.close();
  AtomicFile shard_file{file.parent_path() / FilePath{shard}};
  for (const SharedBytes& piece : pieces) shard_file.write(piece.view);
  shard_file.commit();
  json_file.commit();
  std::error_code ignored;
  if (earlier && to_utf8(earlier->filename()) != shard) fs::remove(*earlier, ignored);
}

}  // namespace

Model load_model_files(const Backend& backend, const fs::path& path,
                       const std::function<void(const fs::path&)>& before_reading) {
  const std::pair<fs::path, std::string> place = locate_model(path);
  const fs::path& file = place.first;
  const auto size = [&](const std::string& shard) {
    const fs::path found = path_in_folder(file.parent_path(), "shard", shard);
    before_reading(found);
    std::error_code error;
    const std::uintmax_t bytes = fs::file_size(found, error);
    if (error) throw invalid_argument("shard {}: {}", shard, error.message());
    return static_cast<std::int64_t>(bytes);
  };
  const auto read = [&](const std::string& shard) {
    return read_file(path_in_folder(file.parent_path(), "shard", shard));
  };
  std::map<fs::path, SharedBytes> external_files;  // A path has any number of spellings.
  const auto external = [&](const std::string& location) {
    const fs::path named = path_in_folder(file.parent_path(), "external data", location);
    const fs::path real = real_external_file(file, named, location);
    if (!external_files.contains(real)) {
      before_reading(named);
      external_files.emplace(real, read_file(real, kMaxWeightBytes));
    }
    return external_files.at(real);
  };

  before_reading(file);
  const std::string head = read_file_start(file, kModelHeadBytes);
  const ModelFileKind kind = within_model_file(file, [&] { return model_file_kind(head, file); });
  const SharedBytes bytes{read_file(file, kind == ModelFileKind::json ? kMaxJsonBytes : kMaxWeightBytes)};
  return within_model_file(file, [&] {
    return parse_model(backend, kind, bytes, {{size, read}, external, place.second});
  });
}

Model Model::load(const Backend& backend, const FilePath& path) {
  return load_model_files(backend, path, [](const fs::path&) {});
}

Model Model::load(const Backend& backend, std::string_view json, const Shards& shards) {
  return parse_model_in_memory(backend, json, kModelFileName, shards, "");
}

Model Model::load(const Backend& backend, std::span<const std::byte> file, const LoadModelOptions& options) {
  return parse_model_in_memory(backend, {reinterpret_cast<const char*>(file.data()), file.size()}, "", options.files,
                               options.member);
}

void Model::save(const FilePath& path) const {
  const ModelGraph& model = Executor::of(*this).model();
  const Backend::Scope scope{model.backend};
  const fs::path extension = path.extension();
  if (extension == ".onnx") {
    write_file(path, within_model_file(path, [&] { return current_onnx_file(model); }));
  } else if (extension == ".tflite" || extension == ".task") {
    throw unimplemented("{}: no model saves as TensorFlow Lite. Save it to a folder", to_utf8(path));
  } else {
    save_json_and_shard(model, extension == ".json" ? path : path / kModelFileName);
  }
}

}  // namespace fragflow
