#include "runtime/formats/recipe.h"

#include "runtime/backend/storage.h"
#include "runtime/formats/onnx/onnx.h"
#include "runtime/formats/tflite/annotations.h"
#include "runtime/formats/tflite/tflite.h"
#include "runtime/graph/graph_ops.h"

namespace fragflow {
namespace {

/// Identifies a variable with its present value. The stamp keeps neither alive, so a cut model frees what it does not
/// need.
std::pair<const void*, std::uint64_t> stamp_of(const Variable& variable) {
  const Tensor value = variable.value();
  return {id_of(variable), TensorData::of(value).id};
}

ModelGraph load_tflite_with_signatures(const Backend& backend, const SharedBytes& bytes) {
  std::vector<std::pair<std::string, ModelGraph>> models = load_tflite(backend, bytes.view);
  annotate_tflite(bytes, models);
  ModelGraph model = std::move(models[0].second);
  for (auto& [key, signature] : std::span{models}.subspan(1)) {
    model.signatures.try_emplace(key, std::make_shared<const ModelGraph>(std::move(signature)));
  }
  return model;
}

}  // namespace

ModelGraph load_with_recipe(const Backend& backend, ModelFormat format, const SharedBytes& bytes,
                            const ExternalFiles& external) {
  const Backend::Scope scope{backend};
  Recipe::File file;
  const auto remembered = [&](const std::string& location) {
    if (!file.external_data.contains(location)) file.external_data.emplace(location, external(location));
    return file.external_data.at(location).view;
  };
  ModelGraph model = format == ModelFormat::onnx ? load_onnx(backend, bytes.view, remembered)
                                                 : load_tflite_with_signatures(backend, bytes);
  file.bytes = bytes.owned();
  for (const Weight* weight : weights_with_signatures(model)) file.loaded.insert(stamp_of(weight->variable));
  model.recipe = std::make_shared<const Recipe>(Recipe{format, std::move(file)});
  return model;
}

bool is_as_loaded(const Recipe::File& file, const Variable& variable) {
  return file.loaded.contains(stamp_of(variable));
}

std::string current_onnx_file(const ModelGraph& model) {
  const auto* file = model.recipe ? std::get_if<Recipe::File>(&model.recipe->step) : nullptr;
  if (file == nullptr || model.recipe->format != ModelFormat::onnx) {
    throw invalid_argument(
        "only a model that was loaded from ONNX, and was not cut or given a head, saves as ONNX. "
        "Save this one to a folder");
  }
  return save_onnx(model, file->bytes.view, [&](const std::string& location) {
    const auto found = file->external_data.find(location);
    if (found == file->external_data.end()) {
      throw unimplemented("the external data {} is not at hand, since no output needs it", location);
    }
    return found->second.view;
  });
}

}  // namespace fragflow
