#include <algorithm>
#include <cmath>

#include "base/shapes.h"
#include "runtime/models/ops/op_table.h"

// The common forms of shape arithmetic and loop counting, on the host. Each gives nothing for any other form, bad
// arguments included, and the op then runs on the GPU, which also words the error.

namespace fragflow {
namespace {

using HostResult = std::optional<Values>;
using HostOp = std::function<HostResult(const Inputs&)>;

/// Builds a result from doubles, which hold every int32 and float32 exactly. Overflow is left to the GPU.
HostResult host_result(DType dtype, const Shape& shape, const std::vector<double>& values) {
  HostTensor result{.dtype = dtype, .shape = shape};
  if (shape.rank() > kMaxRank) return {};
  for (const double value : values) {
    if (!(std::abs(value) <= kMaxElements)) return {};
    if (dtype == DType::float32) {
      result.floats.push_back(static_cast<float>(value));
    } else {
      result.ints.push_back(dtype == DType::boolean ? int{value != 0} : static_cast<int>(value));
    }
  }
  return result;
}

std::vector<double> values_as_doubles(const Value& value) {
  const HostTensor& host = value.host();
  return host.dtype == DType::float32 ? std::vector<double>(host.floats.begin(), host.floats.end())
                                      : std::vector<double>(host.ints.begin(), host.ints.end());
}

struct ShapeFunction {
  enum class Result { same, boolean, float_only };
  std::string_view name;
  double (*apply)(double, double);
  Result result = Result::same;
};

constexpr auto kGivesBool = ShapeFunction::Result::boolean;

/// A unary function gets its input twice.
constexpr ShapeFunction kShapeFunctions[] = {
    {"Add", [](double a, double b) { return a + b; }},
    {"AddV2", [](double a, double b) { return a + b; }},
    {"Sub", [](double a, double b) { return a - b; }},
    {"Mul", [](double a, double b) { return a * b; }},
    {"RealDiv", [](double a, double b) { return a / b; }, ShapeFunction::Result::float_only},
    {"FloorDiv", [](double a, double b) { return std::floor(a / b); }},
    {"FloorMod", [](double a, double b) { return a - b * std::floor(a / b); }},
    {"Maximum", [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); }},
    {"Minimum", [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); }},
    {"Neg", [](double a, double) { return -a; }},
    {"Abs", [](double a, double) { return std::abs(a); }},
    {"Floor", [](double a, double) { return std::floor(a); }},
    {"Ceil", [](double a, double) { return std::ceil(a); }},
    {"Round", [](double a, double) { return std::nearbyint(a); }},
    {"ZerosLike", [](double, double) { return 0.0; }},
    {"OnesLike", [](double, double) { return 1.0; }},
    {"Equal", [](double a, double b) -> double { return a == b; }, kGivesBool},
    {"NotEqual", [](double a, double b) -> double { return a != b; }, kGivesBool},
    {"Less", [](double a, double b) -> double { return a < b; }, kGivesBool},
    {"LessEqual", [](double a, double b) -> double { return a <= b; }, kGivesBool},
    {"Greater", [](double a, double b) -> double { return a > b; }, kGivesBool},
    {"GreaterEqual", [](double a, double b) -> double { return a >= b; }, kGivesBool},
    {"LogicalAnd", [](double a, double b) -> double { return a != 0 && b != 0; }, kGivesBool},
    {"LogicalOr", [](double a, double b) -> double { return a != 0 || b != 0; }, kGivesBool},
    {"LogicalNot", [](double a, double) -> double { return a == 0; }, kGivesBool},
};

HostResult host_elementwise(const ShapeFunction& function, const Inputs& in) {
  const HostTensor& a = in.values.front().host();
  const HostTensor& b = in.values.back().host();
  if (a.dtype != b.dtype || (a.shape != b.shape && a.shape.rank() > 0 && b.shape.rank() > 0)) return {};
  if (function.result == ShapeFunction::Result::float_only && a.dtype != DType::float32) return {};
  const Shape& shape = a.shape.rank() > 0 ? a.shape : b.shape;
  std::vector<double> values(shape.elements());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = function.apply(a.at(a.shape.rank() > 0 ? i : 0), b.at(b.shape.rank() > 0 ? i : 0));
  }
  return host_result(function.result == kGivesBool ? DType::boolean : a.dtype, shape, values);
}

