#include "runtime/formats/tflite/constants.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/backend/storage.h"
#include "runtime/files/elements.h"
#include "runtime/formats/common/transposed_places.h"

namespace fragflow::tflite {
namespace {

template <typename Stored>
Stored stored_at(const char* bytes, std::int64_t index) {
  Stored value;
  std::memcpy(&value, bytes + index * sizeof(Stored), sizeof(Stored));
  return value;
}

template <typename Stored>
double number_at(const char* bytes, std::int64_t index) {
  return static_cast<double>(stored_at<Stored>(bytes, index));
}

using ElementReader = double (*)(const char* bytes, std::int64_t index);

ElementReader reader_for(const ElementType& type) {
  static constexpr std::pair<std::string_view, ElementReader> kReaders[] = {
      {"float32", number_at<float>},
      {"complex64", number_at<float>},
      {"float64",
       [](const char* bytes, std::int64_t i) -> double { return narrow_to_float(stored_at<double>(bytes, i)); }},
      {"float16",
       [](const char* bytes, std::int64_t i) -> double { return decode_float16(stored_at<std::uint16_t>(bytes, i)); }},
      {"bfloat16",
       [](const char* bytes, std::int64_t i) -> double {
         return std::bit_cast<float>(std::uint32_t{stored_at<std::uint16_t>(bytes, i)} << 16U);
       }},
      {"bool", [](const char* bytes, std::int64_t i) -> double { return bytes[i] != 0; }},
      // Two to a byte, the low half first.
      {"int4",
       [](const char* bytes, std::int64_t i) -> double {
         return (((stored_at<std::uint8_t>(bytes, i / 2) >> (i % 2 * 4)) & 15) ^ 8) - 8;
       }},
      {"int8", number_at<std::int8_t>},
      {"uint8", number_at<std::uint8_t>},
      {"int16", number_at<std::int16_t>},
      {"uint16", number_at<std::uint16_t>},
      {"int32", number_at<std::int32_t>},
      {"uint32", number_at<std::uint32_t>},
      {"int64", number_at<std::int64_t>},
      {"uint64", number_at<std::uint64_t>},
  };
  return std::ranges::find(kReaders, type.name, &std::pair<std::string_view, ElementReader>::first)->second;
}

/// Reads a constant's elements one after another, in the row-major order of its permuted axes.
class Decoder {
 public:
  Decoder(const TensorInfo& tensor, const std::vector<int>& order)
      : tensor_{tensor}, read_{reader_for(*tensor.type)}, source_{tensor.shape, order} {
    if (tensor.sparsity) dense_ = densify(tensor);
    bytes_ = tensor.sparsity ? dense_.data() : tensor.data.data();
    if (const Quantization* levels = tensor.quantization.get(); levels != nullptr && levels->scales.size() > 1) {
      channel_stride_ = span_of(tensor.shape, levels->axis + 1, tensor.shape.rank());
    }
  }

  /// As many elements as `part` has.
  HostTensor next(const Shape& part) {
    HostTensor values{tensor_.dtype(), part};
    const std::int64_t count = part.elements();
    const int floats = values.dtype == DType::complex64 ? 2 : values.dtype == DType::float32 ? 1 : 0;
    floats > 0 ? values.floats.resize(count * floats) : values.ints.resize(count);
    for (std::int64_t i = 0; i < count; ++i) {
      const auto index = static_cast<int>(source_.next());
      if (floats == 0) values.ints[i] = integer(index);
      if (floats == 1) values.floats[i] = real(index);
      if (floats == 2) std::memcpy(&values.floats[2 * i], bytes_ + std::int64_t{8} * index, 8);
    }
    return values;
  }

 private:
  int integer(int index) const {
    const double value = read_(bytes_, index);
    if (value < std::numeric_limits<int>::min() || value > std::numeric_limits<int>::max()) {
      throw unimplemented("the value {:.0f} does not fit int32, in which {} is held", value, tensor_.type->name);
    }
    return static_cast<int>(value);
  }

  float real(int index) const {
    const double value = read_(bytes_, index);
    const Quantization* levels = tensor_.quantization.get();
    if (levels == nullptr) return static_cast<float>(value);
    const int channel = channel_stride_ == 0 ? 0 : index / channel_stride_ % static_cast<int>(levels->scales.size());
    return static_cast<float>(value - static_cast<double>(levels->zero_points[channel])) * levels->scales[channel];
  }

  const TensorInfo& tensor_;
  ElementReader read_;
  TransposedPlaces source_;
  std::string dense_;
  const char* bytes_;
  /// The elements from one scale to the next, or 0 if there is only one scale.
  int channel_stride_ = 0;
};

}  // namespace

void check_constant(const TensorInfo& tensor) {
  if (tensor.type->bits == 0) throw unimplemented("its type is {}, expected numbers", tensor.type->name);
  if (tensor.has_custom_quantization)
    throw unimplemented("it is quantised in blocks or in a custom way, expected scales");
  const Shape& shape = tensor.shape;
  check_shape("it", shape);
  const std::int64_t needed = ceil_div(shape.elements() * tensor.type->bits, 8);
  if (!tensor.sparsity && std::ssize(tensor.data) < needed) {
    throw invalid_argument("its buffer has {} bytes, expected {} for {} {}", tensor.data.size(), needed,
                           tensor.type->name, shape);
  }
  const Quantization* levels = tensor.quantization.get();
  if (levels == nullptr || levels->scales.size() == 1) return;
  if (levels->axis < 0 || levels->axis >= shape.rank() || shape[levels->axis] != std::ssize(levels->scales)) {
    throw invalid_argument("it has {} scales along axis {}, expected one for each position there in {}",
                           levels->scales.size(), levels->axis, shape);
  }
}

HostTensor decode_constant(const TensorInfo& tensor) { return Decoder{tensor, {}}.next(tensor.shape); }

Tensor upload_constant(const Backend& backend, const TensorInfo& tensor, const std::vector<int>& order) {
  Decoder decoder{tensor, order};
  HostTensor part;
  const auto next_words = [&](std::size_t words) -> const void* {
    part = decoder.next({static_cast<int>(tensor.dtype() == DType::complex64 ? words / 2 : words)});
    return part.floats.empty() ? static_cast<const void*>(part.ints.data()) : part.floats.data();
  };
  return upload_streamed(backend, shape_in_order(tensor.shape, order), tensor.dtype(), next_words, Width::full);
}

}  // namespace fragflow::tflite
