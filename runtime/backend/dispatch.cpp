#include "runtime/backend/dispatch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/errors.h"
#include "programs/repack.h"
#include "runtime/backend/draw.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

/// Kernels index complex tensors and partial results with an axis more than a tensor may have.
constexpr int kMaxViewRank = 16;

constexpr std::array<std::string_view, Formula::kMaxOperands> kOperandSamplers{
    "ff_0", "ff_1", "ff_2", "ff_3", "ff_4", "ff_5", "ff_6", "ff_7", "ff_8", "ff_9", "ff_10", "ff_11"};

void check_view(const ProgramSpec& spec, std::string_view name, const Shape& view) {
  if (view.rank() > kMaxViewRank || std::any_of(view.begin(), view.end(), [](int length) { return length < 0; })) {
    throw invalid_argument("{}: {} has shape {}, expected up to {} lengths of 0 or more", spec.name, name, view,
                           kMaxViewRank);
  }
  if (view.elements() > kMaxElements) {
    throw resource_exhausted("{}: {} has shape {}, past the limit of {} elements", spec.name, name, view, kMaxElements);
  }
}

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
  if (spec.unrolled < 1) throw invalid_argument("{}: unrolled is {}, expected 1 or more", spec.name, spec.unrolled);
  if (spec.output.dtype == DType::complex64)
    throw invalid_argument("{}: the output is complex64, expected a real dtype", spec.name);
  if (spec.iterations < 0)
    throw invalid_argument("{}: iterations is {}, expected 0 or more", spec.name, spec.iterations);
  if (const std::int64_t budget = block == 0 ? kLoopBudget / 4 : kLoopBudget; spec.iterations > budget) {
    throw resource_exhausted("{} declares {} iterations, past the limit of {}", spec.name, spec.iterations, budget);
  }
  check_view(spec, "the output", spec.output.shape);
}

bool is_tiny(const ProgramSpec& spec, std::size_t outputs, const Tuning& tuning) {
  // Storing to an image takes as long as this many fetches.
  constexpr std::int64_t kStoreWork = 8;
  const Shape shape = with_rank(spec.output.shape, 1);
  const std::int64_t texels = shape.elements() / std::max(shape[-1], 1) * texels_for(shape[-1]);
  const std::int64_t work = (spec.iterations + 1) * spec.unrolled * (spec.output.block == 0 ? 4 : 1);
  return texels * (work + kStoreWork * static_cast<std::int64_t>(outputs)) < tuning.tiny_work;
}

/// An application's program stays plain GLSL ES 3.00, unless it or the options ask for the compute stage.
glsl::Dialect dialect_for(const Engine& engine, const ProgramSpec& spec, std::size_t outputs) {
  const gl::Capabilities& capabilities = engine.context.capabilities();
  const Tuning& tuning = engine.tuning;
  const bool is_users = &spec == engine.programs.users_program;
  const Stage stage = engine.options.stage != Stage::automatic ? engine.options.stage
                      : spec.stage != Stage::automatic         ? spec.stage
                      : is_users                               ? Stage::fragment
                      : is_tiny(spec, outputs, tuning)         ? Stage::compute
                                                               : tuning.light.stage;
  const bool computes = stage == Stage::compute && std::cmp_less_equal(outputs, capabilities.compute_images);
  const glsl::Dialect dialect{.desktop = capabilities.is_desktop,
                              .computes = computes,
                              .fetch = tuning.fetch,
                              .checked = engine.options.checked,
                              .relays_uniforms = tuning.relays_uniforms,
                              .images = computes ? capabilities.compute_images : capabilities.fragment_images};
  return is_users && !computes ? dialect.without_images() : dialect;
}

glsl::Layout output_layout(const glsl::Plan& plan) {
  const Shape& shape = plan.spec.output.shape;
  if (plan.spec.output.block == 0 || shape.rank() == 0) return plain_layout(shape);
  const auto rows = static_cast<int>(shape.elements() / shape[-1]);
  return {rows, shape[-1], plan.planes(), plan.in_runs() && shape[-2] != rows ? shape[-2] : 0};
}

std::shared_ptr<Storage> repacked(const Tensor& tensor, const glsl::Layout& layout, gl::Format format) {
  const TensorData& data = TensorData::of(tensor);
  const RepackProgram repack{data.storage->placement().layout, layout, data.dtype};
  const ProgramSpec& spec = repack.spec();
  return TensorData::of(dispatch(*data.engine, spec, {tensor}, nullptr, spec.output.shape, format)[0]).storage;
}

