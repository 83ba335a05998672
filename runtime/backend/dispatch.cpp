#include "runtime/backend/dispatch.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/errors.h"
#include "runtime/backend/binding.h"
#include "runtime/backend/draw.h"
#include "runtime/backend/shader_choice.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

/// Keeps the work of a draw within 64 bits.
constexpr int kMaxUnrolled = 4096;

void check_program(const DeviceInfo& device, const ProgramSpec& spec, std::size_t inputs, std::size_t operands) {
  const int block = spec.output.block;
  if (inputs != spec.inputs.size()) {
    throw invalid_argument("{} is run on {} inputs, expected {}", spec.name, inputs, spec.inputs.size());
  }
  if (std::cmp_greater(inputs + operands, device.max_samplers) || operands > Formula::kMaxOperands) {
    throw resource_exhausted("{} reads {} tensors, past the limit of {}", spec.name, inputs + operands,
                             device.max_samplers);
  }
  const Shape& shape = spec.output.shape;
  const bool is_whole_axis = shape.rank() > 1 && block == shape[-2] && !spec.output.block_wraps;
  if (block < 0 || block > device.max_draw_buffers ||
      (std::popcount(static_cast<unsigned>(block)) > 1 && !is_whole_axis)) {
    throw invalid_argument(
        "{}: block is {}, expected 0, or a power of two or its whole axis, up to the device's {} draw buffers",
        spec.name, block, device.max_draw_buffers);
  }
  if (const int span = spec.output.span; span != 1) {
    const int texels = block == 0 ? 1 : texels_for(with_rank(shape, 1)[-1]);
    if ((span != 2 && span != 4) || texels % span != 0) {
      throw invalid_argument("{}: span is {}, expected 1, or 2 or 4 in a block, dividing the {} texels of a row",
                             spec.name, span, texels);
    }
  }
  if (spec.unrolled < 1 || spec.unrolled > kMaxUnrolled) {
    throw invalid_argument("{}: unrolled is {}, expected 1 to {}", spec.name, spec.unrolled, kMaxUnrolled);
  }
  if (spec.output.dtype == DType::complex64)
    throw invalid_argument("{}: the output is complex64, expected a real dtype", spec.name);
  if (spec.iterations < 0)
    throw invalid_argument("{}: iterations is {}, expected 0 or more", spec.name, spec.iterations);
  if (const int budget = glsl::loop_budget(spec.output); spec.iterations > budget) {
    throw resource_exhausted("{} declares {} iterations, past the limit of {}", spec.name, spec.iterations, budget);
  }
  check_view(spec, "the output", spec.output.shape);
}

glsl::Layout output_layout(const glsl::Plan& plan) {
  const Shape& shape = plan.spec.output.shape;
  if (plan.spec.output.block == 0 || shape.rank() == 0) return plain_layout(shape);
  const auto rows = static_cast<int>(shape.elements() / shape[-1]);
  return {rows, shape[-1], plan.planes(), plan.in_runs() && shape[-2] != rows ? shape[-2] : 0};
}

/// A program narrows, unless it or the op that runs it says otherwise. A formula that runs alone has a rule of its own.
Width output_width(const ProgramSpec& spec, const Tensors& inputs, const EpilogueCall* epilogue) {
  if (!inputs.empty() || epilogue == nullptr) {
    return result_width(spec.output.full_precision ? WidthRule::widens : WidthRule::narrows, inputs);
  }
  Tensors operands;
  for (const Formula::Operand& operand : epilogue->formula.operands) operands.push_back(operand.tensor);
  return result_width(epilogue->formula.width, operands);
}

bool holds_nan(const Tensor& tensor) {
  if (is_on_host(tensor)) return std::ranges::any_of(host_values(tensor).floats, [](float x) { return std::isnan(x); });
  if (!tensor.defined() || tensor.dtype() == DType::int32 || tensor.dtype() == DType::boolean) return false;
  const std::vector<float> values = reinterpret(tensor, DType::float32).to_vector();
  return std::any_of(values.begin(), values.end(), [](float value) { return std::isnan(value); });
}

}  // namespace

