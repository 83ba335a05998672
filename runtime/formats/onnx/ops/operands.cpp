#include "runtime/formats/onnx/ops/operands.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/errors.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/integers.h"
#include "runtime/ops/views.h"

namespace fragflow {

OnnxList::OnnxList(const OnnxNode& node, std::string_view attribute, int input, bool clamps) : input_{input} {
  if (!node.has(attribute)) return;
  if (node.has_input(input)) throw invalid_argument("{} is both an attribute and an input, expected one", attribute);
  if (!clamps) {
    attribute_ = node.get<std::vector<int>>(attribute);
    return;
  }
  using Limits = std::numeric_limits<int>;
  attribute_.emplace();
  for (const std::int64_t entry : node.get<std::vector<std::int64_t>>(attribute)) {
    attribute_->push_back(static_cast<int>(std::clamp<std::int64_t>(entry, Limits::min(), Limits::max())));
  }
}

std::optional<std::vector<int>> OnnxList::find(const OpInputs& in) const {
  if (!in.has(input_)) return attribute_;
  return in[input_].elements() == 0 ? std::vector<int>{} : in.ints(input_);
}

std::vector<int> OnnxList::get(const OpInputs& in) const {
  if (std::optional<std::vector<int>> list = find(in)) return std::move(*list);
  throw invalid_argument("input {} is missing, as is the attribute that older opsets have for it", input_);
}

bool denies_test_mode(const OnnxNode& node) { return node.opset < 7 && !node.get("is_test", true); }

Tensor onnx_matrix_product(const Tensor& a, const Tensor& b,
                           const std::function<Tensor(const Tensor&, const Tensor&)>& product) {
  std::vector<int> added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  const Tensor y = product(a.rank() == 1 ? expand_dims(a) : a, b.rank() == 1 ? expand_dims(b, 1) : b);
  return added.empty() ? y : squeeze(y, added);
}

OnnxLimits::OnnxLimits(OnnxType type)
    : least{is_signed(type) ? -std::exp2(bits_of(type) - 1) : 0}, most{least + std::exp2(bits_of(type)) - 1} {}

Tensor onnx_wrapped(const Tensor& x, OnnxType type) {
  if (dtype_of(type) != DType::int32 || bits_of(type) >= 32) return x;
  return wrapped_integers(x, bits_of(type), !is_signed(type));
}

Tensor onnx_estimate(const Tensor& x) { return widen(cast(x, DType::float32), Width::pinned); }

Tensor onnx_checked(const Tensor& y, const Tensor& estimate, OnnxType type) {
  const Tensor fits = abs(estimate - onnx_estimate(y)) < 0x1p30;
  return checked_integers(y, is_signed(type) ? fits : logical_and(fits, y >= 0), to_string(type));
}

Tensor onnx_ordered(const Tensor& x, OnnxType type) {
  return type == OnnxType::uint32 ? bitwise_xor(x, std::numeric_limits<int>::min()) : x;
}

Tensor onnx_cast(const Tensor& x, OnnxType from, OnnxType to) {
  if (from == to) return x;
  if (from == OnnxType::uint32 && dtype_of(to) == DType::float32) {
    return cast(bitwise_and(x, 0xffff), DType::float32) +
           widen(cast(mod(floor_divide(x, 0x10000), 0x10000), DType::float32)) * 0x1p16;
  }
  if (to == OnnxType::uint32 && x.dtype() == DType::float32) {
    return cast(where(x >= 0x1p31, x - 0x1p32, x), DType::int32);
  }
  const Tensor y = cast(x, dtype_of(to));
  if (y.dtype() != DType::int32 || from == OnnxType::boolean) return y;
  if (x.dtype() == DType::float32) return onnx_wrapped(y, to);
  const OnnxLimits source{from};
  const OnnxLimits target{to};
  const bool may_not_fit = bits_of(to) == 64 && (from == OnnxType::uint32 || source.least < target.least);
  if (may_not_fit) return checked_integers(y, y >= 0, to_string(to));
  return source.least < target.least || source.most > target.most ? onnx_wrapped(y, to) : y;
}

}  // namespace fragflow
