#include "runtime/files/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/errors.h"
#include "base/shapes.h"

namespace fragflow {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are written in the host's byte order");

template <typename Value, typename Stored, typename Convert>
std::vector<Value> convert_stored(std::string_view bytes, bool big_endian, Convert convert) {
  std::vector<Value> values(bytes.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::array<char, sizeof(Stored)> stored;
    std::memcpy(stored.data(), bytes.data() + i * sizeof(Stored), sizeof(Stored));
    if (big_endian) std::reverse(stored.begin(), stored.end());
    values[i] = convert(std::bit_cast<Stored>(stored));
  }
  return values;
}

template <typename Signed>
std::vector<std::int32_t> stored_integers(const ElementFormat& format, std::string_view bytes) {
  const auto narrow = [](auto value) {
    if (!std::in_range<std::int32_t>(value)) throw invalid_argument("the value {} does not fit int32", value);
    return static_cast<std::int32_t>(value);
  };
  return format.kind == ElementFormat::Kind::signed_integer
             ? convert_stored<std::int32_t, Signed>(bytes, format.big_endian, narrow)
             : convert_stored<std::int32_t, std::make_unsigned_t<Signed>>(bytes, format.big_endian, narrow);
}

std::vector<std::int32_t> decode_integers(const ElementFormat& format, std::string_view bytes) {
  if (format.bytes == 1) return stored_integers<std::int8_t>(format, bytes);
  if (format.bytes == 2) return stored_integers<std::int16_t>(format, bytes);
  if (format.bytes == 4) return stored_integers<std::int32_t>(format, bytes);
  return stored_integers<std::int64_t>(format, bytes);
}

std::vector<float> decode_reals(const ElementFormat& format, std::string_view bytes) {
  if (format.kind == ElementFormat::Kind::brain_real) {
    return convert_stored<float, std::uint16_t>(bytes, format.big_endian,
                                                [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16U); });
  }
  const int width = format.kind == ElementFormat::Kind::complex ? format.bytes / 2 : format.bytes;
  if (width == 2) return convert_stored<float, std::uint16_t>(bytes, format.big_endian, decode_float16);
  if (width == 4) return convert_stored<float, float>(bytes, format.big_endian, [](float value) { return value; });
  return convert_stored<float, double>(bytes, format.big_endian, narrow_to_float);
}

template <typename T>
std::string bytes_of_values(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace

std::optional<ElementFormat> find_element_format(std::span<const NamedElementFormat> table, std::string_view name) {
  const auto row = std::ranges::find(table, name, &NamedElementFormat::name);
  return row == table.end() ? std::nullopt : std::optional{row->format};
}

std::string_view element_format_name(std::span<const NamedElementFormat> table, DType dtype) {
  return std::ranges::find(table, element_format(dtype), &NamedElementFormat::format)->name;
}

std::uint64_t decode_little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

std::string encode_little_endian(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

float decode_float16(std::uint16_t bits) {
  const std::uint32_t exponent = (bits >> 10U) & 0x1FU;
  const std::uint32_t fraction = bits & 0x3FFU;
  const std::uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + 127 - 15;
  const float magnitude = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                        : std::bit_cast<float>((wide_exponent << 23U) | (fraction << 13U));
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

float narrow_to_float(double value) {
  constexpr double kFirstToOverflow = 0x1.ffffffp127;  // Halfway from the largest float to 2^128.
  if (std::isfinite(value) && std::abs(value) >= kFirstToOverflow) {
    throw invalid_argument("the value {} does not fit float32", value);
  }
  return static_cast<float>(value);
}

Tensor upload_complex(const Backend& backend, const Shape& shape, const std::vector<float>& parts) {
  std::vector<std::complex<float>> values(parts.size() / 2);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = {parts[2 * i], parts[2 * i + 1]};
  return backend.tensor(shape, values);
}

Tensor decode_tensor(const Backend& backend, const Shape& shape, const ElementFormat& format, std::string_view bytes) {
  check_shape("the array", shape);
  if (const std::int64_t expected = shape.elements() * format.bytes; std::ssize(bytes) != expected) {
    throw invalid_argument("the data has {} bytes, expected {} for shape {}", bytes.size(), expected, shape);
  }
  switch (format.kind) {
    case ElementFormat::Kind::boolean:
      return backend.tensor(shape, std::vector<bool>(bytes.begin(), bytes.end()));
    case ElementFormat::Kind::signed_integer:
    case ElementFormat::Kind::unsigned_integer:
      return backend.tensor(shape, decode_integers(format, bytes));
    case ElementFormat::Kind::complex:
      return upload_complex(backend, shape, decode_reals(format, bytes));
    default:
      return backend.tensor(shape, decode_reals(format, bytes));
  }
}

ElementFormat element_format(DType dtype) {
  if (dtype == DType::int32) return {ElementFormat::Kind::signed_integer, 4};
  if (dtype == DType::boolean) return {ElementFormat::Kind::boolean, 1};
  if (dtype == DType::complex64) return {ElementFormat::Kind::complex, 8};
  return {ElementFormat::Kind::real, 4};
}

std::string encode_tensor(const Tensor& tensor) {
  if (tensor.dtype() == DType::float32) return bytes_of_values(tensor.to_vector<float>());
  if (tensor.dtype() == DType::complex64) return bytes_of_values(tensor.to_vector<std::complex<float>>());
  const std::vector<std::int32_t> values = tensor.to_vector<std::int32_t>();
  return tensor.dtype() == DType::int32 ? bytes_of_values(values) : std::string(values.begin(), values.end());
}

}  // namespace fragflow
