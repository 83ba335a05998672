#include "runtime/formats/recipe_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/scoped_value.h"
#include "runtime/backend/width.h"
#include "runtime/executor/executor.h"
#include "runtime/files/elements.h"
#include "runtime/files/json.h"
#include "runtime/formats/json_models.h"
#include "runtime/formats/recipe.h"

namespace fragflow {
namespace {

using nlohmann::json;

constexpr const char* kRecipeFormat = "fragflow-model";
constexpr int kRecipeVersion = 1;
constexpr std::size_t kMaxRecipeSteps = 256;
/// Over all steps, since each join of a model with itself doubles it.
constexpr std::size_t kMaxRecipeNodes = std::size_t{1} << 21;

void check_recipe_steps(std::size_t steps) {
  if (steps > kMaxRecipeSteps) {
    throw resource_exhausted("the model is made of more than the limit of {} files, cuts and joins", kMaxRecipeSteps);
  }
}

/// A name as JSON holds it, which has only UTF-8.
std::string name_in_json(const std::string& name) { return parse_json(dump_json(name)).get<std::string>(); }

/// Each variable that lasts, by its name, with "#" and a number if an earlier one has that name.
std::map<std::string, Variable> variables_by_key(const ModelGraph& model) {
  std::map<std::string, Variable> variables;
  std::map<std::string, int> uses;
  for (const Weight* weight : weights_with_signatures(model)) {
    if (weight->transient) continue;
    const std::string name = name_in_json(weight->name);
    std::string key = name;
    while (!variables.try_emplace(key, weight->variable).second) key = fmt::format("{}#{}", name, ++uses[name]);
  }
  return variables;
}

class RecipeWriter {
 public:
  std::vector<SharedBytes> write(const ModelGraph& model, json& document) {
    document["format"] = kRecipeFormat;
    document["version"] = kRecipeVersion;
    add(*model.recipe);
    document["steps"] = std::move(steps_);
    json& trainable = document["trainable"] = json::array();
    for (const Weight& weight : model.weights) {
      if (!weight.frozen) trainable.push_back(weight.name);
    }
    json& changed = document["variables"] = json::object();
    for (const auto& [key, variable] : variables_by_key(model)) {
      if (is_in_a_step(variable)) continue;
      const Tensor value = variable.value();
      changed[key] = {{"dtype", to_string(value.dtype())},
                      {"shape", value.shape().dims()},
                      {"bytes", place(SharedBytes{encode_tensor(value)})}};
    }
    return std::move(pieces_);
  }

 private:
  bool is_in_a_step(const Variable& variable) const {
    return in_documents_.contains(id_of(variable)) ||
           std::ranges::any_of(files_, [&](const Recipe::File* file) { return is_as_loaded(*file, variable); });
  }

  /// Gives the step's number. One that several others work on is written once, so that they share its variables again.
  std::size_t add(const Recipe& recipe, std::size_t depth = 1) {
    if (const auto found = numbers_.find(&recipe); found != numbers_.end()) return found->second;
    check_recipe_steps(depth);
    json parts = json::array();
    for (const auto& part : recipe.parts) parts.push_back(add(*part, depth + 1));
    json step = std::visit([&](const auto& kind) { return this->fields_of(kind); }, recipe.step);
    if (!step.contains("kind")) step["kind"] = recipe.format == ModelFormat::onnx ? "onnx" : "tflite";
    if (!parts.empty()) step["of"] = std::move(parts);
    steps_.push_back(std::move(step));
    check_recipe_steps(steps_.size());
    return numbers_[&recipe] = steps_.size() - 1;
  }

  json fields_of(const Recipe::File& file) {
    files_.push_back(&file);
    json step{{"bytes", place(file.bytes)}};
    for (const auto& [location, bytes] : file.external_data) step["externalData"][exact(location)] = place(bytes);
    return step;
  }

  json fields_of(const Recipe::Document& part) {
    for (const Weight& weight : part.model.weights) in_documents_.insert(id_of(weight.variable));
    json document;
    const WeightList weights = save_tfjs_model(part.model, document);
    document["weightsManifest"] = weights_manifest(weights, "bytes");
    return {
        {"kind", "tfjs"}, {"document", std::move(document)}, {"bytes", place(SharedBytes{encode_weights(weights)})}};
  }

  static json fields_of(const Recipe::Signature& signature) {
    return {{"kind", "signature"}, {"key", exact(signature.key)}};
  }

  static json fields_of(const Recipe::Cut& cut) {
    json step{{"kind", "cut"}};
    for (const std::string& name : cut.outputs) step["outputs"].push_back(exact(name));
    return step;
  }

  static json fields_of(const Recipe::Join&) { return {{"kind", "then"}}; }

  static const std::string& exact(const std::string& name) {
    if (name_in_json(name) != name)
      throw unimplemented("the name {} cannot be saved: it is not UTF-8", dump_json(name));
    return name;
  }

  /// The offset and the length of these bytes in the data.
  json place(const SharedBytes& bytes) {
    const auto [entry, is_new] = offsets_.try_emplace({bytes.view.data(), bytes.view.size()}, size_);
    if (is_new) size_ += pieces_.emplace_back(bytes).view.size();
    return json::array({entry->second, bytes.view.size()});
  }

