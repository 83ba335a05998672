#include "runtime/formats/tfjs/attr_json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "runtime/core/attr_reader.h"
#include "runtime/files/json.h"

namespace fragflow {
namespace {

using nlohmann::json;

constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

struct ProtoType {
  int number;
  HeldType type;
};

/// Fragflow's own dtypes come first.
constexpr int kOwnProtoTypes = 4;
constexpr ProtoType kProtoTypes[] = {
    {1, {"DT_FLOAT", DType::float32}},
    {3, {"DT_INT32", DType::int32}},
    {10, {"DT_BOOL", DType::boolean}},
    {8, {"DT_COMPLEX64", DType::complex64}},
    {2, {"DT_DOUBLE", DType::float32, 64}},
    {19, {"DT_HALF", DType::float32, 16}},
    {14, {"DT_BFLOAT16", DType::float32, 16}},
    {4, {"DT_UINT8", DType::int32, 8, true}},
    {6, {"DT_INT8", DType::int32, 8}},
    {5, {"DT_INT16", DType::int32, 16}},
    {17, {"DT_UINT16", DType::int32, 16, true}},
    {22, {"DT_UINT32", DType::int32, 32, true}},
    {9, {"DT_INT64", DType::int32, 64}},
    {23, {"DT_UINT64", DType::int32, 64, true}},
    {18, {"DT_COMPLEX128", DType::complex64, 128}},
};

/// From its name or its number.
std::optional<Attr> type_from_proto(const json& type) {
  for (const ProtoType& row : kProtoTypes) {
    if (type != row.type.name && type != row.number) continue;
    return &row - kProtoTypes < kOwnProtoTypes ? Attr{row.type.dtype} : Attr{row.type};
  }
  return {};
}

/// Base64, or in old files a list of character codes.
std::string string_from_proto(const json& value) {
  std::string text;
  if (value.is_array()) {
    for (const json& code : value) {
      if (!code.is_number_unsigned() || code > 255)
        throw invalid_argument("a character's code is {}, expected 0 to 255", json_excerpt(code));
      text.push_back(static_cast<char>(code.get<int>()));
    }
    return text;
  }
  unsigned bits = 0;
  unsigned count = 0;
  for (const char digit : value.get_ref<const std::string&>()) {
    if (digit == '=') break;
    const std::size_t sextet = kBase64Digits.find(digit);
    if (sextet == std::string_view::npos) throw invalid_argument("{} is not base64", json_excerpt(value));
    bits = bits << 6U | static_cast<unsigned>(sextet);
    if ((count += 6) >= 8) text.push_back(static_cast<char>(bits >> (count -= 8)));
  }
  return text;
}

/// It stops at the ends of int32's range, which serves for masks, seeds and open bounds alike.
int int_from_proto(const json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : dump_json(value);
  int number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || stop != text.data() + text.size()) {
    throw invalid_argument("{} is not an integer", json_excerpt(value));
  }
  if (error == std::errc{}) return number;
  return text.starts_with('-') ? std::numeric_limits<int>::min() : std::numeric_limits<int>::max();
}

float float_from_proto(const json& value) {
  float number = 0;
  AttrReader{json{{"f", value}}}.required("f", number);
  return number;
}

FunctionName function_from_proto(const json& value) { return {value.at("name").get<std::string>()}; }

template <typename Read>
auto list_from_proto(const json& items, Read read) {
  std::vector<decltype(read(items))> list;
  for (const json& item : items) list.push_back(read(item));
  return list;
}

std::optional<Attr> attr_from_proto(const json& value) {
  if (value.contains("b")) return value["b"].get<bool>();
  if (value.contains("i")) return int_from_proto(value["i"]);
  if (value.contains("f")) return float_from_proto(value["f"]);
  if (value.contains("s")) return string_from_proto(value["s"]);
  if (value.contains("type")) return type_from_proto(value["type"]);
  if (value.contains("shape")) return shape_from_proto(value["shape"]);
  if (value.contains("func")) return function_from_proto(value["func"]);
  const json& list = proto_member(value, "list");
  if (const json& items = proto_member(list, "i"); !items.empty()) return list_from_proto(items, int_from_proto);
  if (const json& items = proto_member(list, "f"); !items.empty()) return list_from_proto(items, float_from_proto);
  if (const json& items = proto_member(list, "s"); !items.empty()) return list_from_proto(items, string_from_proto);
  if (const json& items = proto_member(list, "func"); !items.empty())
    return list_from_proto(items, function_from_proto);
  return {};
}

/// Each gives an object with one member, whose name tells the type.
struct ProtoWriter {
  json operator()(bool value) const { return {{"b", value}}; }
  json operator()(int value) const { return {{"i", std::to_string(value)}}; }
  json operator()(DType value) const { return {{"type", dtype_to_proto(value)}}; }
  json operator()(const HeldType& value) const { return {{"type", value.name}}; }
  json operator()(const Shape& value) const { return {{"shape", shape_to_proto(value)}}; }
  json operator()(const FunctionName& value) const { return {{"func", {{"name", value.name}}}}; }

