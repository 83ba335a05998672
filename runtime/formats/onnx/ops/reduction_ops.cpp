#include <cstdint>

#include "base/errors.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/integers.h"
#include "runtime/formats/onnx/ops/operands.h"

// Reductions, the places of extremes, and running sums and products.

namespace fragflow {
namespace {

struct OnnxReduction {
  /// What it does with integers.
  enum Kind : std::uint8_t { wraps, compares, is_real };

  const char* name;
  Kind kind;
  Tensor (*function)(const Tensor& x, const Axes& axes, bool keep_dims);
};

constexpr OnnxReduction kOnnxReductions[] = {
    {"ReduceSum", OnnxReduction::wraps, sum},
    {"ReduceProd", OnnxReduction::wraps, prod},
    {"ReduceMean", OnnxReduction::wraps, mean_in_dtype},
    {"ReduceL1", OnnxReduction::wraps,
     [](const Tensor& x, const Axes& axes, bool keep) { return sum(abs(x), axes, keep); }},
    {"ReduceSumSquare", OnnxReduction::wraps,
     [](const Tensor& x, const Axes& axes, bool keep) { return sum(square(x), axes, keep); }},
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
    if (row.kind == OnnxReduction::wraps) return onnx_wrapped(row.function(in[0], axes, keep), type);
    if (row.kind == OnnxReduction::is_real) {
      return onnx_cast(row.function(onnx_cast(in[0], type, OnnxType::float32), axes, keep), OnnxType::float32, type);
    }
    const Tensor extreme = onnx_ordered(row.function(onnx_ordered(in[0], type), axes, keep), type);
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

OnnxOp onnx_running(Tensor (*scan)(const Tensor&, int, const ScanOptions&), const OnnxNode& node) {
  const ScanOptions options{.exclusive = node.get("exclusive", false), .reverse = node.get("reverse", false)};
  return [=](const OpInputs& in) { return scan(in[0], in.integer(1), options); };
}

}  // namespace

void add_reduction_ops(OnnxTable& table) {
  for (const OnnxReduction& row : kOnnxReductions) {
    table.add_with_attrs(row.name, {1, 2}, [&row](const OnnxNode& node) { return onnx_reduction(row, node); });
  }
  table.add_with_attrs("ArgMax", 1, std::bind_front(onnx_arg_extreme, argmax)).gives({OnnxType::int64});
  table.add_with_attrs("ArgMin", 1, std::bind_front(onnx_arg_extreme, argmin)).gives({OnnxType::int64});
  table.add_with_attrs("CumSum", 2, std::bind_front(onnx_running, cumsum));
  table.add_with_attrs("CumProd", 2, std::bind_front(onnx_running, cumprod));
}

}  // namespace fragflow
