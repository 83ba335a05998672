#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>

#include "base/errors.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/integers.h"
#include "runtime/formats/onnx/ops/operands.h"

// Reductions, the places of extremes, and running sums and products.

namespace fragflow {
namespace {

/// Bounds the magnitude of a sum or a product of integers, given that bound so far and the magnitude of the next one.
using IntegerGrowth = double (*)(double bound, double next);
double growth_of_sum(double bound, double next) { return bound + next; }
double growth_of_squares(double bound, double next) { return bound + next * next; }
double growth_of_product(double bound, double next) { return std::max(bound, 1.0) * std::max(next, 1.0); }

bool may_overflow_on_host(const Tensor& x, IntegerGrowth growth) {
  if (!is_small_host_value(x)) return false;
  double bound = 0;
  for (const double value : host_values(x).ints) bound = growth(bound, std::abs(value));
  return bound > kMaxElements;
}

/// `op(x)` in an ONNX type. As in elementwise arithmetic, a narrow integer wraps round, a uint64 is always checked, and
/// an int64 only in shape arithmetic. The check needs shaders, so a result that surely fits goes without.
Tensor accumulated_in_type(const std::function<Tensor(const Tensor&)>& op, const Tensor& x, OnnxType type,
                           IntegerGrowth growth) {
  const bool is_checked = type == OnnxType::uint64 || (type == OnnxType::int64 && may_overflow_on_host(x, growth));
  return is_checked ? onnx_checked(op(x), op(onnx_estimate(x)), type) : onnx_wrapped(op(x), type);
}

struct OnnxReduction {
  /// What it does with integers.
  enum Kind : std::uint8_t { accumulates, averages, compares, is_real };

  const char* name;
  Kind kind;
  Tensor (*function)(const Tensor& x, const Axes& axes, bool keep_dims);
  /// Only for one that accumulates.
  IntegerGrowth growth = nullptr;
};

constexpr OnnxReduction kOnnxReductions[] = {
    {"ReduceSum", OnnxReduction::accumulates, sum, growth_of_sum},
    {"ReduceProd", OnnxReduction::accumulates, prod, growth_of_product},
    {"ReduceMean", OnnxReduction::averages, mean_in_dtype},
    {"ReduceL1", OnnxReduction::accumulates,
     [](const Tensor& x, const Axes& axes, bool keep) { return sum(abs(x), axes, keep); }, growth_of_sum},
    {"ReduceSumSquare", OnnxReduction::accumulates,
     [](const Tensor& x, const Axes& axes, bool keep) { return sum(square(x), axes, keep); }, growth_of_squares},
    {"ReduceMax", OnnxReduction::compares, max},
    {"ReduceMin", OnnxReduction::compares, min},
    {"ReduceL2", OnnxReduction::is_real,
     [](const Tensor& x, const Axes& axes, bool keep) { return sqrt(sum(square(x), axes, keep)); }},
    {"ReduceLogSum", OnnxReduction::is_real,
     [](const Tensor& x, const Axes& axes, bool keep) { return log(sum(x, axes, keep)); }},
    {"ReduceLogSumExp", OnnxReduction::is_real, logsumexp},
};

OnnxOp onnx_reduction(const OnnxReduction& row, const OnnxNode& node) {
  if (node.type(0) == OnnxType::uint32 && (node.op == "ReduceMean" || node.op == "ReduceL1")) {
    throw unimplemented("data has type uint32, expected a float or a signed integer");
  }
  return [&row, type = node.type(0), list = OnnxList{node, "axes", 1}, keep = node.get("keepdims", true),
          empty_is_none = node.get("noop_with_empty_axes", false)](const OpInputs& in) {
    const std::vector<int> listed = list.find(in).value_or(std::vector<int>{});
    const Axes axes = listed.empty() && !empty_is_none ? Axes::all() : Axes{listed};
    const auto reduce = [&](const Tensor& x) { return row.function(x, axes, keep); };
    if (row.kind == OnnxReduction::accumulates) return accumulated_in_type(reduce, in[0], type, row.growth);
    if (row.kind == OnnxReduction::averages) return reduce(in[0]);
    if (row.kind == OnnxReduction::is_real) {
      return onnx_cast(reduce(onnx_cast(in[0], type, OnnxType::float32)), OnnxType::float32, type);
    }
    const Tensor extreme = onnx_ordered(reduce(onnx_ordered(in[0], type)), type);
    if (in[0].elements() > 0 || extreme.dtype() != DType::int32 || bits_of(type) >= 32) return extreme;
    // The extreme of no values is the far end of their own type.
    const OnnxLimits limits{type};
    return clip(extreme, limits.least, limits.most);
  };
}

OnnxOp onnx_arg_extreme(Tensor (*find)(const Tensor&, int), const OnnxNode& node) {
  return [find, type = node.type(0), axis = node.get("axis", 0), keep = node.get("keepdims", true),
          takes_last = node.get("select_last_index", false)](const OpInputs& in) {
    const Tensor x = onnx_ordered(in[0], type);
    const Tensor place = takes_last ? x.shape()[axis] - 1 - find(reverse(x, {axis}), axis) : find(x, axis);
    return keep ? expand_dims(place, axis) : place;
  };
}

OnnxOp onnx_running(Tensor (*scan)(const Tensor&, int, const ScanOptions&), IntegerGrowth growth,
                    const OnnxNode& node) {
  const ScanOptions options{.exclusive = node.get("exclusive", false), .reverse = node.get("reverse", false)};
  return [=, type = node.type(0)](const OpInputs& in) {
    return accumulated_in_type([&](const Tensor& x) { return scan(x, in.integer(1), options); }, in[0], type, growth);
  };
}

}  // namespace

void add_reduction_ops(OnnxTable& table) {
  for (const OnnxReduction& row : kOnnxReductions) {
    table.add_with_attrs(row.name, {1, 2}, [&row](const OnnxNode& node) { return onnx_reduction(row, node); });
  }
  table.add_with_attrs("ArgMax", 1, std::bind_front(onnx_arg_extreme, argmax)).gives({OnnxType::int64});
  table.add_with_attrs("ArgMin", 1, std::bind_front(onnx_arg_extreme, argmin)).gives({OnnxType::int64});
  table.add_with_attrs("CumSum", 2, std::bind_front(onnx_running, cumsum, growth_of_sum));
  table.add_with_attrs("CumProd", 2, std::bind_front(onnx_running, cumprod, growth_of_product));
}

}  // namespace fragflow
