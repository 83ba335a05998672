#include "runtime/graph/tracer.h"

#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"

namespace fragflow {

Tracer::Tracer(Options options)
    : options_{std::move(options)}, active_{tracing(), {this, options_.allows_unknown_lengths, options_.function}} {}

Tracer Tracer::nested() { return Tracer{current().options_}; }

Tracer& Tracer::current() {
  if (tracing().recorder == nullptr) throw invalid_argument("no graph is being traced");
  return static_cast<Tracer&>(*tracing().recorder);
}

Tensor Tracer::argument(std::optional<TensorType> type) {
  graph_.arguments.push_back(static_cast<int>(graph_.nodes.size()));
  return add({.op = &kArgument, .types = {std::move(type)}}, {})[0];
}

Tensor Tracer::weight(const Variable& variable) {
  const Untraced for_the_value;
  return add({.op = &kWeight, .attrs = variable, .types = {type_of(variable.value())}}, {})[0];
}

Tensors Tracer::add(Node node, const Tensors& inputs) {
  node.inputs.clear();
  for (const Tensor& input : inputs) node.inputs.push_back(edge(input));
  if (!node.origin) node.origin = origin;
  Tensors outputs;
  for (const std::optional<TensorType>& type : node.types) {
    outputs.push_back(make_symbol(type.value_or(TensorType{}), options_.backend));
    edges_[TensorData::of(outputs.back()).id] = {static_cast<int>(graph_.nodes.size()),
                                                 static_cast<int>(outputs.size()) - 1};
  }
  graph_.add(std::move(node));
  return outputs;
}

void Tracer::record(const OpCall& call, const Tensors& outputs) {
  Node node{&call.op, call.attrs, {}, {call.results.begin(), call.results.end()}, {}, origin};
  for (const Tensor& input : call.inputs) node.inputs.push_back(edge(input));
  Edge added = graph_.add(std::move(node));
  for (const Tensor& output : outputs) {
    edges_[TensorData::of(output).id] = added;
    ++added.output;
  }
}

Edge Tracer::edge(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const std::uint64_t id = TensorData::of(tensor).id;
  if (const auto found = edges_.find(id); found != edges_.end()) return found->second;
  if (is_symbol(tensor)) {
    captured_.push_back(tensor);
    const Edge standing_in = edge(argument(type_of(tensor)));
    return edges_[id] = standing_in;
  }
  // Each run must make its own object, as it may change it.
  if (is_object(tensor)) throw NeedsValues{};
  return edges_[id] = graph_.add({.op = &kConstant, .attrs = tensor, .types = {type_of(tensor)}, .origin = origin});
}

bool Tracer::has_type(const Tensor& tensor) const {
  if (!is_symbol(tensor)) return true;
  const auto found = edges_.find(TensorData::of(tensor).id);
  return found == edges_.end() || graph_.type(found->second).has_value();
}

Graph Tracer::finish(const Tensors& results) {
  for (const Tensor& result : results) graph_.results.push_back(edge(result));
  return std::move(graph_);
}

}  // namespace fragflow
