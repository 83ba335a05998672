#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/backend.h"

// Arrays of numbers as files store them.

namespace fragflow {

/// How a file stores each element.
struct ElementFormat {
  enum class Kind { boolean, signed_integer, unsigned_integer, real, brain_real, complex };

  Kind kind = Kind::real;
  int bytes = 4;  ///< Of both parts, for a complex number.
  bool big_endian = false;

  bool operator==(const ElementFormat&) const = default;
};

/// A row of a file format's table of dtypes.
struct NamedElementFormat {
  std::string_view name;
  ElementFormat format;
};

std::optional<ElementFormat> find_element_format(std::span<const NamedElementFormat> table, std::string_view name);
/// The table's name for `element_format(dtype)`.
std::string_view element_format_name(std::span<const NamedElementFormat> table, DType dtype);

/// An unsigned integer of up to 8 bytes, the lowest first.
std::uint64_t decode_little_endian(std::string_view bytes);
std::string encode_little_endian(std::uint64_t value, std::size_t bytes);

/// The value of an IEEE binary16 number.
float decode_float16(std::uint16_t bits);

/// The nearest float. Throws if a finite value has none.
float narrow_to_float(double value);

/// Uploads real and imaginary parts that are interleaved.
Tensor upload_complex(const Backend& backend, const Shape& shape, const std::vector<float>& parts);

/// Uploads row-major elements as the dtype of their kind. Throws unless there are exactly as many as the shape needs,
/// or if a value does not fit.
Tensor decode_tensor(const Backend& backend, const Shape& shape, const ElementFormat& format, std::string_view bytes);

/// The format in which `encode_tensor` writes a dtype.
ElementFormat element_format(DType dtype);

/// A tensor's elements, row-major and little-endian.
std::string encode_tensor(const Tensor& tensor);

}  // namespace fragflow
