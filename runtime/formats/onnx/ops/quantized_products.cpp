#include <algorithm>

#include "fragflow/matmul.h"
#include "runtime/formats/onnx/ops/convolution.h"
#include "runtime/formats/onnx/ops/operands.h"
#include "runtime/formats/onnx/ops/quantization.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/views.h"

// Convolutions and matrix products of 8-bit integers. They run in floats, which hold every sum up to 2^24. Where the
// sums themselves are the result, the work is cut into parts that stay below that.

namespace fragflow {
namespace {

/// How many times a sum can take the greatest distance of a byte from its zero point.
constexpr int kExactByteSums = (1 << 24) / 255;

/// The second factor, with a width that keeps the sums in 32 bits under half precision too.
Tensor centered_weights(const Tensor& w, const Tensor& zero_point) {
  return widen(onnx_centered(w, zero_point), Width::pinned);
}

/// A scale or a zero point of a matrix. A vector has one value for each row (axis -2) or for each column (axis -1).
Tensor per_matrix_line(const OpInputs& in, int index, int matrix, int axis) {
  const Shape& shape = in[matrix].shape();
  if (!in.has(index) || in[index].rank() < 2 || in[index].elements() == 1) {
    return shape.rank() < 2 ? onnx_per_tensor(in, index) : onnx_per_axis(in, index, shape, axis);
  }
  expect_min_rank("a matrix", shape, 2);
  expect_broadcast(fmt::format("input {}", index), in[index].shape(), with_length(shape, axis == -1 ? -2 : -1, 1));
  return in[index];
}

Tensor exact_byte_product(const Tensor& a, const Tensor& b) {
  constexpr int kTerms = 256;
  static_assert(kTerms * 255 <= kExactByteSums);
  const int inner = a.rank() < 2 || b.rank() < 2 || a.shape()[-1] != b.shape()[-2] ? 0 : a.shape()[-1];
  if (inner <= kTerms) return cast(matmul(a, b), DType::int32);
  Tensor total;
  for (int begin = 0, length = 0; begin < inner; begin += length) {
    length = std::min(kTerms, inner - begin);
    const Tensor part = cast(matmul(slice_axis(a, -1, begin, length), slice_axis(b, -2, begin, length)), DType::int32);
    total = total.defined() ? total + part : part;
  }
  return total;
}

void expect_byte_factors(const OnnxNode& node, int second) {
  expect_onnx_quantized("the first factor", node.type(0));
  expect_onnx_quantized("the second factor", node.type(second));
}

OnnxOp onnx_matmul_integer(const OnnxNode& node) {
  expect_byte_factors(node, 1);
  return [](const OpInputs& in) {
    return onnx_matrix_product(onnx_centered(in[0], per_matrix_line(in, 2, 0, -2)),
                               centered_weights(in[1], per_matrix_line(in, 3, 1, -1)), exact_byte_product);
  };
}

/// Where a quantised matrix and its parameters are among the inputs.
struct QuantizedInputs {
  int values;
  int scale;
  int zero_point;
};

/// The product of two quantised matrices, in units of `unit`.
Tensor scaled_byte_product(const OpInputs& in, const QuantizedInputs& a, const QuantizedInputs& b,
                           const Tensor& unit = {}) {
  Tensor scale = per_matrix_line(in, a.scale, a.values, -2) * per_matrix_line(in, b.scale, b.values, -1);
  if (unit.defined()) scale = scale / unit;
  return onnx_matrix_product(onnx_centered(in[a.values], per_matrix_line(in, a.zero_point, a.values, -2)),
                             centered_weights(in[b.values], per_matrix_line(in, b.zero_point, b.values, -1)),
                             [&](const Tensor& left, const Tensor& right) { return matmul(left, right) * scale; });
}

OnnxOp onnx_qlinear_matmul(const OnnxNode& node) {
  expect_byte_factors(node, 3);
  return [type = expect_onnx_quantized("y", node.type(7))](const OpInputs& in) {
    return onnx_levels(scaled_byte_product(in, {0, 1, 2}, {3, 4, 5}, onnx_per_tensor(in, 6)), onnx_per_tensor(in, 7),
                       type);
  };
}

Tensor matmul_integer_to_float(const OpInputs& in) {
  const Tensor y = scaled_byte_product(in, {0, 2, 4}, {1, 3, 5});
  return in.has(6) ? y + in[6] : y;
}

/// Its inputs are A, B, B's scale and zero point, and a bias.
Tensor dynamic_quantize_matmul(const OpInputs& in) {
  const Tensors a = onnx_dynamic_quantize(in);
  return matmul_integer_to_float({in.backend, {a[0], in[1], a[1], in[2], a[2], in.optional(3), in.optional(4)}});
}

/// Without a scale for the result, it gives floats.
std::vector<OnnxType> onnx_qgemm_type(const OnnxNode& node) {
  return {node.has_input(7) ? expect_onnx_quantized("y_zero_point", node.type(8)) : OnnxType::float32};
}

OnnxOp onnx_qgemm(const OnnxNode& node) {
  expect_byte_factors(node, 3);
  const MatMulOptions options{node.get("transA", false), node.get("transB", false)};
  return [options, alpha = node.get("alpha", 1.0F), type = onnx_qgemm_type(node)[0]](const OpInputs& in) {
    expect_rank("A", in[0].shape(), 2);
    expect_rank("B", in[3].shape(), 2);
    Tensor sums =
        matmul(onnx_centered(in[0], onnx_per_tensor(in, 2)),
               centered_weights(in[3], onnx_per_axis(in, 5, in[3].shape(), options.transpose_b ? 0 : 1)), options);
    if (in.has(6)) {
      expect_broadcast("C", in[6].shape(), sums.shape());
      sums = sums + cast(in[6], DType::float32);
    }
    const Tensor scale = alpha * onnx_per_tensor(in, 1) * onnx_per_axis(in, 4, sums.shape(), 1);
    if (!in.has(7)) return sums * scale;
    return onnx_levels(sums * (scale / onnx_per_tensor(in, 7)), onnx_per_tensor(in, 8), type);
  };
}

/// A large filter is applied digit by digit, in a base that keeps each sum exact.
OnnxOp onnx_conv_integer(const OnnxNode& node) {
  expect_byte_factors(node, 1);
  return [convolve = OnnxConvolution{node}](const OpInputs& in) {
    const Tensor x = onnx_centered(in[0], onnx_per_tensor(in, 2));
    const int terms = std::max(span_of(in[1].shape(), 0, in[1].rank() - 1), 1);
    if (terms > kExactByteSums) {
      throw resource_exhausted("w has {} values for each output, past the limit of {}", terms, kExactByteSums);
    }
    const int base = kExactByteSums / terms + 1;
    const Tensor filter = centered_weights(in[1], onnx_per_axis(in, 3, in[1].shape(), -1));
    const Tensor signs = sign(filter);
    Tensor total;
    for (int place = 1; place <= 255; place *= base) {
      const Tensor digits = base > 255 ? filter : mod(floor_divide(abs(filter), place), base) * signs;
      const Tensor part = cast(convolve(x, digits), DType::int32) * place;
      total = total.defined() ? total + part : part;
    }
    return total;
  };
}

OnnxOp onnx_qlinear_conv(const OnnxNode& node) {
  expect_byte_factors(node, 3);
  return [convolve = OnnxConvolution{node}, type = expect_onnx_quantized("y", node.type(7))](const OpInputs& in) {
    const Tensor sums = convolve(onnx_centered(in[0], onnx_per_tensor(in, 2)),
                                 centered_weights(in[3], onnx_per_axis(in, 5, in[3].shape(), -1)),
                                 in.has(8) ? cast(in[8], DType::float32) : Tensor{});
    const Tensor scale = onnx_per_tensor(in, 1) * onnx_per_axis(in, 4, sums.shape(), 1) / onnx_per_tensor(in, 6);
    return onnx_levels(sums * scale, onnx_per_tensor(in, 7), type);
  };
}

}  // namespace

void add_quantized_products(OnnxTable& table) {
  table.add_with_attrs("MatMulInteger", {2, 4}, onnx_matmul_integer).gives({OnnxType::int32});
  table.add_with_attrs("QLinearMatMul", 8, onnx_qlinear_matmul).typed_like(7);
  table.add_with_attrs("ConvInteger", {2, 4}, onnx_conv_integer)
      .gives({OnnxType::int32})
      .with_filter(convolution_filter(1));
  table.add_with_attrs("QLinearConv", {8, 9}, onnx_qlinear_conv).typed_like(7).with_filter(convolution_filter(3));
  table.add_with_attrs("com.microsoft.QGemm", {6, 9}, onnx_qgemm).typed_by(onnx_qgemm_type);
  table.add("com.microsoft.MatMulIntegerToFloat", {4, 7}, matmul_integer_to_float).typed_like(2);
  table.add("com.microsoft.DynamicQuantizeMatMul", {3, 5}, dynamic_quantize_matmul);
}

}  // namespace fragflow
