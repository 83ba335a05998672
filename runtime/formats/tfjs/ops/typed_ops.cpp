#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/formats/common/integers.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/views.h"

// Ops whose result depends on which of TensorFlow's types int32 or float32 stands in for. Integers of fewer than 32
// bits wrap round. Those that are wider, or have 32 bits and no sign, are checked wherever they can leave int32.

namespace fragflow {
namespace {

constexpr double kInt32End = 0x1p31;

/// A float with fewer digits, by Veltkamp's splitting: with c = x (2^k + 1), c - (c - x) is x less its last k bits.
Tensor without_last_bits(const Tensor& x, int bits) {
  const Tensor spread = x * (std::exp2(bits) + 1);
  return spread - (spread - x);
}

Tensor rounded_to_16_bits(const Tensor& x, const HeldType& type) {
  const Tensor size = abs(x);
  if (type.name == "DT_BFLOAT16") {
    const Tensor large = without_last_bits(x * 0x1p-20, 16) * 0x1p20;
    return where(is_finite(x), where(size > 1, large, without_last_bits(x, 16)), x);
  }
  constexpr double kHalfOverflow = 65520;
  const Tensor finite = where(size < 0x1p-14, round(x * 0x1p24) * 0x1p-24, without_last_bits(x, 13));
  return where(size >= kHalfOverflow, x * std::numeric_limits<double>::infinity(), finite);
}

Tensor cast_to_held(const Tensor& x, const HeldType& type) {
  Tensor y = cast(x, type.dtype);
  if (type.dtype != DType::int32) {
    return type.bits == 16 ? straight_through(rounded_to_16_bits(widen(y), type), y) : y;
  }
  if (x.dtype() == DType::boolean) return y;
  if (type.bits < 32) return wrapped_integers(y, type.bits, type.is_unsigned);
  if (x.dtype() == DType::int32) return type.is_unsigned ? checked_integers(y, y >= 0, type.name) : y;
  // Halved, so that the bound is a number that shape arithmetic takes.
  const Tensor half = widen(cast(x, DType::float32)) * 0.5;
  const Tensor above_least = type.is_unsigned ? half > -0.5 : half >= -kInt32End / 2;
  return checked_integers(y, logical_and(above_least, half < kInt32End / 2), type.name);
}

Op cast_op(const Attrs& attrs) {
  const std::optional<HeldType> type = attrs.held_type("DstT");
  const DType dtype = attrs.get<DType>("DstT");
  if (type && dtype == DType::float32 && type->bits == 16 && attrs.get("Truncate", false)) {
    throw unimplemented("Truncate is true, expected a cast to {} that rounds", type->name);
  }
  return [type, dtype](OpInputs& in) { return type ? cast_to_held(in[0], *type) : cast(in[0], dtype); };
}

/// As in TensorFlow on a CPU, the count stops at one less than the type's bits.
Op shift_op(bool to_left, const Attrs& attrs) {
  return [to_left, most = attrs.held_type("T").value_or(HeldType{}).bits - 1](OpInputs& in) {
    if (to_left) return in[0] * pow(2, clip(in[1], 0, most));
    return shifted_right(in[0], clip(in[1], 0, std::min(most, 31)));
  };
}

}  // namespace

// A result that wrapped round is off by a multiple of 2^32, which the same op in floats shows.
Op in_integer_type(Op op, unsigned arithmetic_inputs, const HeldType& type) {
  return [op = std::move(op), arithmetic_inputs, type](OpInputs& in) {
    const Tensor y = op(in)[0];
    if (type.bits < 32) return wrapped_integers(y, type.bits, type.is_unsigned);
    OpInputs floats = in;
    for (int i = 0; i < in.size(); ++i) {
      if ((arithmetic_inputs >> std::min(i, 31) & 1U) != 0)
        floats.tensors[i] = widen(cast(in[i], DType::float32), Width::pinned);
    }
    const Tensor fits = abs(op(floats)[0] - cast(y, DType::float32)) < kInt32End / 2;
    return checked_integers(y, type.is_unsigned ? logical_and(fits, y >= 0) : fits, type.name);
  };
}

Op double_cast_op(const Attrs& second, const Attrs& first) {
  const std::optional<HeldType> between = first.held_type("DstT");
  if (!between || between->dtype != DType::int32 || between->bits < 32 || !second.contains("DstT")) return {};
  const DType dtype = second.get<DType>("DstT");
  const std::optional<HeldType> target = second.held_type("DstT");
  if (target && target->dtype == DType::int32 && target->bits >= 32) return {};
  return [between = *between, dtype, finish = cast_op(second)](OpInputs& in) {
    const Tensor& x = in[1];
    const double count = std::exp2(between.bits);
    const auto unsigned_value = [&](const Tensor& y) { return between.is_unsigned ? where(y < 0, y + count, y) : y; };
    if (x.dtype() == DType::int32) {
      in.tensors[0] = dtype == DType::int32 ? x : unsigned_value(cast(x, DType::float32));
    } else if (x.dtype() == DType::float32 && dtype != DType::int32) {
      const Tensor whole = truncated(widen(x));
      // What no 64-bit integer holds becomes what it does on x86.
      const Tensor wide = where(abs(whole) < (between.name == "DT_UINT64" ? 0x1p64 : 0x1p63), whole, -0x1p63);
      in.tensors[0] = between.bits == 32 ? mod(wide, count) : unsigned_value(wide);
    }
    return finish(in);
  };
}

void add_typed_ops(OpTable& table) {
  table.add_with_attrs("Cast", 1, cast_op);
  table.add_with_attrs("LeftShift", 2, std::bind_front(shift_op, true));
  table.add_with_attrs("RightShift", 2, std::bind_front(shift_op, false));
  table.add("Invert", 1, [](OpInputs& in) { return -1 - in[0]; });

  const auto mark = [&](unsigned inputs, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) table.at(name).arithmetic_inputs = inputs;
  };
  mark(~0U, {"Abs", "Add", "AddN", "AddV2", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "BiasAdd", "BiasAddV1",
             "Einsum", "Invert", "LeftShift", "MatMul", "Mul", "Neg", "Pow", "Square", "SquaredDifference", "Sub"});
  mark(0b001, {"Cumprod", "Cumsum", "EuclideanNorm", "Prod", "SegmentSum", "Sum", "UnsortedSegmentSum"});
  mark(0b010, {"ScatterNd"});
  mark(0b101, {"TensorScatterAdd", "TensorScatterSub"});
}

}  // namespace fragflow
