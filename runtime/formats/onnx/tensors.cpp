#include "runtime/formats/onnx/tensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/shapes.h"
#include "runtime/files/elements.h"
#include "runtime/formats/onnx/wire.h"

namespace fragflow {
namespace {

static_assert(std::endian::native == std::endian::little);

/// How many times the size of its files a model's tensors may be. Tied weights may share their bytes.
constexpr std::uint64_t kMaxOnnxOverlap = 8;

/// Walks a tensor in the file's order, and tells where each element lies once it is transposed.
class TransposedPlace {
 public:
  TransposedPlace(const Shape& shape, const std::vector<int>& axes) {
    if (axes.empty()) return;
    axes_.resize(axes.size());
    std::int64_t stride = 1;
    for (auto axis = axes.rbegin(); axis != axes.rend(); stride *= shape[*axis++]) {
      axes_[axes.size() - 1 - *axis] = {shape[*axis], stride};
    }
  }

  std::size_t next() {
    const std::int64_t place = place_;
    if (axes_.empty()) ++place_;
    for (Axis& axis : axes_) {
      place_ += axis.stride;
      if (++axis.position < axis.length) break;
      place_ -= axis.stride * axis.length;
      axis.position = 0;
    }
    return place;
  }

 private:
  struct Axis {
    int length = 0;
    std::int64_t stride = 0;
    int position = 0;
  };

  /// The last one first.
  std::vector<Axis> axes_;
  std::int64_t place_ = 0;
};

/// Visits the words that hold a tensor. A word is one element, or a byte of elements of under 8 bits.
template <typename Visit>
void for_each_stored_word(const OnnxTensor& tensor, const std::optional<std::string_view>& raw, Visit visit) {
  if (raw) {
    const std::size_t size = ceil_div(bits_of(tensor.type), 8);
    for (std::size_t at = 0; at < raw->size(); at += size) {
      std::uint64_t word = 0;
      std::memcpy(&word, raw->data() + at, size);
      visit(word);
    }
    return;
  }
  using Wire = ProtoField::Wire;
  const Wire wire = tensor.type == OnnxType::float32   ? Wire::fixed32
                    : tensor.type == OnnxType::float64 ? Wire::fixed64
                                                       : Wire::varint;
  for_each_field(tensor.message, [&](const ProtoField& field) {
    if (field.number() == tensor.numbers_field) field.for_each_number(wire, visit);
  });
}

/// A double holds each exactly, but for integers far outside int32's range.
template <typename Visit>
void for_each_stored_element(const OnnxTensor& tensor, const std::optional<std::string_view>& raw, Visit visit) {
  const OnnxType type = tensor.type;
  const int bits = bits_of(type);
  const bool has_sign = is_signed(type);
  const auto value_of = [&](std::uint64_t word) -> double {
    const auto low = static_cast<std::uint32_t>(word);
    if (type == OnnxType::float32) return std::bit_cast<float>(low);
    if (type == OnnxType::float16) return decode_float16(static_cast<std::uint16_t>(low));
    if (type == OnnxType::bfloat16) return std::bit_cast<float>(low << 16);
    if (type == OnnxType::float64) return std::bit_cast<double>(word);
    word <<= 64 - bits;
    return has_sign ? static_cast<double>(static_cast<std::int64_t>(word) >> (64 - bits))
                    : static_cast<double>(word >> (64 - bits));
  };
  std::int64_t left = tensor.shape.elements();
  for_each_stored_word(tensor, raw, [&](std::uint64_t word) {
    for (int shift = 0; shift < 8 && left > 0; shift += bits, --left) visit(value_of(word >> shift));
  });
}

std::int32_t narrow_stored_integer(double value, OnnxType type, const OnnxDecoding& decoding) {
  using Limits = std::numeric_limits<std::int32_t>;
  if (type == OnnxType::boolean) return value != 0 ? 1 : 0;
  if (type == OnnxType::uint32) return static_cast<std::int32_t>(static_cast<std::uint32_t>(value));
  if ((value > Limits::max() && !decoding.clamps_above) || (value < Limits::min() && !decoding.clamps_below)) {
    throw unimplemented("it holds {:.0f}, expected an integer that fits in 32 bits", value);
  }
  return static_cast<std::int32_t>(std::clamp<double>(value, Limits::min(), Limits::max()));
}

/// Tells which scale and zero point each element has.
class ScalePlace {
 public:
  ScalePlace(const Shape& shape, const OnnxDequantization& by) {
    const Shape& scales = by.scale.shape;
    if (by.zero_point && by.zero_point->shape.elements() != scales.elements()) {
      throw invalid_argument("the zero point has shape {}, expected {}", by.zero_point->shape, scales);
    }
    if (scales.elements() == 1) return;
    const int axis = normalize_axis("axis", by.axis, shape.rank());
    length_ = shape[axis];
    inner_ = span_of(shape, axis + 1, shape.rank());
    block_ = by.block_size;
    const Shape expected = block_ > 0 ? with_length(shape, axis, ceil_div(length_, block_)) : Shape{length_};
    if (scales != expected) throw invalid_argument("the scale has shape {}, expected {}", scales, expected);
  }