/// Finds how a shader reads `tensor`, and adds its storage to `sources`.
glsl::Sampler bind(Engine& engine, const ProgramSpec& spec, const Tensor& tensor, glsl::Sampler sampler,
                   Storages& sources, Access access = Access::as_output) {
  TensorData& data = TensorData::of(tensor);
  data.stored();
  if (data.engine.get() != &engine)
    throw invalid_argument("{}: {} belongs to another backend", spec.name, sampler.name);
  if (data.dtype == DType::complex64)
    throw invalid_argument("{}: {} is complex64, expected a real dtype", spec.name, sampler.name);
  check_view(spec, sampler.name, sampler.view);
  if (sampler.view.elements() != tensor.elements()) {
    throw invalid_argument("{}: {} has shape {}, expected as many elements as {}", spec.name, sampler.name, data.shape,
                           sampler.view);
  }
  if (data.storage == nullptr) {
    // Every coordinate is out of range, but the shader still needs a texture.
    sources.push_back(std::make_shared<Storage>(engine, glsl::Layout{}, format_for(engine, data.dtype, data.width)));
    sampler.placement = sources.back()->placement();
    return sampler;
  }
  std::shared_ptr<Storage> storage = data.storage;
  const int row_length = sampler.by_texel ? sampler.view[-1] : storage->placement().layout.row_length;
  const std::optional<glsl::Layout> layout = storage->placement().layout.with_row_length(row_length);
  const bool wants_fours = engine.tuning.fours && sampler.by_texel && sampler.view.rank() > 1 &&
                           (access == Access::fours || access == Access::tiles);
  const bool wants_tiles = wants_fours && access == Access::tiles;
  if (!layout || (wants_tiles && !layout->keeps_fours(sampler.view[-2]))) {
    const int rows = span_of(sampler.view, 0, sampler.view.rank() - 1);
    storage = repacked(tensor, wants_tiles ? glsl::tiled_layout(sampler.view) : glsl::Layout{rows, row_length},
                       storage->format());
    // The copy replaces the original, so a weight is repacked once.
    if (engine.rehearsal == nullptr) data.storage = storage;
  }
  sources.push_back(storage);
  sampler.placement = storage->placement();
  sampler.placement.layout = *sampler.placement.layout.with_row_length(row_length);
  sampler.in_fours = wants_fours && sampler.placement.layout.keeps_fours(sampler.view[-2]);
  return sampler;
}

/// How an operand of shape `own` follows the rows of `shape`, which has the same rank.
void match_rows(glsl::Operand& operand, const Shape& own, const Shape& shape) {
  const int rows = operand.sampler.view[0];
  if (rows == 1 || rows == span_of(shape, 0, shape.rank() - 1)) {
    operand.rows = rows == 1 ? glsl::Operand::Rows::one : glsl::Operand::Rows::same;
    return;
  }
  operand.rows = glsl::Operand::Rows::broadcast;
  operand.row_steps.resize(shape.rank() - 1);
  for (int axis = shape.rank() - 2, step = 1; axis >= 0; step *= own[axis--]) {
    operand.row_steps[axis] = own[axis] == 1 ? 0 : step;
  }
}

glsl::Epilogue plan_epilogue(Engine& engine, const glsl::Plan& plan, const EpilogueCall& call, Storages& sources) {
  const Formula& formula = call.formula;
  const Shape shape = with_rank(call.shape, 1);
  glsl::Epilogue epilogue{.code = formula.code, .uniforms = formula.uniforms, .first_result = call.first_result};
  for (const auto& [name, dtype] : formula.results) epilogue.results.push_back({name, dtype != DType::float32});
  // A small product does not repay a further shader.
  const bool reads_in_place =
      engine.tuning.fours && plan.block() > 1 &&
      (plan.inputs.empty() || plan.outputs[0].layout.positions() >= engine.tuning.busy_fragments);
  epilogue.operands.reserve(formula.operands.size());
  for (std::size_t i = 0; i < formula.operands.size(); ++i) {
    const Shape own = with_rank(call.operand_shapes[i], shape.rank());
    const auto& [name, tensor, row] = formula.operands[i];
    const int rows = row ? tensor.shape()[0] : span_of(own, 0, own.rank() - 1);
    glsl::Sampler sampler{kOperandSamplers[i], {rows, own[-1]}, own[-1] != 1};
    glsl::Operand& operand = epilogue.operands.emplace_back(glsl::Operand{
        name, bind(engine, plan.spec, tensor, std::move(sampler), sources), glsl::Operand::Rows::one, row.value_or(0)});
    if (row) continue;
    match_rows(operand, own, shape);
    // A batch of one keeps the shader of larger batches.
    if (call.operand_shapes[i].rank() > 1 && own == shape) operand.rows = glsl::Operand::Rows::same;
    if (reads_in_place && operand.rows == glsl::Operand::Rows::same && own == shape && operand.sampler.by_texel &&
        operand.sampler.placement.layout.matches(plan.outputs[0].layout)) {
      operand.rows = glsl::Operand::Rows::placed;
    }
    if (!operand.row_steps.empty()) epilogue.row_shape.assign(shape.begin(), shape.end() - 1);
  }
  return epilogue;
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
  glsl::Plan plan{spec, dialect_for(engine, spec, count)};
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
    plan.inputs.push_back(bind(engine, spec, inputs[i], std::move(sampler), sources, input.access));
  }
  glsl::Epilogue planned_epilogue;
  if (epilogue != nullptr) plan.epilogue = &(planned_epilogue = plan_epilogue(engine, plan, *epilogue, sources));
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
  glsl::Plan plan{.spec = spec,
                  .dialect = dialect_for(engine, spec, 1).without_images(),
                  .inputs = {bind(engine, spec, input, {spec.inputs[0].name, *spec.inputs[0].view, true}, sources)}};
  plan.outputs = {{output_layout(plan)}};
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
