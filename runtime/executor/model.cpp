#include "fragflow/model.h"

#include <algorithm>
#include <set>

#include "fragflow/elementwise.h"
#include "runtime/backend/seeds.h"
#include "runtime/executor/executor.h"
#include "runtime/executor/spread_run.h"
#include "runtime/graph/recipe.h"

namespace fragflow {
namespace {

const ModelGraph& graph_of(const Model& model) { return Executor::of(model).model(); }

/// Each variable once, though a model that is its own head has it twice.
std::vector<Variable> variables_where(const ModelGraph& model, bool (*wanted)(const Weight&)) {
  const Backend::Scope scope{model.backend};
  std::vector<Variable> found;
  std::set<VariableId> seen;
  for (const Weight& weight : model.weights) {
    if (wanted(weight) && seen.insert(id_of(weight.variable)).second) found.push_back(weight.variable);
  }
  return found;
}

}  // namespace

ModelFormat Model::format() const {
  const ModelGraph& model = graph_of(*this);
  if (model.recipe) return model.recipe->format;
  return model.architecture ? ModelFormat::layers : ModelFormat::graph;
}

Backend Model::backend() const { return graph_of(*this).backend; }

const std::vector<TensorSpec>& Model::inputs() const { return graph_of(*this).inputs; }

const std::vector<TensorSpec>& Model::outputs() const { return graph_of(*this).outputs; }

std::vector<std::string> Model::nodes() const {
  auto others = graph_of(*this).names;
  std::vector<std::string> names;
  for (const std::string& name : graph_of(*this).file_order) {
    if (others.erase(name) > 0) names.push_back(name);
  }
  std::multimap<Edge, std::string> in_order;
  for (const auto& [name, edge] : others) in_order.emplace(edge, name);
  for (const auto& [edge, name] : in_order) names.push_back(name);
  return names;
}

std::vector<std::string> Model::signatures() const {
  std::vector<std::string> keys;
  for (const auto& [key, signature] : graph_of(*this).signatures) keys.push_back(key);
  return keys;
}

Model Model::signature(std::string_view key) const {
  const ModelGraph& model = graph_of(*this);
  const Backend::Scope scope{model.backend};
  const auto found = model.signatures.find(key);
  if (found == model.signatures.end()) {
    throw invalid_argument("the model has no signature {}; it has {}", key,
                           model.signatures.empty() ? "none" : fmt::to_string(fmt::join(signatures(), ", ")));
  }
  std::set<VariableId> unfrozen;
  for (const Weight& weight : model.weights) {
    if (!weight.frozen) unfrozen.insert(id_of(weight.variable));
  }
  ModelGraph signature = *found->second;
  for (Weight& weight : signature.weights) weight.frozen = !unfrozen.contains(id_of(weight.variable));
  signature.recipe = recipe_after(Recipe::Signature{found->first}, {&model});
  return Executor::make_model(std::move(signature));
}

std::vector<std::string> Model::labels(std::string_view output) const {
  const ModelGraph& model = graph_of(*this);
  if (const auto found = model.labels.find(output); found != model.labels.end()) return *found->second;
  model.find(output);  // It throws for an unknown name.
  return {};
}

std::optional<InputNormalization> Model::normalization(std::string_view input) const {
  const ModelGraph& model = graph_of(*this);
  const auto found = model.input_values.find(model.inputs[input_position(model, input)].name);
  return found == model.input_values.end() ? std::nullopt : found->second.from_pixels();
}

Tensors Model::run(const Tensors& inputs, const RunOptions& options) const {
  const Backend::Scope scope{backend()};
  RunContext context{options.training};
  Tensors outputs =
      Executor::of(*this).run(feeds_named(graph_of(*this), options.inputs, inputs), options.outputs, context);
  context.commit();
  return outputs;
}

NamedTensors Model::run(const NamedTensors& inputs, const RunOptions& options) const {
  if (!options.inputs.empty()) throw invalid_argument("the inputs have names, expected none in RunOptions::inputs");
  RunOptions by_name = options;
  Tensors tensors;
  for (const auto& [name, input] : inputs) {
    by_name.inputs.push_back(name);
    tensors.push_back(input);
  }
  const Tensors results = run(inputs.empty() ? Tensors(this->inputs().size()) : tensors, by_name);
  NamedTensors named;
  for (std::size_t i = 0; i < results.size(); ++i) {
    named[options.outputs.empty() ? outputs()[i].name : options.outputs[i]] = results[i];
  }
  return named;
}

Tensor Model::operator()(const Tensor& input, const RunOptions& options) const {
  const std::size_t count = options.outputs.empty() ? outputs().size() : options.outputs.size();
  if (count != 1) throw invalid_argument("the model gives {} outputs, expected 1: call run, or name an output", count);
  return run(Tensors{input}, options)[0];
}

std::vector<Shape> Model::prepare(const std::vector<Shape>& input_shapes, const RunOptions& options) const {
  const Backend gpu = backend();
  const Backend::Scope scope{gpu};
  const Feeds zeros = zero_feeds(graph_of(*this), options.inputs, input_shapes);
  const std::uint64_t seed = seed_state(gpu);
  RunContext context{options.training};
  std::vector<Shape> shapes;
  for (const Tensor& output : Executor::of(*this).run(zeros, options.outputs, context))
    shapes.push_back(output.shape());
  gpu.set_seed(seed);
  gpu.finish();
  return shapes;
}

PendingRun Model::start(const Tensors& inputs, const RunOptions& options) const {
  return PendingRun{std::make_shared<SpreadRun>(*this, feeds_named(graph_of(*this), options.inputs, inputs), options,
                                                SpreadRun::Purpose::run)};
}

PendingRun Model::start_preparing(const std::vector<Shape>& input_shapes, const RunOptions& options) const {
  return PendingRun{std::make_shared<SpreadRun>(*this, zero_feeds(graph_of(*this), options.inputs, input_shapes),
                                                options, SpreadRun::Purpose::prepare)};
}

void Model::reset_states() const {
  const Backend::Scope scope{backend()};
  for (const Weight* weight : weights_with_signatures(graph_of(*this))) {
    if (weight->transient)
      weight->variable.assign(weight->initial.defined() ? weight->initial : zeros_like(weight->variable));
  }
}

std::vector<Variable> Model::variables() const {
  return variables_where(graph_of(*this), [](const Weight&) { return true; });
}

Variable Model::variable(std::string_view name) const {
  const ModelGraph& model = graph_of(*this);
  const Backend::Scope scope{model.backend};
  auto found = std::ranges::find(model.weights, name, &Weight::name);
  // A head's variables keep their own names, though the joined model knows them by others.
  if (found == model.weights.end()) {
    found = std::ranges::find_if(model.weights, [&](const Weight& weight) { return weight.variable.name() == name; });
  }
  if (found != model.weights.end()) return found->variable;
  constexpr std::size_t kListed = 8;
  std::vector<std::string_view> names;
  for (const Weight& weight : model.weights) {
    if (names.size() < kListed) names.emplace_back(weight.name);
  }
  throw invalid_argument("the model has no variable named {}; its {} are {}{}", name, model.weights.size(),
                         fmt::join(names, ", "), model.weights.size() > kListed ? " and more" : "");
}

std::vector<Variable> Model::trainable_variables() const {
  return variables_where(graph_of(*this),
                         [](const Weight& weight) { return weight.role == Weight::Role::parameter && !weight.frozen; });
}

void Model::set_trainable(bool trainable, std::string_view prefix) const {
  Executor::of(*this).set_trainable(trainable, prefix);
}

void Model::use_half_weights() const { Executor::of(*this).use_half_weights(); }

Model Model::cut(const std::vector<std::string>& outputs) const {
  const ModelGraph& model = graph_of(*this);
  const Backend::Scope scope{model.backend};
  if (outputs.empty()) throw invalid_argument("cut got no outputs, expected at least 1");
  ModelGraph cut = model.architecture ? model.architecture->cut(model, outputs) : cut_model(model, outputs);
  cut.recipe = recipe_after(Recipe::Cut{outputs}, {&model});
  return Executor::make_model(std::move(cut));
}

Model Model::then(const Model& head) const {
  const ModelGraph& model = graph_of(*this);
  const ModelGraph& next = graph_of(head);
  const Backend::Scope scope{model.backend};
  if (next.backend != model.backend) throw invalid_argument("the head belongs to another backend");
  if (next.inputs.size() != model.outputs.size()) {
    throw invalid_argument("the head takes {} inputs, but the model gives {}", next.inputs.size(),
                           model.outputs.size());
  }
  ModelGraph joined =
      model.architecture && next.architecture ? model.architecture->join(model, next) : join_models(model, next);
  joined.recipe = recipe_after(Recipe::Join{}, {&model, &next});
  return Executor::make_model(std::move(joined));
}

}  // namespace fragflow