HostResult host_reduce(std::string_view function_name, bool keep_dims, const Inputs& in) {
  const Value& x = in.values[0];
  const std::vector<int> axes = in.ints(1);
  if (x.shape().rank() != 1 || x.shape()[0] == 0 || axes.size() != 1 || (axes[0] != 0 && axes[0] != -1)) return {};
  const auto* function = std::find_if(std::begin(kShapeFunctions), std::end(kShapeFunctions),
                                      [&](const ShapeFunction& row) { return row.name == function_name; });
  if ((x.dtype() == DType::boolean) != (function->result == kGivesBool)) return {};
  double total = x.host().at(0);
  for (int i = 1; i < x.shape()[0]; ++i) total = function->apply(total, x.host().at(i));
  return host_result(x.dtype(), keep_dims ? Shape{1} : Shape{}, {total});
}

/// The elements of a vector at some positions.
HostResult host_pick(const Value& x, const std::vector<int>& positions, const Shape& shape) {
  if (x.shape().rank() != 1) return {};
  std::vector<double> values;
  for (const int position : positions) {
    if (position < 0 || position >= x.shape()[0]) return {};
    values.push_back(x.host().at(position));
  }
  return host_result(x.dtype(), shape, values);
}

HostResult host_span(const Value& x, int begin, int end) {
  std::vector<int> positions;
  for (int position = begin; position < end; ++position) positions.push_back(position);
  return host_pick(x, positions, {static_cast<int>(positions.size())});
}

HostOp host_strided_slice(const Attrs& attrs) {
  if (attrs.get("ellipsis_mask", 0) != 0 || attrs.get("new_axis_mask", 0) != 0) return {};
  const auto first_bit = [&](std::string_view mask) { return (attrs.get(mask, 0) & 1) != 0; };
  return [from_start = first_bit("begin_mask"), to_end = first_bit("end_mask"),
          shrinks = first_bit("shrink_axis_mask")](const Inputs& in) -> HostResult {
    const Value& x = in.values[0];
    if (x.shape().rank() != 1 || in.ints(3) != std::vector{1}) return {};
    const int length = x.shape()[0];
    const auto bound = [&](int index) { return in.integer(index) + (in.integer(index) < 0 ? length : 0); };
    if (shrinks) return host_pick(x, {bound(1)}, {});
    return host_span(x, from_start ? 0 : std::max(bound(1), 0), to_end ? length : std::min(bound(2), length));
  };
}

HostResult host_slice(const Inputs& in) {
  const Value& x = in.values[0];
  if (x.shape().rank() != 1) return {};
  const int begin = in.integer(1);
  const int size = in.integer(2);
  if (begin < 0 || begin > x.shape()[0] || size < -1 || size > x.shape()[0]) return {};
  return host_span(x, begin, size == -1 ? x.shape()[0] : begin + size);
}

/// The first `count` inputs, joined along their first axis or stacked along a new one.
HostResult host_join(const Inputs& in, int count, bool stacks) {
  const Value& first = in.values[0];
  if (!stacks && first.shape().rank() == 0) return {};
  const auto inner = [&](const Shape& shape) {
    return std::vector<int>(shape.begin() + (stacks ? 0 : 1), shape.end());
  };
  std::vector<double> values;
  int length = 0;
  for (int i = 0; i < count; ++i) {
    const Shape& shape = in.values[i].shape();
    if (in.values[i].dtype() != first.dtype() || shape.rank() != first.shape().rank()) return {};
    if (inner(shape) != inner(first.shape()) || (!stacks && shape[0] > kMaxHostElements)) return {};
    const std::vector<double> part = values_as_doubles(in.values[i]);
    values.insert(values.end(), part.begin(), part.end());
    length += stacks ? 1 : shape[0];
  }
  std::vector<int> dims = inner(first.shape());
  dims.insert(dims.begin(), length);
  return host_result(first.dtype(), dims, values);
}

HostResult host_unpack(int count, const Inputs& in) {
  if (in.values[0].shape() != Shape{count}) return {};
  Values items;
  for (int i = 0; i < count; ++i) {
    const HostResult item = host_pick(in.values[0], {i}, {});
    if (!item) return {};
    items.push_back(item->front());
  }
  return items;
}

HostResult host_reshape(const Value& x, Shape shape) {
  if (shape == Shape{-1}) shape[0] = static_cast<int>(x.shape().elements());
  const bool negative = std::any_of(shape.begin(), shape.end(), [](int length) { return length < 0; });
  if (negative || shape.elements() != x.shape().elements()) return {};
  return host_result(x.dtype(), shape, values_as_doubles(x));
}

