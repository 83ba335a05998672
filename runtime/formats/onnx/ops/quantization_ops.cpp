#include <string>

#include "fragflow/indexing.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/operands.h"
#include "runtime/formats/onnx/ops/quantization.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/views.h"
#include "runtime/ops/windows.h"

// The ops that quantise and dequantise, and ONNX Runtime's that have a float op between the two.

namespace fragflow {
namespace {

/// Lays out the scale and the zero point of `QuantizeLinear` and `DequantizeLinear`.
class OnnxGranularity {
 public:
  explicit OnnxGranularity(const OnnxNode& node) : axis_{node.get("axis", 1)}, block_{node.get("block_size", 0)} {
    expect_at_least("block_size", block_, 0);
  }

  Tensor operator()(const OpInputs& in, int index) const {
    const Shape& shape = in[0].shape();
    if (block_ == 0 || !in.has(index) || in[index].elements() == 1) return onnx_per_axis(in, index, shape, axis_);
    const int length = shape[normalize_axis("axis", axis_, shape.rank())];
    expect_shape(index == 1 ? "the scale" : "the zero point", in[index],
                 with_length(shape, axis_, ceil_div(length, block_)));
    return gather(in[index], floor_divide(in.positions(length), block_), {.axis = axis_});
  }

 private:
  int axis_;
  int block_;
};

/// The attribute `output_dtype`, in which 0 stands for none.
OnnxType onnx_output_dtype(const OnnxNode& node, OnnxType fallback) {
  return node.get("output_dtype", 0) == 0 ? fallback : node.get<OnnxType>("output_dtype");
}

std::vector<OnnxType> quantize_linear_type(const OnnxNode& node) {
  const OnnxType type = onnx_output_dtype(node, node.has_input(2) ? node.type(2) : OnnxType::uint8);
  if (node.has_input(2) && type != node.type(2)) {
    throw invalid_argument("output_dtype is {}, expected the zero point's {}", to_string(type),
                           to_string(node.type(2)));
  }
  return {expect_onnx_quantized("y", type, 16)};
}

OnnxOp onnx_quantize_linear(const OnnxNode& node) {
  node.ignore({"saturate", "precision"});  // The first concerns only floats of 8 bits.
  return [laid_out = OnnxGranularity{node}, type = quantize_linear_type(node)[0]](const OpInputs& in) {
    const Tensor x = cast(in[0], DType::float32);
    return onnx_levels((bits_of(type) > 8 ? widen(x) : x) / cast(laid_out(in, 1), DType::float32), laid_out(in, 2),
                       type);
  };
}

OnnxOp onnx_dequantize_linear(const OnnxNode& node) {
  expect_onnx_quantized("x", node.type(0), is_signed(node.type(0)) ? 32 : 16);
  return [laid_out = OnnxGranularity{node}](const OpInputs& in) {
    return onnx_centered(in[0], laid_out(in, 2)) * laid_out(in, 1);
  };
}

/// Unlike a zero point, a scale must be there.
Tensor tensor_scale_input(const OpInputs& in, int index) {
  if (!in.has(index)) throw invalid_argument("input {} is missing, expected a scale", index);
  return onnx_per_tensor(in, index);
}

/// The real values of input `index`, whose scale and zero point are the next two inputs.
Tensor dequantized_input(const OpInputs& in, int index) {
  return onnx_centered(in[index], onnx_per_tensor(in, index + 2)) * tensor_scale_input(in, index + 1);
}

/// `y` quantised by the scale that is input `index`, and the zero point that is the next input.
Tensor requantized(const Tensor& y, const OpInputs& in, int index, OnnxType type) {
  return onnx_levels(y / tensor_scale_input(in, index), onnx_per_tensor(in, index + 1), type);
}

/// Adds a float op of this many inputs, each with a scale and an optional zero point. Those of the result come last.
void add_requantizing(OnnxTable& table, const std::string& name, int operands, const decltype(OnnxRow::make)& make) {
  const int scale = 3 * operands;
  table.add_with_attrs("com.microsoft.QLinear" + name, {2, scale + 2}, [=](const OnnxNode& node) -> OnnxOp {
    return [scale, op = make(node), type = expect_onnx_quantized("the input", node.type(0))](const OpInputs& in) {
      OpInputs floats{in.backend};
      for (int index = 0; index < scale; index += 3) floats.tensors.push_back(dequantized_input(in, index));
      return requantized(op(floats)[0], in, scale, type);
    };
  });
}

/// The standard op of this name.
decltype(OnnxRow::make) standard_onnx_op(const std::string& name) {
  return [name](const OnnxNode& node) { return onnx_table().at(name).make(node); };
}

OnnxOp pool_in_either_format(const std::string& name, const OnnxNode& node) {
  const DataFormat format = node.get("channels_last", false) ? DataFormat::channels_last : DataFormat::channels_first;
  return [format, pool = standard_onnx_op(name)(node)](const OpInputs& in) {
    if (format == DataFormat::channels_first) return pool(in)[0];
    expect_min_rank("X", in[0].shape(), 3);
    const Tensor y = pool({in.backend, {from_channels_last(in[0], DataFormat::channels_first)}})[0];
    return to_channels_last(y, DataFormat::channels_first);
  };
}

void add_requantizing_ops(OnnxTable& table) {
  const auto combining = [](Tensor (*function)(const Operand&, const Operand&)) {
    return [function](const OnnxNode&) -> OnnxOp {
      return [function](const OpInputs& in) { return function(in[0], in[1]); };
    };
  };
  add_requantizing(table, "Add", 2, combining(add));
  add_requantizing(table, "Mul", 2, combining(multiply));
  for (const char* name : {"Sigmoid", "LeakyRelu"}) add_requantizing(table, name, 1, standard_onnx_op(name));
  // The standard op would take the scale for its list of axes, and the real values for bytes.
  add_requantizing(table, "ReduceMean", 1, [](const OnnxNode& node) -> OnnxOp {
    return [axes = node.get<std::vector<int>>("axes", {}), keep = node.get("keepdims", true)](const OpInputs& in) {
      return mean(in[0], axes.empty() ? Axes::all() : Axes{axes}, keep);
    };
  });
  for (const char* name : {"AveragePool", "GlobalAveragePool"}) {
    add_requantizing(table, name, 1, std::bind_front(pool_in_either_format, name));
  }
  add_requantizing(table, "Softmax", 1, [](const OnnxNode& node) -> OnnxOp {
    return [axis = node.get("axis", -1), flattens = node.get<int>("opset") < 13](const OpInputs& in) {
      if (!flattens) return softmax(in[0], axis);
      const Shape& shape = in[0].shape();
      const int first = normalize_axis("axis", axis, shape.rank());
      return reshape(softmax(reshape(in[0], {span_of(shape, 0, first), span_of(shape, first, shape.rank())})), shape);
    };
  });

  const auto join = [](const OnnxNode& node) -> OnnxOp {
    return [axis = node.get<int>("axis"), type = expect_onnx_quantized("Y", node.type(1))](const OpInputs& in) {
      Tensors parts;
      for (int index = 2; index < in.size(); index += 3)
        parts.push_back(requantized(dequantized_input(in, index), in, 0, type));
      return concat(parts, axis);
    };
  };
  table.add_with_attrs("com.microsoft.QLinearConcat", {5, Arity::kMany}, join).typed_like(1);
  const auto pick = [](const OnnxNode& node) -> OnnxOp {
    return [type = expect_onnx_quantized("X", node.type(1))](const OpInputs& in) {
      return requantized(where(in[0], dequantized_input(in, 1), dequantized_input(in, 4)), in, 7, type);
    };
  };
  table.add_with_attrs("com.microsoft.QLinearWhere", 9, pick).typed_like(1);
}

}  // namespace

Tensor onnx_centered(const Tensor& x, const Tensor& zero_point) {
  return cast(zero_point.defined() ? x - zero_point : x, DType::float32);
}

Tensor onnx_levels(const Tensor& scaled, const Tensor& zero_point, OnnxType type) {
  const OnnxLimits limits{type};
  const Tensor level = zero_point.defined() ? round(scaled) + cast(zero_point, DType::float32) : round(scaled);
  return cast(clip(level, limits.least, limits.most), DType::int32);
}

Tensors onnx_dynamic_quantize(const OpInputs& in) {
  const Tensor low = minimum(widen(min(in[0])), 0);
  const Tensor range = maximum(widen(max(in[0])), 0) - low;
  const Tensor scale = where(range == 0, 1, range / 255);
  const Tensor zero_point = onnx_levels(-low / scale, {}, OnnxType::uint8);
  return {onnx_levels(in[0] / scale, zero_point, OnnxType::uint8), scale, zero_point};
}

Tensor onnx_per_axis(const OpInputs& in, int index, const Shape& shape, int axis) {
  if (!in.has(index) || in[index].elements() == 1) return onnx_per_tensor(in, index);
  expect_shape(fmt::format("input {}", index), in[index], {shape[normalize_axis("axis", axis, shape.rank())]});
  return ending_at_axis(in[index], axis, shape.rank());
}

Tensor onnx_per_tensor(const OpInputs& in, int index) {
  if (!in.has(index) || in[index].rank() == 0) return in.optional(index);
  expect_shape(fmt::format("input {}", index), in[index], with_rank({}, in[index].rank()));
  return reshape(in[index], {});
}

OnnxType expect_onnx_quantized(std::string_view name, OnnxType type, int most_bits) {
  if (dtype_of(type) == DType::int32 && bits_of(type) <= most_bits) return type;
  throw invalid_argument("{} has type {}, expected an integer of at most {} bits", name, to_string(type), most_bits);
}

void add_quantization_ops(OnnxTable& table) {
  for (const std::string domain : {"", "com.microsoft."}) {
    table.add_with_attrs(domain + "QuantizeLinear", {2, 3}, onnx_quantize_linear).typed_by(quantize_linear_type);
    table.add_with_attrs(domain + "DequantizeLinear", {2, 3}, onnx_dequantize_linear)
        .typed_by([](const OnnxNode& node) { return std::vector{onnx_output_dtype(node, node.type(1))}; });
  }
  table.add("DynamicQuantizeLinear", 1, onnx_dynamic_quantize)
      .gives({OnnxType::uint8, OnnxType::float32, OnnxType::uint8});
  add_quantized_products(table);
  add_requantizing_ops(table);
}

}  // namespace fragflow
