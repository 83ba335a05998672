#include <algorithm>

#include "base/scoped_value.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/tape/user_ops.h"

namespace fragflow {
namespace {

Tensor run_users_program(const Backend& backend, const GPGPUProgram& program, const Tensors& inputs) {
  const ScopedValue own{Engine::of(backend).programs.users_program, &program.spec()};
  return run(backend, program, inputs);
}

/// A length that was free while it was traced is that of the same axis of the first input.
TensorType user_program_type(const Tensors& inputs, const SharedProgram& program) {
  const ProgramSpec& spec = program->spec();
  Shape shape = spec.output.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kUnknownLength && !inputs.empty() && axis < inputs[0].rank())
      shape[axis] = inputs[0].shape()[axis];
  }
  return {spec.output.dtype, shape, spec.output.full_precision ? Width::full : Width::half};
}

Tensor user_program_kernel(const Backend& backend, const Tensors& inputs, const TensorType& type,
                           const SharedProgram& program) {
  ProgramSpec spec = program->spec();
  spec.output.shape = type.shape;
  for (std::size_t i = 0; i < std::min(inputs.size(), spec.inputs.size()); ++i) {
    std::optional<Shape>& view = spec.inputs[i].view;
    if (view && !is_known(*view)) view = resolve_shape("the view of " + spec.inputs[i].name, *view, inputs[i].shape());
  }
  return run_users_program(backend, GPGPUProgram{std::move(spec)}, inputs);
}

Tensor user_program_gradient(const Backprop& /*unused*/) {
  throw unimplemented("a program has no gradient outside custom_gradient");
}

}  // namespace

constexpr OpDef kUserProgram{.name = "GPGPUProgram",
                             .inputs = {"inputs?..."},
                             .dtypes = kReal,
                             .infer = infer<user_program_type>,
                             .run = kernel<user_program_kernel>,
                             .gradients = {{"inputs", {}, user_program_gradient}},
                             .width = WidthRule::narrows};

Tensor Backend::run(const GPGPUProgram& program, const Tensors& inputs) const {
  const Scope scope{*this};
  if (tracing().recorder != nullptr) {
    const std::any attrs = std::make_shared<const GPGPUProgram>(program);
    return apply_call({kUserProgram, inputs, attrs, *this})[0];
  }
  check_shape(program.spec().name + ": the output", program.spec().output.shape);
  Tensor output = run_users_program(*this, program, inputs);
  for (Recorder* tape : engine_->tapes) tape->record({kUserProgram, inputs, {}}, {output});
  return output;
}

}  // namespace fragflow
