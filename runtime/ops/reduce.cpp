#include "runtime/ops/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.h"
#include "base/scoped_value.h"
#include "base/shapes.h"
#include "programs/lanes.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

/// Far below the loop budget, because the rounding of a running sum grows with its length.
constexpr int kMaxReduceSteps = 512;

Formula values_of(const Tensor& x) {
  return {.operands = {{"x", x}}, .code = "result = x;", .results = {{"result", x.dtype()}}};
}

/// A reduction under way: what the next pass combines. After a pass, that is the pass's output.
class Reducer {
 public:
  /// Operands with fewer than `elements` values have one for each output.
  Reducer(const Formula& terms, Reduction op, std::int64_t elements, float divisor = 1)
      : summand_{.op = op, .uniforms = terms.uniforms, .code = terms.code}, divisor_{divisor} {
    for (const auto& [name, tensor, row] : terms.operands) {
      summand_.operands.push_back({name, tensor.dtype(), tensor.elements() != elements});
      inputs_.push_back(tensor);
    }
    for (const Formula::Result& result : terms.results) summand_.results.push_back(result.name);
    summand_.dtype = terms.results[0].dtype;
  }

  /// Reduces the first `steps` positions on axis 1 of [outer, length, inner, channels].
  /// Only the last step of a reduction has a result `shape`, and may have an epilogue.
  Tensor rows(Shape view, int steps, const Shape* shape = nullptr, const Formula* epilogue = nullptr) {
    const Tuning& tuning = tuning_of(inputs_[0]);
    for (;;) {
      const auto results = static_cast<int>(summand_.results.size());
      Split split = split_steps(tuning, view[0] * view[2] * texels_for(view[3]), steps, kMaxReduceSteps);
      const bool in_fours = tuning.fours && view[2] == 1 && (view[0] == 1 || view[1] % 4 == 0);
      if (in_fours) {
        split.steps_per_part = ceil_div(split.steps_per_part, 4) * 4;
        split.parts = ceil_div(steps, split.steps_per_part);
      }
      const bool is_last = begin_pass(split.parts == 1 && shape != nullptr);
      const ReduceRowsProgram program{summand_, view, steps, split, std::min(results, tuning.windows.block), in_fours};
      if (is_last) return run(program, inputs_, epilogue, *shape);
      go_on_from(run(program, inputs_));
      if (split.parts == 1) return inputs_[0];
      steps = split.parts;
      view = {view[0], steps, view[2] * results, view[3]};
    }
  }

  /// Reduces axis 1 of [rows, length], as the last step.
  Tensor lanes(Shape view, const Shape& shape) {
    for (;;) {
      const Split split = split_steps(tuning_of(inputs_[0]), texels_for(view[0]), texels_for(view[1]), kMaxReduceSteps);
      if (begin_pass(split.parts == 1)) {
        return run(ReduceLanesProgram{summand_, view, split, as_rows(shape)}, inputs_, nullptr, shape);
      }
      const Shape parts{view[0], split.parts};
      go_on_from(run(ReduceLanesProgram{summand_, view, split, parts}, inputs_));
      view = parts;
    }
  }

 private:
  bool begin_pass(bool is_last) {
    summand_.divisor = is_last ? divisor_ : 1;
    summand_.full_precision = !is_last;
    return is_last;
  }

  void go_on_from(const Tensor& partial) {
    *this = Reducer{values_of(partial), summand_.op, partial.elements(), divisor_};
  }

  Summand summand_;
  Tensors inputs_;
  float divisor_;
};

/// A sum or a product soon leaves the range of a half float, and takes little room.
Width reduced_width(const Formula& terms, Reduction op) {
  Tensors operands;
  for (const Formula::Operand& operand : terms.operands) operands.push_back(operand.tensor);
  return result_width(op == Reduction::max || op == Reduction::min ? WidthRule::keeps : WidthRule::widens, operands);
}

/// The steps of a reduction. Unit axes do not count, and neighbouring axes are reduced together. The last axis, along
/// which texels lie, is a step of its own.
struct ReducePlan {
  explicit ReducePlan(const ReducedAxes& axes) {
    const Shape& whole = axes.whole();
    int last = whole.rank() - 1;
    while (whole[last] == 1) --last;
    int outer = 1;
    for (int axis = 0; axis < last;) {
      int length = 1;
      for (; axis < last && (axes.contains(axis) || whole[axis] == 1); ++axis) length *= whole[axis];
      if (length > 1) row_views.push_back({outer, length, span_of(whole, axis, last), whole[last]});
      if (axis < last) outer *= whole[axis++];
    }
    if (axes.contains(last)) lane_view = {outer, whole[last]};
  }

