#include "runtime/models/executor.h"

#include <algorithm>

#include "runtime/models/lowering.h"

namespace fragflow {
namespace {

/// Each set of outputs has a plan of its own, with the constants that it has folded.
constexpr std::size_t kMaxPlans = 16;

bool fits_declared_shape(const Shape& shape, const Shape& declared) {
  return std::equal(shape.begin(), shape.end(), declared.begin(), declared.end(),
                    [](int length, int expected) { return expected < 0 || length == expected; });
}

Tensor checked_input(const Graph& graph, const TensorSpec& spec, const Tensor& input) {
  if (!input.defined()) throw invalid_argument("input {} is missing", spec.name);
  if (input.backend() != graph.backend) throw invalid_argument("input {} belongs to another backend", spec.name);
  if (spec.shape && !fits_declared_shape(input.shape(), *spec.shape)) {
    throw invalid_argument("input {} has shape {}, expected {}", spec.name, input.shape(), *spec.shape);
  }
  if (input.dtype() == spec.dtype) return input;
  // Keras converts its inputs, and TensorFlow does not.
  if (graph.architecture && input.dtype() != DType::complex64) return cast(input, spec.dtype);
  throw invalid_argument("input {} is {}, expected {}", spec.name, input.dtype(), spec.dtype);
}

}  // namespace

Executor::Executor(Graph graph) : graph_{std::move(graph)} {
  check_ops(graph_);
  plan_for(graph_.main.results, false);
  if (graph_.outputs.empty()) throw invalid_argument("the model has no outputs");
}

void Executor::set_trainable(bool trainable, std::string_view prefix) {
  const Backend::Scope scope{graph_.backend};
  bool matched = prefix.empty();
  for (Weight& weight : graph_.weights) {
    if (!weight.variable || !weight.name.starts_with(prefix)) continue;
    weight.frozen = !trainable;
    matched = true;
  }
  if (!matched) throw invalid_argument("the name of no variable starts with {}", prefix);
  std::erase_if(plans_, [](const auto& entry) { return entry.first.second; });
}

Tensors Executor::run(const Tensors& inputs, const std::vector<std::string>& outputs, CallContext& context) {
  const Backend::Scope scope{graph_.backend};
  if (inputs.size() != graph_.inputs.size()) {
    throw invalid_argument("the model got {} inputs, expected {}", inputs.size(), graph_.inputs.size());
  }
  std::vector<Edge> edges = outputs.empty() ? graph_.main.results : std::vector<Edge>{};
  for (const std::string& name : outputs) edges.push_back(graph_.find(name));
  Plan& plan = plan_for(edges, context.training);

  Inputs call{graph_.backend, context, Values(inputs.size())};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (plan.needs_argument(i)) call.values[i] = checked_input(graph_, graph_.inputs[i], inputs[i]);
  }
  Tensors results;
  for (const Value& value : plan.run(call)) {
    const std::string& name = outputs.empty() ? graph_.outputs[results.size()].name : outputs[results.size()];
    if (!value.alive()) throw invalid_argument("output {} lies on a branch that was not taken", name);
    results.push_back(value.tensor(graph_.backend));
  }
  return results;
}

Plan& Executor::plan_for(const std::vector<Edge>& outputs, bool training) {
  std::pair key{outputs, training};
  if (const auto found = plans_.find(key); found != plans_.end()) return *found->second;
  if (plans_.size() == kMaxPlans) plans_.clear();
  return *plans_.emplace(std::move(key), plan_graph(graph_, outputs, training)).first->second;
}

void commit(const std::vector<StateUpdate>& updates) {
  for (const StateUpdate& update : updates) update.variable.assign(update.value);
}

}  // namespace fragflow
