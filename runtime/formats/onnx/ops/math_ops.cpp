#include <algorithm>
#include <array>
#include <limits>

#include "runtime/formats/common/axes.h"
#include "runtime/formats/common/integers.h"
#include "runtime/formats/common/unary_ops.h"
#include "runtime/formats/onnx/ops/operands.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/moving.h"

// Elementwise maths, activations and casts.

namespace fragflow {
namespace {

using OnnxBinary = std::function<Tensor(const Tensor& a, const Tensor& b)>;
using OperandFunction = Tensor (*)(const Operand&, const Operand&);

constexpr std::pair<const char*, OperandFunction> kOnnxBitwiseOps[] = {
    {"And", logical_and},        {"Or", logical_or},        {"Xor", logical_xor},
    {"BitwiseAnd", bitwise_and}, {"BitwiseOr", bitwise_or}, {"BitwiseXor", bitwise_xor},
};

constexpr std::pair<const char*, OperandFunction> kOnnxComparisons[] = {
    {"Equal", equal}, {"Greater", greater},        {"GreaterOrEqual", greater_equal},
    {"Less", less},   {"LessOrEqual", less_equal},
};

/// Before opset 7, the second input's axes may start at `axis` of the first one's.
OnnxOp onnx_binary_op(const OnnxNode& node, OnnxBinary function) {
  const std::optional<int> axis = node.opset < 7 ? node.find<int>("axis") : std::nullopt;
  const bool is_aligned = node.opset < 7 && node.get("broadcast", false) && axis;
  return [=, function = std::move(function)](const OpInputs& in) {
    if (!is_aligned || in[1].rank() == 0) return function(in[0], in[1]);
    const int rank = in[0].rank() - normalize_axis("axis", *axis, in[0].rank());
    if (in[1].rank() > rank) {
      throw invalid_argument("B has shape {}, expected part of {} from axis {}", in[1].shape(), in[0].shape(), *axis);
    }
    std::vector<int> lengths = in[1].shape().dims();
    lengths.resize(rank, 1);
    return function(in[0], reshape(in[1], lengths));
  };
}

/// A narrow integer wraps round. A uint64 is always checked, and an int64 only in shape arithmetic. The host leaves an
/// op that overflows to a shader, so shape arithmetic that has stayed on the host needs no check.
OnnxBinary in_onnx_type(OnnxType type, OperandFunction function) {
  return [=](const Tensor& a, const Tensor& b) {
    const Tensor y = function(a, b);
    const bool has_left_host = is_on_host(a) && is_on_host(b) && !is_on_host(y) && stays_on_host(a, y.shape());
    if (type != OnnxType::uint64 && (type != OnnxType::int64 || !has_left_host)) return onnx_wrapped(y, type);
    return onnx_checked(y, function(onnx_estimate(a), onnx_estimate(b)), type);
  };
}

/// Half the dividend is not negative as an int32, and twice its quotient is at most 1 short.
Tensor uint32_quotient(const Tensor& a, const Tensor& b) {
  const Tensor half = bitwise_and(floor_divide(a, 2), std::numeric_limits<int>::max());
  const Tensor guess = where(b < 0, 0, floor_divide(half, checked_divisor(b)) * 2);
  return guess + cast(onnx_ordered(a - guess * b, OnnxType::uint32) >= onnx_ordered(b, OnnxType::uint32), DType::int32);
}

OnnxOp onnx_div(const OnnxNode& node) {
  return onnx_binary_op(node, [type = node.type(0)](const Tensor& a, const Tensor& b) {
    if (a.dtype() != DType::int32) return a / b;
    return type == OnnxType::uint32 ? uint32_quotient(a, b) : onnx_wrapped(truncated_quotient(a, b), type);
  });
}

OnnxOp onnx_mod(const OnnxNode& node) {
  return [type = node.type(0), truncates = node.get("fmod", false)](const OpInputs& in) {
    if (type == OnnxType::uint32) return in[0] - uint32_quotient(in[0], in[1]) * in[1];
    return truncates ? truncated_remainder(in[0], in[1]) : mod(in[0], checked_divisor(in[1]));
  };
}

OnnxOp onnx_pow(const OnnxNode& node) {
  return onnx_binary_op(node, [base = node.type(0), power = node.type(1)](const Tensor& a, const Tensor& b) {
    if (a.dtype() == DType::int32) {
      const Tensor whole = cast(b, DType::int32);
      const Tensor exact = in_onnx_type(base, pow)(a, whole);
      if (b.dtype() == DType::int32) return exact;
      return where(b == floor(b), exact, cast(pow(cast(a, DType::float32), b), DType::int32));
    }
    const Tensor exponent = onnx_cast(b, power, OnnxType::float32);
    if (!is_on_host(exponent) || exponent.elements() != 1 || exponent.rank() > a.rank()) return pow(a, exponent);
    // Exports take the side of a square from its area, which must come out whole.
    const double number = host_values(exponent).at(0);
    return number == 0.5 ? sqrt(a) : number == 2 ? square(a) : pow(a, number);
  });
}

/// Bits that are shifted out of the type are lost.
OnnxOp onnx_bit_shift(const OnnxNode& node) {
  const OnnxType type = node.type(0);
  if (dtype_of(type) != DType::int32 || is_signed(type)) {
    throw invalid_argument("X has type {}, expected an unsigned integer", to_string(type));
  }
  node.get<std::string>("direction");  // It has no default.
  return [type, to_left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT"](const OpInputs& in) {
    const Tensor count = where(in[1] < 0, 64, minimum(in[1], 64));
    if (to_left && type == OnnxType::uint64) {
      const Tensor fits =
          shifted_right(in.constant(HostTensor::scalar(std::numeric_limits<int>::max())), minimum(count, 31));
      return checked_integers(in[0] * pow(2, count), in[0] <= fits, to_string(type));
    }
    if (to_left) return onnx_wrapped(in[0] * pow(2, count), type);
    // The first step drops the bit that int32 takes for a sign.
    const Tensor half = bitwise_and(floor_divide(in[0], 2), std::numeric_limits<int>::max());
    return where(count == 0, in[0], shifted_right(half, clip(count - 1, 0, 31)));
  };
}

/// Combines any number of inputs one by one, so that the steps can be fused.
Tensor fold_onnx_inputs(const OpInputs& in, const OnnxBinary& function) {
  Tensor result = in[0];
  for (int i = 1; i < in.size(); ++i) result = function(result, in[i]);
  return result;
}

OnnxOp onnx_extreme(OperandFunction pick, const OnnxNode& node) {
  return [pick, type = node.type(0)](const OpInputs& in) {
    return fold_onnx_inputs(in, [&](const Tensor& a, const Tensor& b) {
      return onnx_ordered(pick(onnx_ordered(a, type), onnx_ordered(b, type)), type);
    });
  };
}

OnnxOp onnx_clip(const OnnxNode& node) {
  const std::array attributes{node.find<float>("min"), node.find<float>("max")};
  return [attributes, type = node.type(0)](const OpInputs& in) {
    std::array<Tensor, 2> bounds;
    for (const int i : {0, 1}) {
      if (attributes[i]) bounds[i] = in.constant(HostTensor::scalar(*attributes[i]));
      if (in.has(i + 1)) bounds[i] = onnx_ordered(reshape(in[i + 1], {}), type);
    }
    Tensor x = onnx_ordered(in[0], type);
    const auto is_known_bound = [](const Tensor& bound) { return bound.defined() && is_on_host(bound); };
    if (x.dtype() == DType::float32 && !is_on_host(x) && std::ranges::all_of(bounds, is_known_bound)) {
      const double low = host_values(bounds[0]).at(0);
      const double high = host_values(bounds[1]).at(0);
      if (low <= high) return low == 0 && high == 6 ? relu6(x) : clip(x, low, high);
    }
    if (bounds[0].defined()) x = maximum(x, bounds[0]);
    return onnx_ordered(bounds[1].defined() ? minimum(x, bounds[1]) : x, type);
  };
}

void add_onnx_arithmetic(OnnxTable& table) {
  for (const NamedUnaryOp& row : kSharedUnaryOps) {
    table.add(std::string{row.name}, 1, [&row](const OpInputs& in) { return row.function(in[0]); });
  }
  table.add("Not", 1, [](const OpInputs& in) { return logical_not(in[0]); });
  for (const auto& row : kOnnxBitwiseOps) {
    table.add_with_attrs(row.first, 2, [&row](const OnnxNode& node) { return onnx_binary_op(node, row.second); });
  }
  for (const auto& row : kOnnxComparisons) {
    const auto make = [&row](const OnnxNode& node) {
      return onnx_binary_op(node, [&row, type = node.type(0)](const Tensor& a, const Tensor& b) {
        return row.second(onnx_ordered(a, type), onnx_ordered(b, type));
      });
    };
    table.add_with_attrs(row.first, 2, make).gives({OnnxType::boolean});
  }
  for (const auto& row : {std::pair{"Add", &add}, {"Sub", &subtract}, {"Mul", &multiply}}) {
    table.add_with_attrs(row.first, 2, [row](const OnnxNode& node) {
      return onnx_binary_op(node, in_onnx_type(node.type(0), row.second));
    });
  }
  table.add_with_attrs("Div", 2, onnx_div);
  table.add_with_attrs("Mod", 2, onnx_mod);
  table.add_with_attrs("Pow", 2, onnx_pow);
  table.add_with_attrs("BitShift", 2, onnx_bit_shift);
  table.add_with_attrs("Clip", {1, 3}, onnx_clip);
  table.add("Where", 3, [](const OpInputs& in) { return where(in[0], in[1], in[2]); }).typed_like(1);

  const Arity many{1, Arity::kMany};
  table.add_with_attrs("Max", many, std::bind_front(onnx_extreme, maximum));
  table.add_with_attrs("Min", many, std::bind_front(onnx_extreme, minimum));
  table.add("Sum", many, [](const OpInputs& in) { return fold_onnx_inputs(in, add); });
  table.add("Mean", many, [](const OpInputs& in) { return fold_onnx_inputs(in, add) / in.size(); });
}

void add_onnx_signs(OnnxTable& table) {
  const auto add_typed = [&](const char* name, Tensor (*function)(const Tensor&, OnnxType)) {
    table.add_with_attrs(name, 1, [function](const OnnxNode& node) -> OnnxOp {
      return [function, type = node.type(0)](const OpInputs& in) { return function(in[0], type); };
    });
  };
  add_typed("Neg", [](const Tensor& x, OnnxType type) { return onnx_wrapped(-x, type); });
  add_typed("Abs",
            [](const Tensor& x, OnnxType type) { return type == OnnxType::uint32 ? x : onnx_wrapped(abs(x), type); });
  add_typed("Sign", [](const Tensor& x, OnnxType type) { return type == OnnxType::uint32 ? abs(sign(x)) : sign(x); });
  add_typed("BitwiseNot", [](const Tensor& x, OnnxType type) {
    if (type == OnnxType::uint64)
      throw unimplemented("a result of type uint64 does not fit int32, in which it is held");
    return onnx_wrapped(-1 - x, type);
  });
  table.add("IsNaN", 1, [](const OpInputs& in) { return is_nan(in[0]); }).gives({OnnxType::boolean});
  const auto infinities = [](const OnnxNode& node) -> OnnxOp {
    return [up = node.get("detect_positive", true), down = node.get("detect_negative", true)](const OpInputs& in) {
      const Tensor found = is_inf(in[0]);
      if (up == down) return up ? found : zeros_like(found);
      return logical_and(found, up ? in[0] > 0 : in[0] < 0);
    };
  };
  table.add_with_attrs("IsInf", 1, infinities).gives({OnnxType::boolean});
}

/// Before opset 7, a vector has one slope for each channel.
OnnxOp onnx_prelu(const OnnxNode& node) {
  return [by_channel = node.opset < 7, is_unsigned = node.type(0) == OnnxType::uint32](const OpInputs& in) {
    const Tensor& x = in[0];
    const Tensor slope = by_channel && in[1].rank() == 1 && x.rank() > 1 ? ending_at_axis(in[1], 1, x.rank()) : in[1];
    if (x.dtype() == DType::float32) return prelu(x, slope);
    return is_unsigned ? x : where(x < 0, x * slope, x);
  };
}

OnnxOp onnx_shrink(const OnnxNode& node) {
  return [bias = node.get("bias", 0.0F), limit = node.get("lambd", 0.5F), type = node.type(0)](const OpInputs& in) {
    const Tensor x = onnx_cast(in[0], type, OnnxType::float32);
    return onnx_cast(where(x < -limit, x + bias, where(x > limit, x - bias, 0)), OnnxType::float32, type);
  };
}

void add_onnx_activations(OnnxTable& table) {
  const auto add_with_alpha = [&](const char* name, float fallback, Tensor (*function)(const Tensor&, double)) {
    table.add_with_attrs(name, 1, [=](const OnnxNode& node) -> OnnxOp {
      return [function, alpha = node.get("alpha", fallback)](const OpInputs& in) { return function(in[0], alpha); };
    });
  };
  const auto scaled_swish = [](const Tensor& x, double alpha) {
    return alpha == 1 ? swish(x) : x * sigmoid(x * alpha);
  };
  add_with_alpha("LeakyRelu", 0.01F, leaky_relu);
  add_with_alpha("Swish", 1, scaled_swish);
  add_with_alpha("com.microsoft.QuickGelu", 1.702F, scaled_swish);
  add_with_alpha("ThresholdedRelu", 1, [](const Tensor& x, double alpha) { return where(x > alpha, x, 0); });
  add_with_alpha("Elu", 1,
                 [](const Tensor& x, double alpha) { return alpha == 1 ? elu(x) : leaky_relu(elu(x), alpha); });
  add_with_alpha("Celu", 1,
                 [](const Tensor& x, double alpha) { return where(x > 0, x, expm1(minimum(x, 0) / alpha) * alpha); });
  table.add_with_attrs("Selu", 1, [](const OnnxNode& node) -> OnnxOp {
    return [alpha = node.get("alpha", 1.67326319F), gamma = node.get("gamma", 1.05070102F)](const OpInputs& in) {
      return leaky_relu(elu(in[0]), alpha) * gamma;
    };
  });
  table.add_with_attrs("HardSigmoid", 1, [](const OnnxNode& node) -> OnnxOp {
    return [alpha = node.get("alpha", 0.2F), beta = node.get("beta", 0.5F)](const OpInputs& in) {
      return beta == 0.5F ? hard_sigmoid(in[0], alpha) : clip(in[0] * alpha + beta, 0, 1);
    };
  });
  table.add_with_attrs("Gelu", 1, [](const OnnxNode& node) -> OnnxOp {
    const bool approximate = node.choice("approximate", {"none", "tanh"}) == "tanh";
    return [approximate](const OpInputs& in) { return gelu(in[0], approximate); };
  });
  table.add("HardSwish", 1, [](const OpInputs& in) { return hard_swish(in[0]); });
  table.add("com.microsoft.Gelu", 1, [](const OpInputs& in) { return gelu(in[0]); });
  table.add("com.microsoft.BiasGelu", 2, [](const OpInputs& in) { return gelu(in[0] + in[1]); }).trains({1});
  table
      .add("com.microsoft.FastGelu", {1, 2},
           [](const OpInputs& in) { return gelu(in.has(1) ? in[0] + in[1] : in[0], true); })
      .trains({1});
  table.add_with_attrs("PRelu", 2, onnx_prelu).trains({1});
  table.add_with_attrs("Shrink", 1, onnx_shrink);
}

OnnxOp onnx_cast_op(const OnnxNode& node, OnnxType to) {
  node.ignore({"saturate", "round_mode"});  // They concern only floats of 8 bits.
  return [from = node.type(0), to](const OpInputs& in) { return onnx_cast(in[0], from, to); };
}

OnnxOp onnx_bit_cast(const OnnxNode& node) {
  const OnnxType from = node.type(0);
  const auto to = node.get<OnnxType>("to");
  if (bits_of(from) != bits_of(to)) {
    throw invalid_argument("to is {}, expected a type with the {} bits of {}", to_string(to), bits_of(from),
                           to_string(from));
  }
  if (from == to || (dtype_of(from) != DType::float32 && dtype_of(to) != DType::float32)) return onnx_cast_op(node, to);
  if (bits_of(to) != 32) {
    throw unimplemented("the cast is from {} to {}, expected floats of 32 bits", to_string(from), to_string(to));
  }
  return [](const OpInputs& in) { return elementwise("_BitCast", {in[0]}); };
}

void add_onnx_casts(OnnxTable& table) {
  const auto target = [](const OnnxNode& node) { return std::vector{node.get<OnnxType>("to")}; };
  table.add_with_attrs("Cast", 1, [](const OnnxNode& node) { return onnx_cast_op(node, node.get<OnnxType>("to")); })
      .typed_by(target);
  table.add_with_attrs("CastLike", 2, [](const OnnxNode& node) { return onnx_cast_op(node, node.type(1)); })
      .typed_like(1);
  table.add_with_attrs("BitCast", 1, onnx_bit_cast).typed_by(target);
}

}  // namespace

void add_math_ops(OnnxTable& table) {
  add_onnx_arithmetic(table);
  add_onnx_signs(table);
  add_onnx_activations(table);
  add_onnx_casts(table);
}

}  // namespace fragflow
