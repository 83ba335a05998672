#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/ops/operands.h"

// Ops that draw random numbers.

namespace fragflow {
namespace {

/// With a seed, each run gives the same numbers.
std::optional<std::uint64_t> onnx_seed(const OnnxNode& node) {
  if (!node.has("seed")) return {};
  return std::bit_cast<std::uint32_t>(node.get<float>("seed"));
}

std::vector<OnnxType> onnx_random_type(const OnnxNode& node) {
  return {node.get("dtype", node.has_input(0) ? node.type(0) : OnnxType::float32)};
}

/// The shape is an attribute, or that of the input.
OnnxOp onnx_random(bool is_normal, const OnnxNode& node) {
  const OnnxType type = onnx_random_type(node)[0];
  if (dtype_of(type) != DType::float32) throw invalid_argument("dtype is {}, expected a float", to_string(type));
  const Shape fixed = node.has_input(0) ? Shape{} : node.get<std::vector<int>>("shape");
  const float first = node.get(is_normal ? "mean" : "low", 0.0F);
  const float second = node.get(is_normal ? "scale" : "high", 1.0F);
  return [=, seed = onnx_seed(node)](const OpInputs& in) {
    const Shape& shape = in.has(0) ? in[0].shape() : fixed;
    return is_normal ? in.backend.random_normal(shape, {first, second, seed})
                     : in.backend.random_uniform(shape, {.low = first, .high = second, .seed = seed});
  };
}

/// It drops nothing unless its own input or attribute asks for training.
OnnxOp onnx_dropout_op(const OnnxNode& node) {
  const double stated_ratio = node.get("ratio", 0.5F);
  const double fixed_ratio = denies_test_mode(node) ? stated_ratio : 0;
  const std::optional<std::uint64_t> seed = node.find<std::int64_t>("seed");
  const DType mask_dtype = node.opset < 10 ? DType::float32 : DType::boolean;
  return [seed, fixed_ratio, mask_dtype, gives_mask = node.wants(1)](const OpInputs& in) {
    const Tensor& x = in[0];
    const double ratio = !in.has(2) || in.number(2) == 0 ? fixed_ratio : in.has(1) ? in.number(1) : 0.5;
    if (!(ratio >= 0 && ratio < 1)) throw invalid_argument("ratio is {}, expected at least 0 and below 1", ratio);
    if (ratio == 0) return Tensors{x, gives_mask ? in.backend.ones(x.shape(), mask_dtype) : Tensor{}};
    const Tensor kept = in.backend.random_uniform(x.shape(), {.seed = seed}) >= ratio;
    return Tensors{where(kept, x / (1 - ratio), 0), cast(kept, mask_dtype)};
  };
}

}  // namespace

void add_random_ops(OnnxTable& table) {
  table.add_with_attrs("RandomNormal", 0, std::bind_front(onnx_random, true)).typed_by(onnx_random_type);
  table.add_with_attrs("RandomNormalLike", 1, std::bind_front(onnx_random, true)).typed_by(onnx_random_type);
  table.add_with_attrs("RandomUniform", 0, std::bind_front(onnx_random, false)).typed_by(onnx_random_type);
  table.add_with_attrs("RandomUniformLike", 1, std::bind_front(onnx_random, false)).typed_by(onnx_random_type);
  const auto coin = [](const OnnxNode& node) -> OnnxOp {
    return [dtype = dtype_of(onnx_random_type(node)[0]), seed = onnx_seed(node)](const OpInputs& in) {
      return cast(in.backend.random_uniform(in[0].shape(), {.seed = seed}) < in[0], dtype);
    };
  };
  table.add_with_attrs("Bernoulli", 1, coin).typed_by(onnx_random_type);
  const auto classes = [](const OnnxNode& node) -> OnnxOp {
    return [samples = node.get("sample_size", 1), seed = onnx_seed(node)](const OpInputs& in) {
      return multinomial(in[0], samples, {.seed = seed});
    };
  };
  table.add_with_attrs("Multinomial", 1, classes).typed_by([](const OnnxNode& node) {
    return std::vector{node.get("dtype", OnnxType::int32)};
  });
  table.add_with_attrs("Dropout", {1, 3}, onnx_dropout_op).typed_by([](const OnnxNode& node) {
    return std::vector{node.type(0), node.opset < 10 ? node.type(0) : OnnxType::boolean};
  });
}

}  // namespace fragflow
