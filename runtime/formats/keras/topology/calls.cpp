#include "runtime/formats/keras/topology/calls.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/files/json.h"
#include "runtime/formats/keras/topology/keras_json.h"

namespace fragflow {
namespace {

using nlohmann::json;

/// If a call's first argument is no tensor, Keras 2 writes it as a link with this in the place of a layer's name.
constexpr const char* kConstantValueMark = "_CONSTANT_VALUE";

bool is_file_link(const json& value) {
  return value.is_array() && value.size() >= 3 && value[0].is_string() && !value[1].is_string();
}

FileLink read_file_link(const json& value) {
  const auto is_index = [](const json& n) { return n.is_number_integer() && n >= 0 && n <= kMaxLayerCalls; };
  if (!is_file_link(value) || !is_index(value[1]) || !is_index(value[2])) {
    throw invalid_argument("a link is {}, expected a name and two indices", json_excerpt(value));
  }
  return {value[0].get<std::string>(), value[1].get<int>(), value[2].get<int>()};
}

void collect_links(const json& value, std::vector<FileLink>& links) {
  if (is_file_link(value)) {
    links.push_back(read_file_link(value));
  } else if (value.is_structured()) {
    for (const json& item : value) collect_links(item, links);
  }
}

/// Reads Python values, and lists the tensors among them.
class ArgumentReader {
 public:
  Argument read(const json& value) {
    using enum Argument::Kind;
    if (value.is_null()) return {};
    if (value.is_boolean()) return {flag, value.get<bool>() ? 1.0 : 0.0};
    if (value.is_number()) return {value.is_number_integer() ? integer : real, value.get<double>()};
    if (value.is_string()) return {.kind = text, .text = value.get<std::string>()};
    if (is_file_link(value)) return value[0] == kConstantValueMark ? read(value[2]) : link(value);
    if (find_member(value, "class_name") != nullptr) return read_object(value);
    return value.contains("start") && value.contains("stop") ? read_slice(value) : read_list(value);
  }

  std::vector<FileLink> links;

 private:
  Argument link(const json& value) {
    links.push_back(read_file_link(value));
    return {Argument::Kind::tensor, static_cast<double>(links.size() - 1)};
  }

  Argument read_list(const json& value) {
    Argument list{Argument::Kind::list};
    for (const json& item : value) list.items.push_back(read(item));
    return list;
  }

  Argument read_slice(const json& value) {
    Argument slice{Argument::Kind::slice};
    for (const char* key : {"start", "stop", "step"}) slice.items.push_back(read(value.value(key, json{})));
    return slice;
  }

  Argument read_array(const json& config) {
    const HostTensor given = argument_values(read(config.value("value", json{})));
    HostTensor values{.dtype = keras_dtype(text_member(config, "dtype")), .shape = given.shape};
    if (values.dtype != DType::float32 && given.dtype == DType::float32) {
      throw invalid_argument("an array of {} has fractions", values.dtype);
    }
    values.ints = given.ints;
    if (values.dtype == DType::float32) {
      values.floats = given.floats;
      values.floats.insert(values.floats.end(), given.ints.begin(), given.ints.end());
      values.ints.clear();
    }
    return {.kind = Argument::Kind::array, .array = std::make_shared<HostTensor>(std::move(values))};
  }

