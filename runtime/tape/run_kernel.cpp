#include <algorithm>

#include "base/scoped_value.h"
#include "runtime/backend/dispatch.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/expect.h"
#include "runtime/tape/tape.h"

namespace fragflow {
namespace {

void check_kernel_inputs(const Engine& engine, const KernelConfig& kernel, const Tensors& inputs) {
  const bool has_list = !kernel.inputs.empty() && InputName{kernel.inputs.back()}.is_list;
  if (inputs.size() + (has_list ? 1 : 0) < kernel.inputs.size() ||
      (!has_list && inputs.size() > kernel.inputs.size())) {
    throw invalid_argument("there are {} inputs, expected {}", inputs.size(), kernel.inputs.size());
  }
  bool is_first = true;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const InputName input{kernel.inputs[std::min(i, kernel.inputs.size() - 1)]};
    if (!inputs[i].defined()) {
      if (input.is_optional) continue;
      throw invalid_argument("{} is missing, expected a tensor", input.name);
    }
    if (TensorData::of(inputs[i]).engine.get() != &engine) {
      throw invalid_argument("{} belongs to another backend, expected all tensors on one", input.name);
    }
    if (std::exchange(is_first, false)) expect_dtype(input.name, inputs[i], kernel.dtypes);
  }
}

Tensors call_and_record(const Backend& backend, const KernelConfig& kernel, const GradConfig* gradient,
                        const Tensors& inputs, const std::any& attrs) {
  Engine& engine = Engine::of(backend);
  if (kernel.composite || engine.tapes.empty()) return kernel.run.call(backend, inputs, attrs);
  Tensors outputs;
  {
    const ScopedValue unrecorded{engine.tapes, {}};
    outputs = kernel.run.call(backend, inputs, attrs);
  }
  // A kernel may hand back an input, which the tape must tell from the output.
  for (Tensor& output : outputs) output = view_as(output, output.shape());
  for (Tape* tape : engine.tapes) tape->record(kernel, gradient, inputs, attrs, outputs);
  return outputs;
}

}  // namespace

Tensors run_kernel(const Backend& backend, const KernelConfig& kernel, const GradConfig* gradient,
                   const Tensors& inputs, const std::any& attrs) {
  const Backend::Scope scope{backend};
  Engine& engine = Engine::of(backend);
  const ScopedValue depth{engine.kernel_depth, engine.kernel_depth + 1};
  try {
    check_kernel_inputs(engine, kernel, inputs);
    Tensors outputs = call_and_record(backend, kernel, gradient, inputs, attrs);
    if (engine.kernel_depth == 1) {
      for (const Tensor& output : outputs) check_shape("the output", output.shape());
      if (engine.options.find_nan) find_new_nan(inputs, outputs);
    }
    return outputs;
  } catch (const Error& error) {
    // Only the kernel that the user called is named.
    if (engine.kernel_depth > 1) throw;
    throw within(kernel.name, error);
  }
}

Tensors run_kernel(const Backend& backend, const KernelConfig& kernel, const Tensors& inputs, const std::any& attrs) {
  return run_kernel(backend, kernel, builtin_registry().gradient(kernel.name), inputs, attrs);
}

Tensor run_kernel(const Backend& backend, std::string_view name, const std::any& attrs) {
  return run_kernel(backend, builtin_registry().kernel(name), {}, attrs)[0];
}

Tensors run_kernel_outputs(std::string_view name, const Tensors& inputs, const std::any& attrs) {
  const auto first = std::find_if(inputs.begin(), inputs.end(), [](const Tensor& input) { return input.defined(); });
  if (first == inputs.end()) throw invalid_argument("{}: there is no input, expected a tensor", name);
  return run_kernel(first->backend(), builtin_registry().kernel(name), inputs, attrs);
}

Tensor run_kernel(std::string_view name, const Tensors& inputs, const std::any& attrs) {
  return run_kernel_outputs(name, inputs, attrs)[0];
}

}  // namespace fragflow