  std::size_t operator()(int element) const {
    const int position = element / inner_ % length_;
    if (block_ <= 0) return position;
    return (element / inner_ / length_ * ceil_div(length_, block_) + position / block_) * inner_ + element % inner_;
  }

 private:
  int length_ = 1;
  int inner_ = 1;
  int block_ = 0;
};

/// The bits of the nearest binary16 number, with ties to even.
std::uint64_t nearest_float16(float value) {
  constexpr float kFirstInfinite = 65520;
  const std::uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (!(size < kFirstInfinite)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  // The fraction's leading 1 is added to the exponent's field, and so is a carry from rounding.
  const int exponent = size == 0 ? -14 : std::max(std::ilogb(size), -14);
  return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent)));
}

std::uint64_t stored_float_word(float value, OnnxType type) {
  if (type == OnnxType::float64) return std::bit_cast<std::uint64_t>(double{value});
  if (type == OnnxType::float16) return nearest_float16(value);
  const std::uint64_t bits = std::bit_cast<std::uint32_t>(value);
  if (type == OnnxType::float32) return bits;
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

}  // namespace

std::optional<std::string_view> OnnxTensorReader::raw_bytes(const OnnxTensor& tensor) {
  if (!tensor.location) return tensor.raw;
  auto found = files_.find(*tensor.location);
  if (found == files_.end()) {
    found = files_.emplace(*tensor.location, external_(std::string{*tensor.location})).first;
    bytes_at_hand_ += found->second.size();
  }
  const std::string_view file = found->second;
  const std::uint64_t length = tensor.length.value_or(ceil_div(tensor.shape.elements() * bits_of(tensor.type), 8));
  if (tensor.offset > file.size() || length > file.size() - tensor.offset) {
    throw invalid_argument("it has {} bytes at offset {} of {}, which has {}", length, tensor.offset, *tensor.location,
                           file.size());
  }
  return file.substr(tensor.offset, length);
}

void OnnxTensorReader::check(const OnnxTensor& tensor) {
  const int bits = bits_of(tensor.type);
  const std::optional<std::string_view> raw = raw_bytes(tensor);
  const std::int64_t expected = ceil_div(tensor.shape.elements() * bits, raw ? 8 : std::max(bits, 8));
  std::int64_t actual = raw ? std::ssize(*raw) : 0;
  if (!raw) for_each_stored_word(tensor, raw, [&](std::uint64_t) { ++actual; });
  if (actual != expected) {
    throw invalid_argument("it has {} {}, but {} {} needs {}", actual, raw ? "bytes" : "numbers",
                           to_string(tensor.type), tensor.shape, expected);
  }
  // Small ones, such as scales, may well be read many times.
  if (tensor.shape.elements() > kMaxHostElements) bytes_checked_ += actual;
  if (bytes_checked_ > kMaxOnnxOverlap * bytes_at_hand_) {
    throw resource_exhausted("the tensors have over {} times the {} bytes of the model's files", kMaxOnnxOverlap,
                             bytes_at_hand_);
  }
}

HostTensor OnnxTensorReader::read(const OnnxTensor& tensor, const OnnxDecoding& decoding) {
  const std::optional<std::string_view> raw = raw_bytes(tensor);
  HostTensor host{decoding.dequantization ? DType::float32 : dtype_of(tensor.type), tensor.shape};
  for (int axis = 0; axis < std::ssize(decoding.axes); ++axis) host.shape[axis] = tensor.shape[decoding.axes[axis]];
  const auto count = static_cast<std::size_t>(tensor.shape.elements());
  if (count == 0) return host;
  host.dtype == DType::float32 ? host.floats.resize(count) : host.ints.resize(count);
  TransposedPlace place{tensor.shape, decoding.axes};
  if (const auto& by = decoding.dequantization) {
    const ScalePlace scale_place{tensor.shape, *by};
    const HostTensor scales = read(by->scale);
    const HostTensor zeros = by->zero_point ? read(*by->zero_point) : HostTensor{};
    int element = 0;
    for_each_stored_element(tensor, raw, [&](double value) {
      const std::size_t at = scale_place(element++);
      host.floats[place.next()] = static_cast<float>(value - (by->zero_point ? zeros.at(at) : 0)) * scales.floats[at];
    });
  } else if (host.dtype != DType::float32) {
    for_each_stored_element(tensor, raw, [&](double value) {
      host.ints[place.next()] = narrow_stored_integer(value, tensor.type, decoding);
    });
  } else if (raw && tensor.type == OnnxType::float32 && decoding.axes.empty()) {
    std::memcpy(host.floats.data(), raw->data(), raw->size());
  } else {
    for_each_stored_element(tensor, raw, [&](double value) { host.floats[place.next()] = narrow_to_float(value); });
  }
  return host;
}

std::string encode_onnx_floats(const HostTensor& values, OnnxType type, const std::vector<int>& axes) {
  Shape stored = values.shape;
  for (int axis = 0; axis < std::ssize(axes); ++axis) stored[axes[axis]] = values.shape[axis];
  TransposedPlace place{stored, axes};
  const std::size_t size = bits_of(type) / 8;
  std::string bytes(values.floats.size() * size, '\0');
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    const std::uint64_t word = stored_float_word(values.floats[place.next()], type);
    std::memcpy(bytes.data() + at, &word, size);
  }
  return bytes;
}

}  // namespace fragflow