HostResult host_expand_dims(const Inputs& in) {
  std::vector<int> dims = in.values[0].shape().dims();
  dims.insert(dims.begin() + normalize_axis("axis", in.integer(1), static_cast<int>(dims.size()) + 1), 1);
  return host_reshape(in.values[0], dims);
}

HostResult host_range(const Inputs& in) {
  if (in.values[0].dtype() != DType::int32 || in.integer(2) != 1) return {};
  const double count = in.number(1) - in.number(0);
  if (count < 0 || count > kMaxHostElements) return {};
  std::vector<double> values;
  for (int value = in.integer(0); value < in.integer(1); ++value) values.push_back(value);
  return host_result(DType::int32, {static_cast<int>(count)}, values);
}

HostResult host_fill(const Inputs& in) {
  const Shape shape = in.ints(0);
  check_shape("dims", shape);
  if (in.values[1].dtype() != DType::int32 || shape.elements() > kMaxHostElements) return {};
  return host_result(DType::int32, shape, std::vector<double>(shape.elements(), in.number(1)));
}

HostResult host_select(const Inputs& in) {
  const Value& if_true = in.values[1];
  const Value& if_false = in.values[2];
  if (in.values[0].shape().rank() != 0 || in.values[0].dtype() != DType::boolean) return {};
  if (if_true.shape() != if_false.shape() || if_true.dtype() != if_false.dtype()) return {};
  return in.truth(0) ? if_true : if_false;
}

HostOp host_op(std::string_view name, const Attrs& attrs) {
  for (const ShapeFunction& function : kShapeFunctions) {
    if (function.name == name) return [&function](const Inputs& in) { return host_elementwise(function, in); };
  }
  static constexpr std::pair<std::string_view, std::string_view> kReductions[] = {
      {"Sum", "Add"},     {"Prod", "Mul"},       {"Max", "Maximum"},
      {"Min", "Minimum"}, {"All", "LogicalAnd"}, {"Any", "LogicalOr"}};
  for (const auto& [reduction, function] : kReductions) {
    if (reduction == name) return std::bind_front(host_reduce, function, attrs.get("keep_dims", false));
  }
  if (name == "Cast" && attrs.get<DType>("DstT") != DType::complex64) {
    return [dtype = attrs.get<DType>("DstT")](const Inputs& in) {
      return host_result(dtype, in.values[0].shape(), values_as_doubles(in.values[0]));
    };
  }
  if (name == "GatherV2" && attrs.get("batch_dims", 0) == 0) {
    return [](const Inputs& in) {
      return in.size() == 3 && in.integer(2) == 0 ? host_pick(in.values[0], in.ints(1), in.values[1].shape())
                                                  : HostResult{};
    };
  }
  if (name == "ConcatV2") {
    return [](const Inputs& in) {
      return in.integer(in.size() - 1) == 0 ? host_join(in, in.size() - 1, false) : HostResult{};
    };
  }
  if (name == "Squeeze" && attrs.get("squeeze_dims", std::vector{0}) == std::vector{0}) {
    return [](const Inputs& in) {
      return in.values[0].shape() == Shape{1} ? host_reshape(in.values[0], {}) : HostResult{};
    };
  }
  if (name == "Pack" && attrs.get("axis", 0) == 0)
    return [](const Inputs& in) { return host_join(in, in.size(), true); };
  if (name == "Unpack" && attrs.get("axis", 0) == 0) return std::bind_front(host_unpack, attrs.get<int>("num"));
  if (name == "Reshape") return [](const Inputs& in) { return host_reshape(in.values[0], in.ints(1)); };
  if (name == "StridedSlice") return host_strided_slice(attrs);
  if (name == "Slice") return host_slice;
  if (name == "ExpandDims") return host_expand_dims;
  if (name == "Range") return host_range;
  if (name == "Fill") return host_fill;
  if (name == "Select" || name == "SelectV2") return host_select;
  return {};
}

bool is_small_value(const Value& value) {
  return value.on_host() && value.shape().elements() <= kMaxHostElements && value.dtype() != DType::complex64;
}

}  // namespace

Op prefer_host(std::string_view name, const Attrs& attrs, Op on_device) {
  HostOp on_host = host_op(name, attrs);
  if (!on_host) return on_device;
  return [on_host = std::move(on_host), on_device = std::move(on_device)](Inputs& in) {
    if (std::all_of(in.values.begin(), in.values.end(), is_small_value)) {
      if (HostResult result = on_host(in)) return std::move(*result);
    }
    return on_device(in);
  };
}

}  // namespace fragflow
