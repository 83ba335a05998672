#include "tools/batch/request.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>

#include "base/errors.h"
#include "base/shapes.h"
#include "fragflow/io.h"
#include "runtime/files/elements.h"
#include "runtime/files/json.h"
#include "runtime/ops/attr_reader.h"

namespace fragflow::tools {
namespace {

float float_from_json(const nlohmann::json& value) {
  if (value.is_number()) return narrow_to_float(value.get<double>());
  if (value == "NaN") return std::numeric_limits<float>::quiet_NaN();
  if (value == "Infinity") return std::numeric_limits<float>::infinity();
  if (value == "-Infinity") return -std::numeric_limits<float>::infinity();
  throw invalid_argument("values holds {}, expected a number", json_excerpt(value));
}

std::int32_t int_from_json(const nlohmann::json& value) {
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (number != std::floor(number) || number < -0x1p31 || number >= 0x1p31) {
    throw invalid_argument("values holds {}, expected an int32", json_excerpt(value));
  }
  return static_cast<std::int32_t>(number);
}

bool bool_from_json(const nlohmann::json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value != 0 && value != 1) throw invalid_argument("values holds {}, expected 0 or 1", json_excerpt(value));
  return value == 1;
}

template <typename T>
std::vector<T> values_from_json(const nlohmann::json& values, T (*read)(const nlohmann::json&)) {
  std::vector<T> result;
  result.reserve(values.size());
  for (const nlohmann::json& value : values) result.push_back(read(value));
  return result;
}

Tensor inline_tensor_from_json(const Backend& backend, const nlohmann::json& tensor) {
  DType dtype{};
  Shape shape;
  AttrReader{tensor}.required("dtype", dtype).required("shape", shape);
  check_shape("the tensor", shape);
  const nlohmann::json& values = required_field(tensor, "values");
  if (!values.is_array()) throw invalid_argument("values is {}, expected a list", json_excerpt(values));
  const std::int64_t count = shape.elements() * (dtype == DType::complex64 ? 2 : 1);
  if (std::ssize(values) != count) {
    throw invalid_argument("values has {} items, expected {} for {} of shape {}", values.size(), count, dtype, shape);
  }
  if (dtype == DType::int32) return backend.tensor(shape, values_from_json(values, int_from_json));
  if (dtype == DType::boolean) return backend.tensor(shape, values_from_json(values, bool_from_json));
  const std::vector<float> floats = values_from_json(values, float_from_json);
  return dtype == DType::complex64 ? upload_complex(backend, shape, floats) : backend.tensor(shape, floats);
}

// Floats are written with the fewest digits that give the same float32 back.
void append_json_float(std::string& text, float value) {
  if (std::isnan(value)) {
    text += R"("NaN",)";
  } else if (std::isinf(value)) {
    text += value > 0 ? R"("Infinity",)" : R"("-Infinity",)";
  } else if (value == 0 && std::signbit(value)) {
    text += "-0.0,";  // Parsers take "-0" for the integer 0.
  } else {
    fmt::format_to(std::back_inserter(text), "{},", value);
  }
}

std::string values_to_json(const Tensor& tensor) {
  std::string text;
  if (tensor.dtype() == DType::float32) {
    for (const float value : tensor.to_vector<float>()) append_json_float(text, value);
  } else if (tensor.dtype() == DType::complex64) {
    for (const std::complex<float> value : tensor.to_vector<std::complex<float>>()) {
      append_json_float(text, value.real());
      append_json_float(text, value.imag());
    }
  } else {
    return fmt::format("{}", fmt::join(tensor.to_vector<std::int32_t>(), ","));
  }
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace

const nlohmann::json* find_field(const nlohmann::json& object, std::string_view name) {
  const auto found = object.find(name);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const nlohmann::json& required_field(const nlohmann::json& object, std::string_view name) {
  const nlohmann::json* field = find_field(object, name);
  if (field == nullptr) throw invalid_argument("{} is missing", name);
  return *field;
}

std::string string_field(const nlohmann::json& object, std::string_view name) {
  const nlohmann::json& field = required_field(object, name);
  if (!field.is_string() || field.get_ref<const std::string&>().find('\0') != std::string::npos) {
    throw invalid_argument("{} is {}, expected text", name, json_excerpt(field));
  }
  return field.get<std::string>();
}

Tensor tensor_from_json(const Backend& backend, std::string_view name, const nlohmann::json& tensor) {
  if (!tensor.is_object()) throw invalid_argument("{} is {}, expected a tensor", name, json_excerpt(tensor));
  try {
    if (find_field(tensor, "npy") != nullptr) return load_npy(backend, string_field(tensor, "npy"));
    return inline_tensor_from_json(backend, tensor);
  } catch (const Error& error) {
    throw within(name, error);
  }
}

std::string tensor_to_json(const Tensor& tensor) {
  return fmt::format(R"({{"dtype":"{}","shape":{},"values":[{}]}})", tensor.dtype(), tensor.shape(),
                     values_to_json(tensor));
}

}  // namespace fragflow::tools