  json operator()(float value) const {
    if (std::isfinite(value)) return {{"f", value}};
    return {{"f", std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity"}};
  }

  json operator()(const std::string& value) const {
    std::string digits;
    unsigned bits = 0;
    unsigned count = 0;
    for (const unsigned char byte : value) {
      bits = bits << 8U | byte;
      for (count += 8; count >= 6;) digits.push_back(kBase64Digits[bits >> (count -= 6) & 63U]);
    }
    if (count > 0) digits.push_back(kBase64Digits[bits << (6 - count) & 63U]);
    digits.resize((digits.size() + 3) / 4 * 4, '=');
    return {{"s", digits}};
  }

  template <typename T>
  json operator()(const std::vector<T>& values) const {
    json list = json::object();
    for (const T& value : values) {
      const json item = (*this)(value);
      list[item.begin().key()].push_back(item.front());
    }
    return {{"list", list}};
  }
};

}  // namespace

const json& proto_member(const json& object, std::string_view name) {
  static const json empty = json::array();
  const auto found = object.find(name);
  return found == object.end() || found->is_null() ? empty : *found;
}

std::optional<DType> dtype_from_proto(const json& type) {
  const std::optional<Attr> attr = type_from_proto(type);
  return attr ? std::optional{Attrs{{"type", *attr}}.get<DType>("type")} : std::nullopt;
}

json dtype_to_proto(DType dtype) {
  return std::find_if(std::begin(kProtoTypes), std::end(kProtoTypes),
                      [&](const ProtoType& row) { return row.type.dtype == dtype; })
      ->type.name;
}

std::optional<Shape> shape_from_proto(const json& shape) {
  if (!shape.is_object() || proto_member(shape, "unknownRank") == true) return {};
  return list_from_proto(proto_member(shape, "dim"),
                         [](const json& dim) { return dim.contains("size") ? int_from_proto(dim["size"]) : 0; });
}

json shape_to_proto(const Shape& shape) {
  json proto = json::object();
  for (const int length : shape) proto["dim"].push_back({{"size", std::to_string(length)}});
  return proto;
}

Attrs attrs_from_proto(const json& attrs) {
  Attrs parsed;
  for (const auto& [name, value] : attrs.items()) {
    // TensorFlow's notes to itself, some of which hold binary data.
    if (name.starts_with('_')) continue;
    try {
      if (std::optional<Attr> attr = attr_from_proto(value)) parsed[name] = std::move(*attr);
    } catch (const Error& error) {
      throw within("attribute " + name, error);
    }
  }
  return parsed;
}

json attrs_to_proto(const Attrs& attrs) {
  json proto = json::object();
  for (const auto& [name, attr] : attrs) proto[name] = std::visit(ProtoWriter{}, attr);
  return proto;
}

}  // namespace fragflow
