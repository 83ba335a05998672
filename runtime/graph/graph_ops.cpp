#include "runtime/graph/graph_ops.h"

#include <algorithm>

#include "runtime/backend/storage.h"
#include "runtime/core/expect.h"

namespace fragflow {

Tensor RunContext::initial(const Variable& variable) const {
  return snapshot && snapshot->contains(id_of(variable)) ? snapshot->at(id_of(variable)) : variable.value();
}

Tensor& RunContext::latest(const Variable& variable) {
  const auto found = std::ranges::find(updates, variable, &Update::variable);
  return found != updates.end() ? found->value : updates.emplace_back(Update{variable, initial(variable)}).value;
}

void RunContext::commit() const {
  for (const Update& update : updates) update.variable.assign(update.value);
}

Node composite_node(Composite composite, Edges inputs, int outputs, std::shared_ptr<const Origin> origin) {
  return {.op = &kComposite,
          .attrs = std::make_shared<const Composite>(std::move(composite)),
          .inputs = std::move(inputs),
          .types = std::vector<std::optional<TensorType>>(outputs),
          .origin = std::move(origin)};
}

std::vector<Variable> variables_read(const Graph& graph) {
  std::vector<Variable> variables;
  for_each_node(graph, [&](const Node& node) {
    if (node.is(kWeight)) variables.push_back(node.attrs_as<Variable>());
  });
  return variables;
}

Tensor make_object(std::any contents, const Tensor& sibling) {
  return TensorData::make({.engine = TensorData::of(sibling).engine,
                           .place = TensorData::Place::object,
                           .attachment = std::move(contents)});
}

bool is_object(const Tensor& value) {
  return value.defined() && TensorData::of(value).place == TensorData::Place::object;
}

std::any* object_contents(const Tensor& value) {
  return is_object(value) ? &TensorData::of(value).attachment : nullptr;
}

bool is_sole_owner(const Tensor& value) { return TensorData::owners(value) == 1; }

bool is_true(const Tensor& condition) {
  expect_dtype("the condition", condition, kReal);
  return condition.rank() == 0 ? host_values(condition).at(0) != 0 : condition.elements() > 0;
}

}  // namespace fragflow
