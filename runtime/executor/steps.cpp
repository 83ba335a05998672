#include "runtime/executor/steps.h"

#include "runtime/backend/rehearsal.h"
#include "runtime/core/apply.h"

namespace fragflow {

Step make_step(const Node& node, const Backend& backend) {
  const Engine& engine = Engine::of(backend);
  if (node.is(kArgument)) return {};
  if (node.is(kConstant)) return [&node](const Tensors&, RunContext&) { return Tensors{node.attrs_as<Tensor>()}; };
  if (node.is(kWeight)) {
    return [&node](const Tensors&, RunContext& context) { return Tensors{context.initial(node.attrs_as<Variable>())}; };
  }
  if (node.is(kComposite))
    return [&node, &engine](Tensors inputs, RunContext&) {
      if (engine.rehearsal != nullptr) throw RehearsalOver{};
      return composite_of(node).function(std::move(inputs));
    };
  if (node.is(kEffect)) {
    return [&node](const Tensors& inputs, RunContext& context) {
      node.attrs_as<Effect>()({inputs.begin() + 1, inputs.end()}, context);
      return Tensors{inputs[0]};
    };
  }
  if (node.is(kCallback)) {
    return [&node, &engine, backend](const Tensors& inputs, RunContext& context) {
      if (engine.rehearsal == nullptr) return context.callback(inputs);
      Tensors stand_ins;
      for (const std::optional<TensorType>& type : node.types) stand_ins.push_back(backend.zeros(type->shape));
      return stand_ins;
    };
  }
  const Width width = !node.types.empty() && node.types[0] ? node.types[0]->width : Width::half;
  return [&node, backend, width](const Tensors& inputs, RunContext&) {
    return apply_call({*node.op, inputs, node.attrs, backend}, width);
  };
}

}  // namespace fragflow
