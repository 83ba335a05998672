#include "runtime/executor/executor.h"

#include <algorithm>
#include <unordered_set>

#include "runtime/backend/dispatch.h"
#include "runtime/core/recorder.h"
#include "runtime/executor/runner.h"
#include "runtime/ops/half_floats.h"

namespace fragflow {
namespace {

/// Each part keeps what it derived from the weights.
constexpr std::size_t kMaxParts = 16;

Tensor checked_output(const std::string& name, const Tensor& value) {
  if (!value.defined()) throw invalid_argument("output {} lies on a branch that was not taken", name);
  if (is_object(value)) throw invalid_argument("output {} is a tensor list, expected a tensor", name);
  // A user's ops on it must run in shaders.
  return is_on_host(value) ? with_full_precision(value) : value;
}

}  // namespace

Executor::Executor(ModelGraph model) : model_{std::move(model)} {
  if (model_.outputs.empty()) throw invalid_argument("the model has no outputs");
}

void Executor::set_trainable(bool trainable, std::string_view prefix) {
  const Backend::Scope scope{model_.backend};
  bool matched = prefix.empty();
  for (Weight& weight : model_.weights) {
    if (!weight.name.starts_with(prefix)) continue;
    weight.frozen = !trainable;
    matched = true;
  }
  if (!matched) throw invalid_argument("the name of no variable starts with {}", prefix);
  // What is frozen decides which side a part takes in training mode.
  std::erase_if(parts_, [](const auto& entry) { return std::get<bool>(entry.first); });
}

void Executor::use_half_weights() {
  const Backend::Scope scope{model_.backend};
  for (const Weight* weight : weights_with_signatures(model_)) {
    if (weight->role == Weight::Role::parameter && weight->frozen)
      weight->variable.assign(in_half_floats(weight->variable));
  }
  model_.has_half_weights = true;
  parts_.clear();
}

Executor::Call Executor::make_call(const Feeds& feeds, const std::vector<std::string>& outputs, RunContext& context) {
  if (tracing().function != nullptr) throw unimplemented("a Model cannot run within it; join the two with Model::then");
  const std::size_t count = model_.inputs.size();
  if (feeds.inputs.size() != count) {
    throw invalid_argument("the model got {} inputs, expected {}", feeds.inputs.size(), count);
  }
  Edges fed;
  for (const auto& [edge, inner] : feeds.inner) fed.push_back(edge);
  Edges edges = outputs.empty() ? model_.graph.results : Edges{};
  for (const std::string& name : outputs) edges.push_back(model_.find(name));
  const Part& part = part_for(fed, edges, context.training);
  context.has_half_weights = model_.has_half_weights;

  Tensors arguments(count);
  for (const auto& [edge, inner] : feeds.inner) {
    if (!part.needs_input[arguments.size()]) {
      throw invalid_argument("{} is given, but no output depends on it", inner.name);
    }
    arguments.push_back(checked_inner(model_, edge, inner));
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (part.needs_input[i]) arguments[i] = checked_input(model_, model_.inputs[i], feeds.inputs[i]);
  }
  return {part.runner, std::move(arguments)};
}

Tensors Executor::checked_outputs(Tensors results, const std::vector<std::string>& outputs) const {
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = checked_output(outputs.empty() ? model_.outputs[i].name : outputs[i], results[i]);
  }
  return results;
}

Tensors Executor::run(const Feeds& feeds, const std::vector<std::string>& outputs, RunContext& context) {
  const Backend::Scope scope{model_.backend};
  Call call = make_call(feeds, outputs, context);
  return checked_outputs(call.runner->run(std::move(call.arguments), context), outputs);
}

const Executor::Part& Executor::part_for(const Edges& fed, const Edges& outputs, bool training) {
  std::tuple key{fed, outputs, training};
  if (const auto found = parts_.find(key); found != parts_.end()) return found->second;
  if (parts_.size() == kMaxParts) parts_.clear();

  std::unordered_set<VariableId> frozen;
  for (const Weight& weight : model_.weights) {
    if (weight.frozen) frozen.insert(id_of(weight.variable));
  }
  Graph graph = model_.graph;
  graph.results = outputs;
  feed_edges(graph, fed);
  choose_mode(graph, training, [&](const Variable& variable) { return frozen.contains(id_of(variable)); });
  prune(graph);
  Part part;
  const std::vector<int> readers = count_readers(graph);
  for (const int argument : graph.arguments) part.needs_input.push_back(readers[argument] > 0);
  part.runner = std::make_shared<Runner>(std::make_shared<const Graph>(std::move(graph)), model_.backend);
  return parts_[std::move(key)] = std::move(part);
}

}  // namespace fragflow