Tensors dispatch(Engine& engine, const ProgramSpec& spec, const Tensors& inputs, const EpilogueCall* epilogue,
                 const Shape& shape, std::optional<gl::Format> format) {
  const Backend::Scope scope{engine.backend()};
  const gl::Capabilities& capabilities = engine.context.capabilities();
  check_program(capabilities.device, spec, inputs.size(), epilogue != nullptr ? epilogue->formula.operands.size() : 0);

  const Width width = output_width(spec, inputs, epilogue);
  Tensors results;
  Storages outputs;
  const std::size_t count = epilogue != nullptr ? epilogue->results : 1;
  glsl::Plan plan{spec, {}};
  for (std::size_t i = 0; i < count; ++i) {
    const DType dtype =
        epilogue != nullptr ? epilogue->formula.results[epilogue->first_result + i].dtype : spec.output.dtype;
    if (shape.elements() != 0) {
      const gl::Format own = format.value_or(format_for(engine, dtype, width));
      outputs.push_back(std::make_shared<Storage>(engine, output_layout(plan), own,
                                                  format ? Storage::Filling::repack : Storage::Filling::draw));
      plan.outputs.push_back(outputs.back()->placement());
    }
    results.push_back(TensorData::make({engine.shared_from_this(), shape, dtype, width, TensorData::Place::device,
                                        outputs.empty() ? nullptr : outputs.back()}));
  }
  if (outputs.empty()) return results;

  Storages sources;
  plan.inputs.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ProgramInput& input = spec.inputs[i];
    const bool by_texel = spec.output.block != 0 && input.access != Access::element;
    glsl::Sampler sampler{input.name, with_rank(input.view ? *input.view : inputs[i].shape(), 1), by_texel};
    plan.inputs.push_back(bind_input(engine, spec, inputs[i], std::move(sampler), sources, input.access));
  }
  glsl::Epilogue planned_epilogue;
  if (epilogue != nullptr) plan.epilogue = &(planned_epilogue = plan_epilogue(engine, plan, *epilogue, sources));
  choose_shader(engine, plan, epilogue != nullptr ? &planned_epilogue : nullptr);
  draw(engine, plan, sources, outputs);

  // Inside a kernel, it is the kernel's outputs that count.
  if (engine.options.find_nan && running_op().depth == 0) {
    Tensors read = inputs;
    if (epilogue != nullptr) {
      for (const Formula::Operand& operand : epilogue->formula.operands) read.push_back(operand.tensor);
    }
    try {
      find_new_nan(read, results);
    } catch (const Error& error) {
      throw within(spec.name, error);
    }
  }
  return results;
}

void dispatch_to_host(Engine& engine, const ProgramSpec& spec, const Tensor& input, unsigned texture,
                      const gl::Area& area) {
  Storages sources;
  glsl::Plan plan{
      .spec = spec,
      .dialect = {},
      .inputs = {bind_input(engine, spec, input, {spec.inputs[0].name, *spec.inputs[0].view, true}, sources)}};
  plan.outputs = {{output_layout(plan)}};
  plan.dialect = dialect_for(engine, plan).without_images();
  draw_to_host(engine, plan, *sources[0], texture, area);
}

Tensor run(const Backend& backend, const GPGPUProgram& program, const Tensors& inputs) {
  return dispatch(Engine::of(backend), program.spec(), inputs, nullptr, program.spec().output.shape)[0];
}

Tensor run(const GPGPUProgram& program, const Tensors& inputs) { return run(inputs.at(0).backend(), program, inputs); }

Tensor run(const GPGPUProgram& program, const Tensors& inputs, const Formula* epilogue, const Shape& shape) {
  const ProgramSpec& spec = program.spec();
  Engine& engine = Engine::of(inputs.at(0).backend());
  if (shape.elements() != spec.output.shape.elements()) {
    throw invalid_argument("{}: the result has shape {}, expected as many elements as {}", spec.name, shape,
                           spec.output.shape);
  }
  if (epilogue == nullptr) return dispatch(engine, spec, inputs, nullptr, shape)[0];

  EpilogueCall call{*epilogue, shape};
  for (const Formula::Operand& operand : epilogue->operands) {
    expect_broadcast(operand.name, operand.shape(), shape);
    call.operand_shapes.push_back(operand.shape());
  }
  if (spec.output.block != 0 && with_rank(shape, 1)[-1] == with_rank(spec.output.shape, 1)[-1]) {
    return dispatch(engine, spec, inputs, &call, shape)[0];
  }
  // The program's texels are not those of the result, so the epilogue takes a draw of its own.
  return evaluate_after(run(program, inputs, nullptr, shape), *epilogue);
}

Tensor stored_as(const Tensor& tensor, gl::Format format) {
  const std::lock_guard lock{TensorData::of(tensor).engine->mutex};
  Tensor copy = reinterpret(tensor, DType::float32);
  const glsl::Layout& layout = TensorData::of(copy).stored()->placement().layout;
  TensorData::of(copy).storage = repacked(copy, {layout.rows, layout.row_length}, format);
  return copy;
}

Tensor with_full_precision(const Tensor& tensor) {
  Engine& engine = *TensorData::of(tensor).engine;
  const std::lock_guard lock{engine.mutex};
  Tensor words = reinterpret(tensor, tensor.dtype() == DType::complex64 ? DType::float32 : tensor.dtype());
  const std::shared_ptr<Storage> storage = TensorData::of(words).stored();
  if (storage != nullptr && storage->format() == gl::Format::float16 && width_of(words) == Width::half) {
    words = stored_as(words, format_for(engine, DType::float32, Width::full));
  }
  TensorData::of(words).width = Width::full;
  TensorData::of(words).place = TensorData::Place::device;
  return tensor.dtype() == DType::complex64 ? reinterpret(words, DType::complex64) : words;
}

void find_new_nan(const Tensors& inputs, const Tensors& outputs) {
  const auto made = std::find_if(outputs.begin(), outputs.end(), holds_nan);
  if (made != outputs.end() && std::none_of(inputs.begin(), inputs.end(), holds_nan)) {
    throw invalid_argument("its output of shape {} holds a NaN, and none of its inputs does", made->shape());
  }
}

}  // namespace fragflow
