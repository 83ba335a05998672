#include "runtime/formats/tflite/constants.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/backend/storage.h"
#include "runtime/files/elements.h"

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

/// A complex number counts as two elements.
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
  Decoder(const TensorInfo& tensor, std::vector<int> order) : tensor_{tensor}, read_{reader_for(*tensor.type)} {
    if (tensor.sparsity) dense_ = densify(tensor);
    bytes_ = tensor.sparsity ? dense_.data() : tensor.data.data();
    const int rank = tensor.shape.rank();
    if (order.empty()) {
      order.resize(rank);
      std::iota(order.begin(), order.end(), 0);
    }
    const bool is_per_axis = tensor.quantization && tensor.quantization->scales.size() > 1;
    std::vector<int> lengths;
    for (const int axis : order) {
      if (is_per_axis && axis == tensor.quantization->axis) scaled_axis_ = static_cast<int>(axes_.size());
      lengths.push_back(tensor.shape[axis]);
      axes_.push_back({lengths.back(), tensor.shape.elements() == 0 ? 0 : span_of(tensor.shape, axis + 1, rank)});
    }
    shape_ = lengths;
  }

  const Shape& shape() const { return shape_; }

  /// As many elements as `part` has.
  HostTensor next(const Shape& part) {
    HostTensor values{tensor_.dtype(), part};
    const std::int64_t count = part.elements();
    const int floats = values.dtype == DType::complex64 ? 2 : values.dtype == DType::float32 ? 1 : 0;
    floats > 0 ? values.floats.resize(count * floats) : values.ints.resize(count);
    for (std::int64_t i = 0; i < count; ++i, advance()) {
      if (floats == 0) values.ints[i] = integer();
      if (floats == 1) values.floats[i] = real();
      if (floats == 2) std::memcpy(&values.floats[2 * i], bytes_ + 8 * source_, 8);
    }
    return values;
  }

 private:
  struct Axis {
    int length;
    std::int64_t stride;
    int at = 0;
  };

  int integer() const {
    const double value = read_(bytes_, source_);
    if (value < std::numeric_limits<int>::min() || value > std::numeric_limits<int>::max()) {
      throw unimplemented("the value {:.0f} does not fit int32, in which {} is held", value, tensor_.type->name);
    }
    return static_cast<int>(value);
  }

  float real() const {
    const double value = read_(bytes_, source_);
    const Quantization* levels = tensor_.quantization.get();
    if (levels == nullptr) return static_cast<float>(value);
    const int channel = scaled_axis_ < 0 ? 0 : axes_[scaled_axis_].at;
    return static_cast<float>(value - static_cast<double>(levels->zero_points[channel])) * levels->scales[channel];
  }

  void advance() {
    for (std::size_t index = axes_.size(); index-- > 0;) {
      Axis& axis = axes_[index];
      source_ += axis.stride;
      if (++axis.at < axis.length) return;
      source_ -= axis.stride * axis.length;
      axis.at = 0;
    }
  }

  const TensorInfo& tensor_;
  ElementReader read_;
  std::string dense_;
  const char* bytes_;
  Shape shape_;
  std::vector<Axis> axes_;
  int scaled_axis_ = -1;
  std::int64_t source_ = 0;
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
  return upload_streamed(backend, decoder.shape(), tensor.dtype(), next_words, Width::full);
}

}  // namespace fragflow::tflite
