#include "runtime/formats/onnx/tensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/shapes.h"
#include "runtime/backend/storage.h"
#include "runtime/files/elements.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/common/transposed_places.h"
#include "runtime/formats/onnx/wire.h"

namespace fragflow {
namespace {

static_assert(std::endian::native == std::endian::little);

/// How many times the size of its files a model's tensors may be. Tied weights may share their bytes.
constexpr std::uint64_t kMaxOnnxOverlap = 8;

ProtoField::Wire stored_wire(OnnxType type) {
  using Wire = ProtoField::Wire;
  return type == OnnxType::float32 ? Wire::fixed32 : type == OnnxType::float64 ? Wire::fixed64 : Wire::varint;
}

/// Visits the numbers of a tensor that has no raw bytes. Each is one element, or a byte of elements of under 8 bits.
template <typename Visit>
void for_each_stored_number(const OnnxTensor& tensor, Visit visit) {
  for_each_field(tensor.message, [&](const ProtoField& field) {
    if (field.number() == tensor.numbers_field) field.for_each_number(stored_wire(tensor.type), visit);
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

/// Decodes a tensor that is not empty, some elements at a time.
class OnnxDecoder {
 public:
  OnnxDecoder(OnnxTensorReader& reader, const OnnxTensor& tensor, const OnnxDecoding& decoding)
      : type_{tensor.type},
        bits_{bits_of(type_)},
        has_sign_{is_signed(type_)},
        decoding_{decoding},
        source_{tensor.shape, decoding.axes} {
    if (const auto raw = reader.raw_bytes(tensor)) {
      bytes_ = *raw;
    } else {
      for_each_stored_number(tensor, [&](std::uint64_t word) {
        gathered_.append(reinterpret_cast<const char*>(&word), ceil_div(bits_, 8));
      });
      bytes_ = gathered_;
    }
    if (const auto& by = decoding.dequantization) {
      scale_place_.emplace(tensor.shape, *by);
      scales_ = reader.read(by->scale);
      if (by->zero_point) zero_points_ = reader.read(*by->zero_point);
    }
  }

  /// Puts the next elements in `host`'s floats or ints, and gives their address.
  const void* next(std::size_t count, HostTensor& host) {
    if (host.dtype != DType::float32) {
      host.ints.resize(count);
      for (std::int32_t& value : host.ints) value = narrow_stored_integer(element(source_.next()), type_, decoding_);
      return host.ints.data();
    }
    host.floats.resize(count);
    if (scale_place_) {
      for (float& value : host.floats) value = dequantized(source_.next());
    } else if (type_ == OnnxType::float32) {
      for (float& value : host.floats) std::memcpy(&value, bytes_.data() + 4 * source_.next(), 4);
    } else {
      for (float& value : host.floats) value = narrow_to_float(element(source_.next()));
    }
    return host.floats.data();
  }

 private:
  /// A double holds each exactly, but for integers far outside int32's range.
  double element(std::size_t index) const {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes_.data() + index * bits_ / 8, ceil_div(bits_, 8));
    const auto low = static_cast<std::uint32_t>(word);
    if (type_ == OnnxType::float32) return std::bit_cast<float>(low);
    if (type_ == OnnxType::float16) return decode_float16(static_cast<std::uint16_t>(low));
    if (type_ == OnnxType::bfloat16) return std::bit_cast<float>(low << 16);
    if (type_ == OnnxType::float64) return std::bit_cast<double>(word);
    const int spare = 64 - bits_;
    word = word >> (index * bits_ % 8) << spare;
    return has_sign_ ? static_cast<double>(static_cast<std::int64_t>(word) >> spare)
                     : static_cast<double>(word >> spare);
  }

  float dequantized(std::size_t index) const {
    const std::size_t at = (*scale_place_)(static_cast<int>(index));
    return static_cast<float>(element(index) - (zero_points_ ? zero_points_->at(at) : 0)) * scales_.floats[at];
  }

  OnnxType type_;
  int bits_;
  bool has_sign_;
  const OnnxDecoding& decoding_;
  TransposedPlaces source_;
  std::string gathered_;
  std::string_view bytes_;
  std::optional<ScalePlace> scale_place_;
  HostTensor scales_;
  std::optional<HostTensor> zero_points_;
};

/// The dtype and shape of a decoded tensor, without its values.
HostTensor decoded_onnx_type(const OnnxTensor& tensor, const OnnxDecoding& decoding) {
  return {decoding.dequantization ? DType::float32 : dtype_of(tensor.type),
          shape_in_order(tensor.shape, decoding.axes)};
}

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
  if (!raw) for_each_stored_number(tensor, [&](std::uint64_t) { ++actual; });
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
  HostTensor host = decoded_onnx_type(tensor, decoding);
  if (host.shape.elements() > 0) OnnxDecoder{*this, tensor, decoding}.next(host.shape.elements(), host);
  return host;
}

Tensor OnnxTensorReader::upload(const Backend& backend, const OnnxTensor& tensor, const OnnxDecoding& decoding) {
  HostTensor part = decoded_onnx_type(tensor, decoding);
  OnnxDecoder decoder{*this, tensor, decoding};
  return upload_streamed(
      backend, part.shape, part.dtype, [&](std::size_t count) { return decoder.next(count, part); }, Width::full);
}

std::string encode_onnx_floats(const HostTensor& values, OnnxType type, const std::vector<int>& axes) {
  TransposedPlaces place{values.shape, inverted_order(axes)};
  const std::size_t size = bits_of(type) / 8;
  std::string bytes(values.floats.size() * size, '\0');
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    const std::uint64_t word = stored_float_word(values.floats[place.next()], type);
    std::memcpy(bytes.data() + at, &word, size);
  }
  return bytes;
}

}  // namespace fragflow
