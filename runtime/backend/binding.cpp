#include "runtime/backend/binding.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "programs/repack.h"

namespace fragflow {
namespace {

/// Kernels index complex tensors and partial results with an axis more than a tensor may have.
constexpr int kMaxViewRank = 16;

constexpr std::array<std::string_view, Formula::kMaxOperands> kOperandSamplers{
    "ff_0", "ff_1", "ff_2", "ff_3", "ff_4", "ff_5", "ff_6", "ff_7", "ff_8", "ff_9", "ff_10", "ff_11"};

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

}  // namespace

void check_view(const ProgramSpec& spec, std::string_view name, const Shape& view) {
  if (view.rank() > kMaxViewRank || std::any_of(view.begin(), view.end(), [](int length) { return length < 0; })) {
    throw invalid_argument("{}: {} has shape {}, expected up to {} lengths of 0 or more", spec.name, name, view,
                           kMaxViewRank);
  }
  if (view.elements() > kMaxElements) {
    throw resource_exhausted("{}: {} has shape {}, past the limit of {} elements", spec.name, name, view, kMaxElements);
  }
}

std::shared_ptr<Storage> repacked(const Tensor& tensor, const glsl::Layout& layout, gl::Format format) {
  const TensorData& data = TensorData::of(tensor);
  const RepackProgram repack{data.storage->placement().layout, layout, data.dtype};
  const ProgramSpec& spec = repack.spec();
  return TensorData::of(dispatch(*data.engine, spec, {tensor}, nullptr, spec.output.shape, format)[0]).storage;
}

glsl::Sampler bind_input(Engine& engine, const ProgramSpec& spec, const Tensor& tensor, glsl::Sampler sampler,
                         Storages& sources, Access access) {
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
  // With fewer rows, tiles would be mostly padding.
  const bool wants_tiles = wants_fours && access == Access::tiles && sampler.view[-2] > 2;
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

glsl::Epilogue plan_epilogue(Engine& engine, const glsl::Plan& plan, const EpilogueCall& call, Storages& sources) {
  const Formula& formula = call.formula;
  const Shape shape = with_rank(call.shape, 1);
  glsl::Epilogue epilogue{.code = formula.code, .uniforms = formula.uniforms, .first_result = call.first_result};
  for (const auto& [name, dtype] : formula.results) epilogue.results.push_back({name, dtype != DType::float32});
  const bool reads_in_place = engine.tuning.fours && plan.block() > 1;
  epilogue.operands.reserve(formula.operands.size());
  for (std::size_t i = 0; i < formula.operands.size(); ++i) {
    const Shape own = with_rank(call.operand_shapes[i], shape.rank());
    const auto& [name, tensor, row] = formula.operands[i];
    const int rows = row ? tensor.shape()[0] : span_of(own, 0, own.rank() - 1);
    glsl::Sampler sampler{kOperandSamplers[i], {rows, own[-1]}, own[-1] != 1};
    glsl::Operand& operand = epilogue.operands.emplace_back(
        glsl::Operand{name, bind_input(engine, plan.spec, tensor, std::move(sampler), sources),
                      glsl::Operand::Rows::one, row.value_or(0)});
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

}  // namespace fragflow