  std::vector<Shape> row_views;
  std::optional<Shape> lane_view;
};

/// Stores the terms, with `position` 0.
Tensor evaluate_terms(Formula terms, const ReducedAxes& axes) {
  for (auto& [name, tensor, row] : terms.operands) {
    tensor = view_as(tensor, tensor.elements() == axes.whole().elements() ? axes.whole() : axes.result(true));
  }
  terms.code = "int position = 0;\n" + terms.code;
  return evaluate(terms);
}

}  // namespace

ReducedAxes::ReducedAxes(const Shape& shape, const Axes& axes) : whole_{shape} {
  if (!axes.list()) {
    mask_ = ~0U;
    return;
  }
  for (const int given : *axes.list()) {
    const int axis = normalize_axis("axis", given, shape.rank());
    if (contains(axis)) throw invalid_argument("axis is {}, expected each axis once", Shape{*axes.list()});
    mask_ |= 1U << axis;
  }
}

Shape ReducedAxes::result(bool keep_dims) const {
  std::vector<int> dims;
  for (int axis = 0; axis < whole_.rank(); ++axis) {
    if (keep_dims || !contains(axis)) dims.push_back(contains(axis) ? 1 : whole_[axis]);
  }
  return dims;
}

int ReducedAxes::count() const {
  int count = 1;
  for (int axis = 0; axis < whole_.rank(); ++axis) count *= contains(axis) ? whole_[axis] : 1;
  return count;
}

double identity_of(Reduction op, DType dtype) {
  if (op == Reduction::sum || op == Reduction::product) return op == Reduction::sum ? 0 : 1;
  if (dtype == DType::boolean) return op == Reduction::max ? 0 : 1;
  if (dtype == DType::float32) return op == Reduction::max ? -HUGE_VAL : HUGE_VAL;
  return op == Reduction::max ? std::numeric_limits<int>::min() : std::numeric_limits<int>::max();
}

Tensor reduce_terms(const Formula& terms, Reduction op, const ReducedAxes& axes, const Shape& shape, float divisor) {
  const ScopedValue as_wide{running_op().width, reduced_width(terms, op)};
  const std::int64_t elements = axes.whole().elements();
  if (elements == 0) {
    const DType dtype = terms.results[0].dtype;
    return terms.operands[0].tensor.backend().full(shape, divisor == 0 ? NAN : identity_of(op, dtype), dtype);
  }
  if (axes.count() == 1) return view_as(evaluate_terms(terms, axes), shape);

  const auto [row_views, lane_view] = ReducePlan{axes};
  const auto is_whole = [&](const Formula::Operand& operand) { return operand.tensor.elements() == elements; };
  // A per-output operand fits the first step only if that is the last one too.
  if (row_views.size() + (lane_view ? 1 : 0) > 1 &&
      !std::all_of(terms.operands.begin(), terms.operands.end(), is_whole)) {
    return reduce_values(evaluate_terms(terms, axes), op, axes, shape, divisor);
  }
  Reducer reducer{terms, op, elements, divisor};
  Tensor result;
  for (const Shape& view : row_views) {
    result = reducer.rows(view, view[1], &view == &row_views.back() && !lane_view ? &shape : nullptr);
  }
  return lane_view ? reducer.lanes(*lane_view, shape) : result;
}

Tensor reduce_values(const Tensor& x, Reduction op, const ReducedAxes& axes, const Shape& shape, float divisor) {
  const Formula terms = values_of(x);
  if (axes.count() == 1) return widen(view_as(x, shape), reduced_width(terms, op));
  return reduce_terms(terms, op, axes, shape, divisor);
}

Tensor channel_means(const Formula& terms, int rows) {
  const ScopedValue as_wide{running_op().width, reduced_width(terms, Reduction::sum)};
  const Tensor& x = terms.operands[0].tensor;
  const int channels = x.shape()[-1];
  const auto results = static_cast<int>(terms.results.size());
  const Shape shape{results, channels};
  return Reducer{terms, Reduction::sum, x.elements(), static_cast<float>(rows)}.rows(
      {1, span_of(x.shape(), 0, x.rank() - 1), 1, channels}, rows, &shape);
}

Tensor reduce_parts(const Tensor& parts, Reduction op, const Formula* epilogue, const Shape& shape) {
  const Shape& whole = parts.shape();
  const int channels = whole.rank() > 1 ? whole[-1] : 1;
  const Shape view{1, whole[0], span_of(whole, 1, whole.rank() - 1), channels};
  return Reducer{values_of(parts), op, parts.elements()}.rows(view, whole[0], &shape, epilogue);
}

}  // namespace fragflow