  json steps_ = json::array();
  std::map<const Recipe*, std::size_t> numbers_;
  std::vector<const Recipe::File*> files_;
  std::set<VariableId> in_documents_;
  std::vector<SharedBytes> pieces_;
  std::map<std::pair<const char*, std::size_t>, std::size_t> offsets_;
  std::size_t size_ = 0;
};

class RecipeReader {
 public:
  RecipeReader(const Backend& backend, const SharedBytes& data) : backend_{backend}, data_{data} {}

  Model read(const json& document) {
    const auto& steps = document.at("steps").get_ref<const json::array_t&>();
    check_recipe_steps(steps.size());
    if (steps.empty()) throw invalid_argument("it has no steps, expected at least 1");
    std::size_t nodes = 0;
    for (const json& step : steps) {
      try {
        models_.push_back(follow(step));
      } catch (const Error& error) {
        throw within(fmt::format("step {}", models_.size()), error);
      }
      nodes += Executor::of(models_.back()).model().graph.nodes.size();
      if (nodes > kMaxRecipeNodes) throw resource_exhausted("its steps have over {} nodes", kMaxRecipeNodes);
    }
    ModelGraph model = Executor::of(models_.back()).model();
    models_.clear();
    const auto trainable = document.at("trainable").get<std::set<std::string>>();
    for (Weight& weight : model.weights) weight.frozen = !trainable.contains(name_in_json(weight.name));
    assign_variables(model, document.at("variables").get_ref<const json::object_t&>());
    return Executor::make_model(std::move(model));
  }

 private:
  Model follow(const json& step) const {
    const auto kind = step.at("kind").get<std::string>();
    if (kind == "signature") return part(step, 0).signature(step.at("key").get<std::string>());
    if (kind == "cut") return part(step, 0).cut(step.at("outputs").get<std::vector<std::string>>());
    if (kind == "then") return part(step, 0).then(part(step, 1));
    if (kind != "tfjs" && kind != "onnx" && kind != "tflite") {
      throw invalid_argument("its kind is {}, which is unknown", json_excerpt(kind));
    }
    const SharedBytes bytes = bytes_at(step.at("bytes"));
    if (kind == "tfjs") {
      const ShardSource shard{[&](const std::string&) { return std::ssize(bytes.view); },
                              [&](const std::string&) { return std::string{bytes.view}; }};
      return Executor::make_model(load_tfjs_model(backend_, step.at("document"), shard));
    }
    const auto external = [&](const std::string& location) { return bytes_at(step.at("externalData").at(location)); };
    return Executor::make_model(
        load_with_recipe(backend_, kind == "onnx" ? ModelFormat::onnx : ModelFormat::tflite, bytes, external));
  }

  const Model& part(const json& step, std::size_t position) const {
    const json& number = step.at("of").at(position);
    if (!number.is_number_unsigned() || number.get<std::uint64_t>() >= models_.size()) {
      throw invalid_argument("it works on step {}, expected an earlier one", json_excerpt(number));
    }
    return models_[number.get<std::size_t>()];
  }

  SharedBytes bytes_at(const json& range) const {
    const std::uint64_t size = data_.view.size();
    const auto is_at_most = [](const json& number, std::uint64_t most) {
      return number.is_number_unsigned() && number.get<std::uint64_t>() <= most;
    };
    if (!is_at_most(range.at(0), size) || !is_at_most(range.at(1), size - range[0].get<std::uint64_t>())) {
      throw invalid_argument("the offset and length {} do not lie in the data, which has {} bytes", json_excerpt(range),
                             size);
    }
    return data_.part(range[0].get<std::size_t>(), range[1].get<std::size_t>());
  }

  void assign_variables(const ModelGraph& model, const json::object_t& saved) const {
    const ScopedValue as_wide{running_op().width, Width::full};
    const std::map<std::string, Variable> variables = variables_by_key(model);
    for (const auto& [key, entry] : saved) {
      const auto found = variables.find(key);
      if (found == variables.end()) throw invalid_argument("the model has no variable {}", json_excerpt(key));
      const Tensor old = found->second.value();
      if (entry.at("dtype") != json(to_string(old.dtype())) || entry.at("shape") != json(old.shape().dims())) {
        throw invalid_argument("variable {} is {} {}, expected {} {}", key, json_excerpt(entry.at("dtype")),
                               json_excerpt(entry.at("shape")), old.dtype(), old.shape());
      }
      const SharedBytes bytes = bytes_at(entry.at("bytes"));
      found->second.assign(decode_tensor(backend_, old.shape(), element_format(old.dtype()), bytes.view));
    }
  }

  const Backend& backend_;
  const SharedBytes& data_;
  std::vector<Model> models_;
};

}  // namespace

bool is_recipe_document(const json& document) {
  return document.contains("format") && document["format"] == kRecipeFormat;
}

std::vector<SharedBytes> save_recipe(const ModelGraph& model, json& document) {
  return RecipeWriter{}.write(model, document);
}

Model load_recipe(const Backend& backend, const json& document, const SharedBytes& data) {
  if (document.at("version") != kRecipeVersion) {
    throw unimplemented("its version is {}, expected {}", json_excerpt(document["version"]), kRecipeVersion);
  }
  const Backend::Scope scope{backend};
  return RecipeReader{backend, data}.read(document);
}

}  // namespace fragflow
