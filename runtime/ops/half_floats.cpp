#include "runtime/ops/half_floats.h"

#include "runtime/backend/dispatch.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/reduce.h"

namespace fragflow {
namespace {

/// Halving a tensor with fewer elements would save next to nothing, as no texture is much smaller.
constexpr std::int64_t kFewestHalved = 64;
constexpr float kLargestHalf = 65'504;
/// Below 2^-14 a half float loses bits. If a tensor's largest value is at least this, that loss is below its rounding.
constexpr float kSmallestPeak = 0x1p-12F;

// A GPU may cut the further bits off when it stores, so they are rounded here, to the nearest or else to even.
constexpr std::string_view kRoundToHalf = R"glsl(
  int bits = floatBitsToInt(x);
  result = intBitsToFloat((bits + 0xfff + (bits >> 13 & 1)) & ~0x1fff);)glsl";

float peak_of(const Formula& terms) {
  return reduce_terms(terms, Reduction::max, {terms.operands[0].tensor.shape(), Axes::all()}, {}).item();
}

/// Undefined if it is to stay as it is.
Tensor halved(const Tensor& weight) {
  if (!weight.defined() || TensorData::of(weight).place != TensorData::Place::device) return {};
  if (weight.dtype() != DType::float32 || weight.elements() < kFewestHalved) return {};
  const Backend::Scope scope{weight.backend()};
  if (TensorData::of(weight).stored()->format() == gl::Format::float16) return {};
  const float peak = peak_of({.operands = {{"x", weight}}, .code = "result = abs(x);"});
  if (peak != 0 && !(peak >= kSmallestPeak && peak <= kLargestHalf)) return {};
  return stored_as(evaluate({.operands = {{"x", weight}}, .code = std::string{kRoundToHalf}}), gl::Format::float16);
}

}  // namespace

Tensor in_half_floats(const Tensor& weight) {
  const Tensor half = halved(weight);
  return half.defined() ? half : weight;
}

Tensor in_half_floats_if_exact(const Tensor& values) {
  const Tensor half = halved(values);
  if (!half.defined()) return values;
  return peak_of({.operands = {{"x", values}, {"y", half}}, .code = "result = abs(x - y);"}) == 0 ? half : values;
}

}  // namespace fragflow
