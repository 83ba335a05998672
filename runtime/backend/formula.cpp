#include "runtime/backend/formula.h"

#include <algorithm>

#include "base/errors.h"
#include "base/scoped_value.h"
#include "runtime/backend/dispatch.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

/// Picks the rows that a formula works on: those that its operands are stored in, where it can.
EpilogueCall in_stored_rows(const Formula& formula, const Shape& shape) {
  const std::int64_t elements = shape.elements();
  const auto is_whole = [&](const Formula::Operand& operand) { return operand.tensor.elements() == elements; };
  const auto is_whole_or_scalar = [&](const auto& operand) {
    return is_whole(operand) || operand.tensor.elements() == 1;
  };
  const auto& operands = formula.operands;
  EpilogueCall call{formula, shape};
  call.operand_shapes.reserve(operands.size());

  if (elements > 1 && std::all_of(operands.begin(), operands.end(), is_whole_or_scalar)) {
    const Tensor& first = std::find_if(operands.begin(), operands.end(), is_whole)->tensor;
    const glsl::Layout& layout = TensorData::of(first).stored()->placement().layout;
    call.shape = {layout.rows, layout.row_length};
    for (const auto& operand : operands) call.operand_shapes.push_back(is_whole(operand) ? call.shape : Shape{});
    return call;
  }
  // Texels lie along the last axis that is longer than 1.
  const auto last = std::find_if(shape.dims().rbegin(), shape.dims().rend(), [](int length) { return length != 1; });
  const auto unit_axes = static_cast<int>(last - shape.dims().rbegin());
  const auto trimmed = [&](const Shape& own) {
    return Shape{std::vector<int>{own.begin(), own.end() - std::min(unit_axes, own.rank())}};
  };
  call.shape = trimmed(shape);
  for (const auto& operand : operands) call.operand_shapes.push_back(trimmed(operand.tensor.shape()));
  return call;
}

}  // namespace

Tensors evaluate_all(const Formula& formula) {
  Engine& engine = Engine::of(formula.operands.at(0).tensor.backend());
  const Backend::Scope scope{engine.backend()};
  Shape shape = formula.operands[0].tensor.shape();
  for (const auto& [name, tensor] : formula.operands) {
    if (TensorData::of(tensor).place == TensorData::Place::graph) throw NeedsValues{};
    if (TensorData::of(tensor).engine.get() != &engine) throw invalid_argument("{} belongs to another backend", name);
    if (tensor.shape() != shape) shape = broadcast_shapes(shape, tensor.shape());
  }
  checked_length("the number of elements", shape.elements());

  EpilogueCall call = in_stored_rows(formula, shape);
  const int row_length = call.shape.rank() == 0 ? 1 : call.shape[-1];
  const int rows = span_of(call.shape, 0, call.shape.rank() - 1);
  // Only the rows of one batch item count, so that the batch size does not change the shader.
  const bool in_blocks =
      formula.results.size() == 1 && std::min(rows, span_of(shape, 1, shape.rank() - 1)) >= engine.tuning.light_block;
  const ProgramSpec spec{.name = formula.name,
                         .output = {.shape = {rows, row_length}, .block = in_blocks ? engine.tuning.light_block : 1},
                         .pieces = {"void main() { store(Texel(0)); }"}};

  Tensors results;
  const std::size_t targets = engine.context.capabilities().device.max_draw_buffers;
  for (; call.first_result < formula.results.size(); call.first_result += call.results) {
    call.results = std::min(targets, formula.results.size() - call.first_result);
    for (Tensor& result : dispatch(engine, spec, {}, &call, shape)) results.push_back(std::move(result));
  }
  return results;
}

Tensor evaluate_after(const Tensor& values, Formula epilogue) {
  for (const auto& [name, tensor] : epilogue.operands) expect_broadcast(name, tensor.shape(), values.shape());
  epilogue.operands.push_back({"value", values});
  // The operands of an epilogue have no say in its width.
  epilogue.width = WidthRule::narrows;
  const ScopedValue as_wide{running_op().width, std::max(running_op().width, width_of(values))};
  return evaluate(epilogue);
}

Tensor evaluate(const Formula& formula) { return evaluate_all(formula)[0]; }

}  // namespace fragflow
