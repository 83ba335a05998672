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
  const auto is_whole = [&](const Formula::Operand& operand) {
    return !operand.row && operand.tensor.elements() == elements;
  };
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
  for (const auto& operand : operands) call.operand_shapes.push_back(trimmed(operand.shape()));
  return call;
}

ProgramOutput formula_output(const Engine& engine, const EpilogueCall& call, const Shape& shape) {
  const int row_length = call.shape.rank() == 0 ? 1 : call.shape[-1];
  const int rows = span_of(call.shape, 0, call.shape.rank() - 1);
  const int block = engine.tuning.light.block;
  // Only the rows of one batch item count, so that the batch size does not change the shader.
  if (call.formula.results.size() > 1 || std::min(rows, span_of(shape, 1, shape.rank() - 1)) < block) {
    return {.shape = {rows, row_length}, .block = 1};
  }
  // In an operand's own layout, a fragment finds that operand's texels without any arithmetic.
  for (const Formula::Operand& operand : call.formula.operands) {
    if (!engine.tuning.fours || operand.tensor.elements() != shape.elements() || shape.elements() == 0) continue;
    const glsl::Layout& own = TensorData::of(operand.tensor).stored()->placement().layout;
    if (own.row_length != row_length || own.planes < block || own.planes > engine.tuning.windows.block) continue;
    const int run = own.run == 0 ? rows : own.run;
    return {.shape = {rows / run, run, row_length}, .block = own.planes};
  }
  return {.shape = {1, rows, row_length}, .block = block};
}

}  // namespace

Tensors evaluate_all(const Formula& formula) {
  Engine& engine = Engine::of(formula.operands.at(0).tensor.backend());
  const Backend::Scope scope{engine.backend()};
  Shape shape = formula.operands[0].shape();
  for (const Formula::Operand& operand : formula.operands) {
    const auto& [name, tensor, row] = operand;
    if (TensorData::of(tensor).place == TensorData::Place::graph) throw NeedsValues{};
    if (TensorData::of(tensor).engine.get() != &engine) throw invalid_argument("{} belongs to another backend", name);
    if (row || tensor.shape() != shape) shape = broadcast_shapes(shape, operand.shape());
  }
  checked_length("the number of elements", shape.elements());

  EpilogueCall call = in_stored_rows(formula, shape);
  const ProgramSpec spec{.name = formula.name,
                         .output = formula_output(engine, call, shape),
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
  for (const auto& operand : epilogue.operands) expect_broadcast(operand.name, operand.shape(), values.shape());
  epilogue.operands.push_back({"value", values});
  // The operands of an epilogue have no say in its width.
  epilogue.width = WidthRule::narrows;
  const ScopedValue as_wide{running_op().width, std::max(running_op().width, width_of(values))};
  return evaluate(epilogue);
}

Tensor evaluate_through(Formula formula, const Formula* epilogue) {
  if (epilogue == nullptr) return evaluate(formula);
  if (formula.operands.size() + epilogue->operands.size() > Formula::kMaxOperands) {
    return evaluate_after(evaluate(formula), *epilogue);
  }
  formula.code = fmt::format("{{ float result; {}\nvalue = result; }}\n{}", formula.code, epilogue->code);
  formula.operands.insert(formula.operands.end(), epilogue->operands.begin(), epilogue->operands.end());
  formula.uniforms.insert(formula.uniforms.end(), epilogue->uniforms.begin(), epilogue->uniforms.end());
  formula.results = epilogue->results;
  return evaluate(formula);
}

Tensor evaluate(const Formula& formula) { return evaluate_all(formula)[0]; }

}  // namespace fragflow
