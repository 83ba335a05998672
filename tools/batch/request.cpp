#include "tools/batch/request.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.h"
#include "base/shapes.h"
#include "fragflow/io.h"
#include "runtime/core/attr_reader.h"
#include "runtime/files/elements.h"
#include "runtime/files/json.h"

namespace fragflow::tools {
namespace {

/// Beside the numbers of its tensors.
constexpr std::int64_t kMaxRequestValues = std::int64_t{1} << 22;

std::optional<double> number_in_json(const nlohmann::json& value) {
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_string()) return std::nullopt;
  const auto& text = value.get_ref<const std::string&>();
  if (text == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (text == "Infinity") return std::numeric_limits<double>::infinity();
  if (text == "-Infinity") return -std::numeric_limits<double>::infinity();
  return std::nullopt;
}

std::int32_t number_as_int32(double number) {
  if (number != std::floor(number) || number < -0x1p31 || number >= 0x1p31) {
    throw invalid_argument("values holds {}, expected an int32", number);
  }
  return static_cast<std::int32_t>(number);
}

bool number_as_bool(double number) {
  if (number != 0 && number != 1) throw invalid_argument("values holds {}, expected 0 or 1", number);
  return number == 1;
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

Request::Request(std::string_view line, NpyLoader npy_loader) : npy_loader_{std::move(npy_loader)} {
  const auto on_list = [this](std::string_view top_key, std::string_view key, const nlohmann::json& list) {
    if (key != "values" || top_key == "id") return JsonItemTaker{};
    NumberRun& run = runs_[&list] = {std::ssize(numbers_)};
    return JsonItemTaker{[this, &run](const nlohmann::json& item) { return take_number(run, item); }};
  };
  fields_ = parse_json(line, {kMaxRequestValues, on_list});
  if (!fields_.is_object()) throw invalid_argument("the request is {}, expected an object", json_excerpt(fields_));
}

Request::~Request() { dismantle_json(fields_); }

bool Request::take_number(NumberRun& run, const nlohmann::json& item) {
  const std::optional<double> number = number_in_json(item);
  if (!number) return false;
  numbers_.push_back(*number);
  ++run.count;
  run.has_booleans |= item.is_boolean();
  return true;
}

Tensor Request::upload(const Backend& backend, std::string_view name, const nlohmann::json& tensor) {
  if (!tensor.is_object()) throw invalid_argument("{} is {}, expected a tensor", name, json_excerpt(tensor));
  try {
    if (find_field(tensor, "npy") != nullptr) {
      ignore_all_but(tensor, {"npy"});
      const std::string file = string_field(tensor, "npy");
      return npy_loader_ ? npy_loader_(backend, file) : load_npy(backend, file);
    }
    ignore_all_but(tensor, {"dtype", "shape", "values"});
    return upload_values(backend, tensor);
  } catch (const Error& error) {
    throw within(name, error);
  }
}

Tensor Request::upload_values(const Backend& backend, const nlohmann::json& tensor) const {
  DType dtype{};
  Shape shape;
  AttrReader{tensor}.required("dtype", dtype).required("shape", shape);
  check_shape("the tensor", shape);
  const nlohmann::json& rest = required_field(tensor, "values");
  if (!rest.is_array()) throw invalid_argument("values is {}, expected a list", json_excerpt(rest));
  if (!rest.empty()) throw invalid_argument("values holds {}, expected a number", json_excerpt(rest[0]));
  const NumberRun& run = runs_.at(&rest);
  const std::int64_t count = shape.elements() * (dtype == DType::complex64 ? 2 : 1);
  if (run.count != count) {
    throw invalid_argument("values has {} items, expected {} for {} of shape {}", run.count, count, dtype, shape);
  }
  const auto converted = [&]<typename T>(T (*convert)(double)) {
    std::vector<T> values(count);
    std::transform(numbers_.begin() + run.first, numbers_.begin() + run.first + count, values.begin(), convert);
    return values;
  };
  if (dtype == DType::boolean) return backend.tensor(shape, converted(number_as_bool));
  if (run.has_booleans) throw invalid_argument("values holds true or false, expected numbers for {}", dtype);
  if (dtype == DType::int32) return backend.tensor(shape, converted(number_as_int32));
  const std::vector<float> floats = converted(narrow_to_float);
  return dtype == DType::complex64 ? upload_complex(backend, shape, floats) : backend.tensor(shape, floats);
}

void Request::ignore_all_but(const nlohmann::json& object, const std::vector<std::string_view>& names) {
  for (const auto& member : object.items()) {
    if (!member.value().is_null() && std::ranges::count(names, member.key()) == 0) ignore(member.key());
  }
}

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

std::string tensor_to_json(const Tensor& tensor) {
  return fmt::format(R"({{"dtype":"{}","shape":{},"values":[{}]}})", tensor.dtype(), tensor.shape(),
                     values_to_json(tensor));
}

}  // namespace fragflow::tools