  Argument read_object(const json& value) {
    const std::string kind = text_member(value, "class_name");
    if (kind == "__ellipsis__") return {Argument::Kind::ellipsis};
    if (const json* items = find_member(value, "items")) return read(*items);
    if (kind == "__float__") return {Argument::Kind::real, std::strtod(text_member(value, "config").c_str(), nullptr)};
    if (kind == "__keras_tensor__" || kind == "__slice__" || kind == "__tuple__" || kind == "__numpy__" ||
        kind == "__tensor__") {
      const json& config = member_of(value, "config", json::value_t::object);
      if (kind == "__keras_tensor__") return link(member_of(config, "keras_history", json::value_t::array));
      if (kind == "__tuple__") return read_list(member_of(config, "value", json::value_t::array));
      return kind == "__slice__" ? read_slice(config) : read_array(config);
    }
    throw unimplemented("an argument is of class {:.80}, which is not supported", kind);
  }
};

/// Keras 2 has the first argument's items, each with all the keywords after it.
const json* keras2_keywords(const json& node) {
  if (is_file_link(node)) return node.size() > 3 && node[3].is_object() ? &node[3] : nullptr;
  return node.is_structured() && !node.empty() ? keras2_keywords(node.front()) : nullptr;
}

/// Whether it says no more than a list of its tensors does.
bool holds_only_tensors(const Argument& argument) {
  return argument.kind == Argument::Kind::tensor ||
         (argument.kind == Argument::Kind::list && std::ranges::all_of(argument.items, holds_only_tensors));
}

bool holds_nothing(const Argument& argument) {
  return argument.kind == Argument::Kind::none ||
         (argument.kind == Argument::Kind::list && std::ranges::all_of(argument.items, holds_nothing));
}

json python_object(const char* kind, json config) { return {{"class_name", kind}, {"config", std::move(config)}}; }

json write_number(double number, DType dtype) {
  if (dtype == DType::boolean) return number != 0;
  if (dtype == DType::int32 && std::abs(number) < 0x1p63) return static_cast<std::int64_t>(number);
  return std::isfinite(number) ? json(number) : python_object("__float__", fmt::format("{}", number));
}

json write_array(const HostTensor& array, int axis, std::size_t& next) {
  if (axis == array.shape.rank()) return write_number(array.at(next++), array.dtype);
  json list = json::array();
  for (int i = 0; i < array.shape[axis]; ++i) list.push_back(write_array(array, axis + 1, next));
  return list;
}

json write_argument(const Argument& argument, const std::vector<FileLink>& links) {
  json items = json::array();
  for (const Argument& item : argument.items) items.push_back(write_argument(item, links));
  std::size_t next = 0;
  switch (argument.kind) {
    using enum Argument::Kind;
    case flag:
      return write_number(argument.number, DType::boolean);
    case integer:
      return write_number(argument.number, DType::int32);
    case real:
      return write_number(argument.number, DType::float32);
    case text:
      return argument.text;
    case tensor:
      return write_link(links[static_cast<std::size_t>(argument.number)]);
    case array:
      return python_object(
          "__numpy__", {{"value", write_array(*argument.array, 0, next)}, {"dtype", to_string(argument.array->dtype)}});
    case list:
      return python_object("__tuple__", {{"value", std::move(items)}});
    case slice:
      return python_object("__slice__", {{"start", items[0]}, {"stop", items[1]}, {"step", items[2]}});
    case ellipsis:
      return python_object("__ellipsis__", json::object());
    default:
      return nullptr;
  }
}

}  // namespace

std::vector<FileLink> links_in(const json* value) {
  std::vector<FileLink> links;
  if (value != nullptr) collect_links(*value, links);
  return links;
}

FileCall read_call(const json& node, const json* keywords) {
  const bool is_layer = keywords == nullptr;
  const bool is_keras3 = find_member(node, "kwargs") != nullptr && node.contains("args");
  FileCall call;
  ArgumentReader reader;
  if (is_keras3) {
    for (const json& item : member_of(node, "args", json::value_t::array)) call.arguments.push_back(reader.read(item));
  } else {
    call.arguments.push_back(reader.read(node));
  }
  const json* given = is_keras3 ? &member_of(node, "kwargs", json::value_t::object) : keras2_keywords(node);
  json named = given != nullptr ? *given : json::object();
  if (!is_layer) named.update(*keywords);

  if (is_layer) {
    // Keras 3 writes the keyword `training` even if it is only the default, and overrides it in each run, so there it
    // fixes no mode. A mode that is fixed is saved beside "kwargs", by `write_call`.
    if (const json* training = find_member(is_keras3 ? node : named, "training")) {
      const Argument mode = reader.read(*training);
      if (!mode.is_number()) throw unimplemented("training is {}, expected true or false", json_excerpt(*training));
      call.training = mode.number != 0;
    }
    named.erase("training");
    ArgumentReader masks;
    if (masks.read(named.value("mask", json{})).kind == Argument::Kind::tensor) {
      call.mask = masks.links[0];
      named.erase("mask");
    }
  }
  for (const char* key : {"inputs", "sequences", "initial_state"}) {
    if (!is_layer || find_member(named, key) == nullptr) continue;
    call.arguments.push_back(reader.read(named[key]));
    named.erase(key);
  }
  for (const auto& [key, value] : named.items()) {
    Argument argument = reader.read(value);
    argument.keyword = key;
    // To an operation, None may mean something else than its default.
    if (!is_layer || !holds_nothing(argument)) call.arguments.push_back(std::move(argument));
  }
  const auto is_plain = [](const Argument& a) { return a.keyword.empty() && holds_only_tensors(a); };
  if (is_layer && std::ranges::all_of(call.arguments, is_plain)) call.arguments.clear();
  call.inputs = std::move(reader.links);
  return call;
}

json write_link(const FileLink& link) { return json::array({link.layer, link.call, link.output}); }

json write_call(const FileCall& call) {
  json keywords = json::object();
  if (call.mask) keywords["mask"] = write_link(*call.mask);
  if (call.arguments.empty()) {
    if (call.training) keywords["training"] = *call.training;
    json node = json::array();
    for (const FileLink& link : call.inputs) node.emplace_back(write_link(link)).push_back(keywords);
    return node;
  }
  json node{{"args", json::array()}, {"kwargs", keywords}};
  for (const Argument& argument : call.arguments) {
    (argument.keyword.empty() ? node["args"].emplace_back() : node["kwargs"][argument.keyword]) =
        write_argument(argument, call.inputs);
  }
  if (call.training) node["training"] = *call.training;
  return node;
}

}  // namespace fragflow
