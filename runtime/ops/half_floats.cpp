#include "runtime/ops/half_floats.h"

#include "runtime/backend/dispatch.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/reduce.h"

namespace fragflow {
namespace {

/// Fewer would save next to nothing, as no texture is much smaller.
constexpr std::int64_t kFewestHalved = 64;
constexpr float kLargestHalf = 65'504;
/// Below 2^-14 a half float loses bits. With a peak of this, that costs less than rounding the peak does.
constexpr float kSmallestPeak = 0x1p-12F;

// A GPU may cut the further bits off when it stores, so they are rounded here, to the nearest or else to even.
constexpr std::string_view kRoundToHalf = R"glsl(
  int bits = floatBitsToInt(x);
  result = intBitsToFloat((bits + 0xfff + (bits >> 13 & 1)) & ~0x1fff);)glsl";

}  // namespace

Tensor in_half_floats(const Tensor& weight) {
  if (!weight.defined() || TensorData::of(weight).place != TensorData::Place::device) return weight;
  if (weight.dtype() != DType::float32 || weight.elements() < kFewestHalved) return weight;
  const Backend::Scope scope{weight.backend()};
  const Storage& storage = *TensorData::of(weight).stored();
  if (storage.format() == gl::Format::float16 || width_of(weight) == Width::pinned) return weight;
  const Formula sizes{.operands = {{"x", weight}}, .code = "result = abs(x);"};
  const float peak = reduce_terms(sizes, Reduction::max, {weight.shape(), Axes::all()}, {}).item();
  if (peak != 0 && !(peak >= kSmallestPeak && peak <= kLargestHalf)) return weight;
  return stored_as(evaluate({.operands = {{"x", weight}}, .code = std::string{kRoundToHalf}}), gl::Format::float16);
}

}  // namespace fragflow
