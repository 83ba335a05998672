#include <algorithm>
#include <cmath>
#include <set>

#include "base/shapes.h"
#include "fragflow/fft.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/tflite/ops/op_table.h"
#include "runtime/formats/tflite/quantization.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/moving.h"

// Elementwise maths, changes of type, reductions, transforms and random numbers.

namespace fragflow::tflite {
namespace {

constexpr std::pair<std::string_view, std::string_view> kMathTwins[] = {
    {"ABS", "Abs"},
    {"ADD_N", "AddN"},
    {"ARG_MAX", "ArgMax"},
    {"ARG_MIN", "ArgMin"},
    {"ATAN2", "Atan2"},
    {"BITWISE_XOR", "BitwiseXor"},
    {"CEIL", "Ceil"},
    {"COMPLEX_ABS", "ComplexAbs"},
    {"COS", "Cos"},
    {"ELU", "Elu"},
    {"EQUAL", "Equal"},
    {"EXP", "Exp"},
    {"FLOOR", "Floor"},
    {"FLOOR_DIV", "FloorDiv"},
    {"FLOOR_MOD", "FloorMod"},
    {"GREATER", "Greater"},
    {"GREATER_EQUAL", "GreaterEqual"},
    {"IMAG", "Imag"},
    {"LESS", "Less"},
    {"LESS_EQUAL", "LessEqual"},
    {"LOG", "Log"},
    {"LOGICAL_AND", "LogicalAnd"},
    {"LOGICAL_NOT", "LogicalNot"},
    {"LOGICAL_OR", "LogicalOr"},
    {"LOGISTIC", "Sigmoid"},
    {"LOG_SOFTMAX", "LogSoftmax"},
    {"MAXIMUM", "Maximum"},
    {"MINIMUM", "Minimum"},
    {"NEG", "Neg"},
    {"NOT_EQUAL", "NotEqual"},
    {"POW", "Pow"},
    {"PRELU", "Prelu"},
    {"RANDOM_STANDARD_NORMAL", "RandomStandardNormal"},
    {"RANDOM_UNIFORM", "RandomUniform"},
    {"REAL", "Real"},
    {"RELU", "Relu"},
    {"RELU6", "Relu6"},
    {"ROUND", "Round"},
    {"RSQRT", "Rsqrt"},
    {"SELECT", "Select"},
    {"SELECT_V2", "SelectV2"},
    {"SIGN", "Sign"},
    {"SIN", "Sin"},
    {"SQRT", "Sqrt"},
    {"SQUARE", "Square"},
    {"SQUARED_DIFFERENCE", "SquaredDifference"},
    {"TANH", "Tanh"},
    {"ZEROS_LIKE", "ZerosLike"},
};

void add_arithmetic_row(RowTable& table, std::string_view name, std::string_view twin, OptionsKind kind) {
  table.add(name, 2,
            [=](const Operator& op) { return activated(tensorflow_op(twin, op), activation_in(op.options(kind), 0)); });
}

/// An op that sees a quantised tensor's stored integers, and gives such integers.
Op on_stored_values(const Operator& op, Op inner) {
  return [inner = std::move(inner), from = op.input(0) != nullptr ? op.input(0)->quantization : nullptr,
          to = op.outputs[0]->quantization](OpInputs& in) {
    if (from) in.tensors[0] = stored_values(in[0], *from);
    const Tensor y = inner(in)[0];
    return to ? real_values(y, *to) : y;
  };
}

Op cast_to(const ElementType& type, const Operator& op) {
  return tensorflow_op("Cast", op, {{"DstT", type_attr(type)}});
}

/// A wider element becomes a last axis of narrower ones, the lowest bits first, and the other way round.
Op bitcast_op(const Operator& op) {
  if (op.input(0) == nullptr) throw invalid_argument("input 0 is missing");
  const ElementType& from = *op.input(0)->type;
  const ElementType& to = *op.outputs[0]->type;
  for (const ElementType* type : {&from, &to}) {
    if (type->name == "float32" || (type->dtype == DType::int32 && type->bits >= 8 && type->bits <= 32)) continue;
    throw unimplemented("one type is {}, expected float32 or integers of 8 to 32 bits", type->name);
  }
  return [from, to, narrowed = cast_to(to, op)](OpInputs& in) {
    Tensor words = from.dtype == DType::float32 ? elementwise("_BitCast", {in[0]}) : in[0];
    const int part = std::min(from.bits, to.bits);
    HostTensor places = HostTensor::list({});
    for (int bit = 0; bit < std::max(from.bits, to.bits); bit += part, ++places.shape[0])
      places.ints.push_back(1 << bit);
    if (from.bits > to.bits) words = floor_divide(expand_dims(words, -1), in.constant(places));
    if (from.bits < to.bits) {
      expect_shape("x", words, with_length(words.shape(), -1, places.shape[0]));
      words = sum(mod(words, 1 << part) * in.constant(places), -1);
    }
    if (to.dtype == DType::float32) return elementwise("_BitCast", {words});
    in.tensors = {words};
    return narrowed(in)[0];
  };
}

/// It rounds, as nothing else in a graph does, but passes the gradient on.
Op quantize_op(const Operator& op) {
  const std::shared_ptr<const Quantization> levels = op.outputs[0]->quantization;
  if (!levels)
    throw unimplemented("the result is {} without a scale, expected 8 or 16 bits with one", op.outputs[0]->type->name);
  return
      [levels](OpInputs& in) { return straight_through(real_values(stored_values(in[0], *levels), *levels), in[0]); };
}

void add_conversion_rows(RowTable& table) {
  table.add("CAST", 1, [](const Operator& op) { return on_stored_values(op, cast_to(*op.outputs[0]->type, op)); });
  table.add("BITCAST", 1, [](const Operator& op) { return on_stored_values(op, bitcast_op(op)); });
  table.add("QUANTIZE", 1, quantize_op);
  // Their operands are dense and real already.
  for (const std::string_view name : {"DEQUANTIZE", "DENSIFY"})
    table.add_plain(name, 1, [](OpInputs& in) { return in[0]; });
  table.add_twin("FAKE_QUANT", "FakeQuantWithMinMaxArgs", [](const Operator& op) {
    const Table options = op.options(OptionsKind::fake_quant);
    return Attrs{{"min", options.scalar<float>(0)},
                 {"max", options.scalar<float>(1)},
                 {"num_bits", options.scalar<int>(2)},
                 {"narrow_range", options.scalar<bool>(3)}};
  });
}

void add_activation_rows(RowTable& table) {
  table.add_plain("RELU_0_TO_1", 1, [](OpInputs& in) { return clip(in[0], 0, 1); });
  table.add_plain("RELU_N1_TO_1", 1, [](OpInputs& in) { return clip(in[0], -1, 1); });
  table.add_plain("HARD_SWISH", 1, [](OpInputs& in) { return hard_swish(in[0]); });
  table.add_twin("LEAKY_RELU", "LeakyRelu", [](const Operator& op) {
    return Attrs{{"alpha", op.options(OptionsKind::leaky_relu).scalar<float>(0)}};
  });
  table.add("GELU", 1, [](const Operator& op) -> Op {
    return [approximate = op.options(OptionsKind::gelu).scalar<bool>(0)](OpInputs& in) {
      return gelu(in[0], approximate);
    };
  });
  table.add("SOFTMAX", 1, [](const Operator& op) -> Op {
    return [beta = op.options(OptionsKind::softmax).scalar<float>(0)](OpInputs& in) {
      return softmax(beta == 1 ? in[0] : in[0] * beta);
    };
  });
}

/// An axis may be listed twice, and a scalar takes any.
Op reduction_op(std::string_view twin, const Operator& op) {
  const bool keeps = op.options(OptionsKind::reducer).scalar<bool>(0);
  return [reduce = tensorflow_op(twin, op, {{"keep_dims", keeps}})](OpInputs& in) {
    std::set<int> axes;
    for (const int axis : in[0].rank() > 0 ? in.ints(1) : std::vector<int>{})
      axes.insert(normalize_axis("axis", axis, in[0].rank()));
    in.tensors[1] = in.constant(HostTensor::list({axes.begin(), axes.end()}));
    return reduce(in);
  };
}

/// Each of the last two axes is first cut or padded to its length.
Tensor rfft2d(const OpInputs& in) {
  const std::vector<int> lengths = in.ints(1, 2);
  expect_min_rank("x", in[0].shape(), 2);
  expect_at_least("fft_length", lengths[0], 1);
  const Tensor rows = rfft(cut_or_padded(in[0], -2, lengths[0]), lengths[1]);
  return lengths[0] == 1 ? rows : swapped_with_last(fft(swapped_with_last(rows, -2)), -2);
}

}  // namespace

void add_math_rows(RowTable& table) {
  for (const auto& [name, twin] : kMathTwins) table.add_twin(name, twin);
  add_arithmetic_row(table, "ADD", "Add", OptionsKind::add);
  add_arithmetic_row(table, "SUB", "Sub", OptionsKind::sub);
  add_arithmetic_row(table, "MUL", "Mul", OptionsKind::mul);
  add_arithmetic_row(table, "DIV", "Div", OptionsKind::div);
  table.add_twin("RIGHT_SHIFT", "RightShift", [](const Operator& op) {
    return Attrs{{"T", type_attr(*op.outputs[0]->type)}};
  });
  add_conversion_rows(table);
  add_activation_rows(table);
  for (const auto& [name, twin] : {std::pair{"MEAN", "Mean"},
                                   {"SUM", "Sum"},
                                   {"REDUCE_ALL", "All"},
                                   {"REDUCE_ANY", "Any"},
                                   {"REDUCE_MAX", "Max"},
                                   {"REDUCE_MIN", "Min"},
                                   {"REDUCE_PROD", "Prod"}}) {
    table.add(name, 2, std::bind_front(reduction_op, twin));
  }
  table.add_twin("CUMSUM", "Cumsum", [](const Operator& op) {
    const Table options = op.options(OptionsKind::cumsum);
    return Attrs{{"exclusive", options.scalar<bool>(0)}, {"reverse", options.scalar<bool>(1)}};
  });
  table.add_twin("BUCKETIZE", "Bucketize", [](const Operator& op) {
    return Attrs{{"boundaries", op.options(OptionsKind::bucketize).list<float>(0)}};
  });
  table.add_plain("RFFT2D", 2, rfft2d);
}

}  // namespace fragflow::tflite
