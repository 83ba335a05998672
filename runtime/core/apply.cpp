#include "runtime/core/apply.h"

#include <algorithm>

#include "base/scoped_value.h"
#include "runtime/backend/dispatch.h"
#include "runtime/backend/draw.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

/// Also finds the call's backend, if it has none yet.
void check_op_inputs(OpCall& call) {
  const OpDef& op = call.op;
  const Tensors& inputs = call.inputs;
  const bool has_list = !op.inputs.empty() && InputName{op.inputs.back()}.is_list;
  if (inputs.size() + (has_list ? 1 : 0) < op.inputs.size() || (!has_list && inputs.size() > op.inputs.size())) {
    throw invalid_argument("there are {} inputs, expected {}", inputs.size(), op.inputs.size());
  }
  bool is_first = true;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const InputName input{op.inputs[std::min(i, op.inputs.size() - 1)]};
    if (!inputs[i].defined()) {
      if (input.is_optional) continue;
      throw invalid_argument("{} is missing, expected a tensor", input.name);
    }
    const TensorData& data = TensorData::of(inputs[i]);
    if (data.place == TensorData::Place::object) {
      throw invalid_argument("{} is a tensor list, expected a tensor", input.name);
    }
    if (data.engine && !call.backend) call.backend = data.engine->backend();
    if (data.engine && data.engine.get() != &Engine::of(*call.backend)) {
      throw invalid_argument("{} belongs to another backend, expected all tensors on one", input.name);
    }
    if (std::exchange(is_first, false)) expect_dtype(input.name, inputs[i], op.dtypes);
  }
  if (is_first && has_list) {
    const InputName list{op.inputs.back()};
    if (!list.is_optional || !call.backend) throw invalid_argument("{} is empty, expected a tensor", list.name);
  }
}

bool is_shape_arithmetic(const OpCall& call) {
  const auto is_small = [](const TensorType& type) {
    return is_known(type.shape) && type.shape.elements() <= kMaxHostElements;
  };
  const auto fits = [](const Tensor& input) {
    return !input.defined() || (is_small_host_value(input) && !is_watched(input));
  };
  return call.op.on_host.call != nullptr && std::ranges::all_of(call.inputs, fits) &&
         std::ranges::all_of(call.results, is_small);
}

Tensors trace_call(const OpCall& call) {
  Tensors outputs;
  for (const TensorType& type : call.results) outputs.push_back(make_symbol(type, call.backend));
  tracing().recorder->record(call, outputs);
  return outputs;
}

/// If the driver refuses one of the kernel's shaders, it runs again with smaller ones.
Tensors run_kernel(Engine& engine, const OpCall& call) {
  try {
    return call.op.run.call(call);
  } catch (const ShaderRefused&) {
    const std::optional<Tuning> smaller = smaller_tuning(engine.tuning);
    if (!smaller) {
      engine.programs.forget_refusals();
      throw;
    }
    const ScopedValue for_this_op{engine.tuning, *smaller};
    return run_kernel(engine, call);
  }
}

Tensors run_call(const OpCall& call) {
  Engine& engine = Engine::of(*call.backend);
  // A view of a host tensor would be uploaded again at each call. A scalar may go in as a uniform.
  for (const Tensor& input : call.inputs) {
    if (is_on_host(input) && input.rank() > 0) TensorData::of(input).stored();
  }
  Tensors outputs;
  {
    const ScopedValue unrecorded{engine.tapes, {}};
    outputs = run_kernel(engine, call);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const TensorType& type = call.results.at(i);
    if (outputs[i].shape() != type.shape || (outputs[i].dtype() != type.dtype && call.epilogue == nullptr)) {
      throw device_error("the kernel gave {}{}, expected {}{}", outputs[i].dtype(), outputs[i].shape(), type.dtype,
                         type.shape);
    }
    // A kernel may hand back an input, which a tape must tell from the output.
    if (engine.tapes.empty()) continue;
    TensorData alias = TensorData::of(outputs[i]);
    alias.id = 0;
    outputs[i] = TensorData::make(std::move(alias));
  }
  return outputs;
}

Tensors infer_and_run(OpCall& call) {
  RunningOp& running = running_op();
  const bool is_composite = call.op.is_composite();
  if (!is_composite) {
    call.results = call.op.infer(call);
    running.width = result_width(call.op.width, call.inputs);
    for (TensorType& type : call.results) {
      if (running.depth == 1) expect_lengths("the output", type.shape);
      running.width = type.width = std::max(type.width, running.width);
    }
    if (is_shape_arithmetic(call)) {
      if (Tensors outputs = call.op.on_host.call(call); !outputs.empty()) return outputs;
    }
  } else if (call.op.width == WidthRule::widens) {
    running.width = std::max(running.width, Width::full);
  }
  const bool is_traced = tracing().recorder != nullptr;
  if (!is_traced && !call.backend) throw NeedsValues{};
  std::optional<Backend::Scope> scope;
  if (call.backend) scope.emplace(*call.backend);
  const Tensors outputs = is_composite ? call.op.run.call(call) : is_traced ? trace_call(call) : run_call(call);
  if (!call.backend) return outputs;
  const Engine& engine = Engine::of(*call.backend);
  if (!is_composite) {
    for (Recorder* tape : engine.tapes) tape->record(call, outputs);
  }
  if (engine.options.find_nan && running.depth == 1 && !is_traced) find_new_nan(call.inputs, outputs);
  return outputs;
}

}  // namespace

Tensors apply_call(OpCall call, Width at_least) {
  const RunningOp outer = running_op();
  const ScopedValue inner{running_op(), {outer.depth + 1, std::max(outer.width, at_least)}};
  try {
    check_op_inputs(call);
    return infer_and_run(call);
  } catch (const Error& error) {
    // Only the op that the user called is named.
    if (outer.depth > 0) throw;
    throw within(call.op.name, error);
  }
}

Tensors apply_all(const OpDef& op, const Tensors& inputs, const std::any& attrs) {
  return apply_call({op, inputs, attrs});
}

Tensor apply_op(const OpDef& op, const Tensors& inputs, const std::any& attrs) {
  return std::move(apply_call({op, inputs, attrs})[0]);
}

Tensor apply_op(const Backend& backend, const OpDef& op, const std::any& attrs, Width at_least) {
  return std::move(apply_call({op, {}, attrs, backend}, at_least)[0]);
}

TensorTypes same_as_input(const OpCall& call) { return {{call.inputs[0].dtype(), call.inputs[0].shape()}}; }

}  // namespace fragflow
