#include "runtime/formats/onnx/messages.h"

#include <charconv>
#include <utility>

#include "base/shapes.h"
#include "runtime/formats/onnx/fields.h"
#include "runtime/formats/onnx/wire.h"

namespace fragflow {
namespace {

template <typename T>
void add_onnx_entry(std::vector<T>& list, T entry) {
  if (std::ssize(list) == kMaxOnnxNodes) {
    throw resource_exhausted("a list in the ONNX file has over {} entries", kMaxOnnxNodes);
  }
  list.push_back(std::move(entry));
}

std::string_view short_onnx_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void add_onnx_opset(OnnxOpsets& opsets, std::string_view message) {
  std::string_view domain;
  std::int64_t version = 0;
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == onnx_field::opset::kDomain) domain = short_onnx_domain(field.bytes());
    if (field.number() == onnx_field::opset::kVersion) version = field.integer();
  });
  opsets[domain] = version;
}

void add_onnx_length(std::vector<int>& dims, std::int64_t length) {
  if (std::ssize(dims) == kMaxRank) throw unimplemented("the shape has over {} axes", kMaxRank);
  dims.push_back(checked_length("the shape", length));
}

std::uint64_t parse_byte_count(std::string_view key, std::string_view text) {
  std::uint64_t count = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, count);
  if (error == std::errc{} && stop == end) return count;
  throw invalid_argument("the external data's {} is \"{}\", expected a number of bytes", key, text.substr(0, 40));
}

void parse_external_entry(std::string_view message, OnnxTensor& tensor) {
  std::string_view key;
  std::string_view value;
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == onnx_field::entry::kKey) key = field.bytes();
    if (field.number() == onnx_field::entry::kValue) value = field.bytes();
  });
  if (key == "location") tensor.location = value;
  if (key == "offset") tensor.offset = parse_byte_count(key, value);
  if (key == "length") tensor.length = parse_byte_count(key, value);
}

int onnx_numbers_field(OnnxType type) {
  namespace of = onnx_field::tensor;
  if (type == OnnxType::uint32 || type == OnnxType::uint64) return of::kUint64s;
  if (type == OnnxType::float32) return of::kFloats;
  return type == OnnxType::float64 ? of::kDoubles : type == OnnxType::int64 ? of::kInt64s : of::kInt32s;
}

Shape parse_declared_shape(std::string_view message) {
  std::vector<int> dims;
  for_each_field(message, [&](const ProtoField& axis) {
    if (axis.number() != onnx_field::type::kAxis) return;
    std::int64_t length = kUnknownLength;
    for_each_field(axis.bytes(), [&](const ProtoField& field) {
      if (field.number() == onnx_field::type::kLength) length = field.integer();
    });
    add_onnx_length(dims, length < 0 ? 0 : length);
    if (length < 0) dims.back() = kUnknownLength;
  });
  return dims;
}

void parse_declared_type(std::string_view message, OnnxValueInfo& info) {
  for_each_field(message, [&](const ProtoField& kind) {
    if (kind.number() == onnx_field::type::kDenotation) return;
    info.is_tensor = kind.number() == onnx_field::type::kTensor;
    for_each_field(info.is_tensor ? kind.bytes() : "", [&](const ProtoField& field) {
      if (field.number() == onnx_field::type::kElement && field.integer() != 0) info.element = field.integer();
      if (field.number() == onnx_field::type::kShape) info.shape = parse_declared_shape(field.bytes());
    });
  });
}

OnnxValueInfo parse_value_info(std::string_view message) {
  OnnxValueInfo info;
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == onnx_field::value_info::kName) info.name = field.bytes();
    if (field.number() == onnx_field::value_info::kType) parse_declared_type(field.bytes(), info);
  });
  return info;
}

void add_onnx_function(OnnxModelMessage& model, std::string_view message) {
  namespace of = onnx_field::function;
  OnnxViews key(3);
  OnnxFunction function{message.size()};
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == of::kDomain) key[0] = short_onnx_domain(field.bytes());
    if (field.number() == of::kName) key[1] = field.bytes();
    if (field.number() == of::kOverload) key[2] = field.bytes();
    if (field.number() == of::kInput) add_onnx_entry(function.inputs, field.bytes());
    if (field.number() == of::kOutput) add_onnx_entry(function.outputs, field.bytes());
    if (field.number() == of::kDefault) add_onnx_entry(function.defaults, field.bytes());
    if (field.number() == of::kNode) add_onnx_entry(function.nodes, field.bytes());
    if (field.number() == of::kOpsetImport) add_onnx_opset(function.opsets, field.bytes());
  });
  if (!model.functions.emplace(key, std::move(function)).second) {
    throw invalid_argument("function {} is defined twice", key[1]);
  }
}

}  // namespace

OnnxTensor parse_onnx_tensor(std::string_view message) {
  namespace of = onnx_field::tensor;
  OnnxTensor tensor{message};
  std::vector<int> dims;
  std::int64_t type = 0;
  bool is_external = false;
  const auto add_length = [&](std::uint64_t bits) {
    const auto length = static_cast<std::int64_t>(bits);
    if (length < 0) throw invalid_argument("the shape has the length {}, expected 0 or more", length);
    add_onnx_length(dims, length);
  };
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == of::kDims) field.for_each_number(ProtoField::Wire::varint, add_length);
    if (field.number() == of::kType) type = field.integer();
    if (field.number() == of::kRaw) tensor.raw = field.bytes();
    if (field.number() == of::kExternal) parse_external_entry(field.bytes(), tensor);
    if (field.number() == of::kLocation) is_external = field.integer() != 0;
    if (field.number() == of::kSegment) throw unimplemented("the tensor is stored in segments, expected a whole one");
  });
  if (is_external && !tensor.location) throw invalid_argument("the external data has no location");
  if (!is_external) tensor.location.reset();
  tensor.type = onnx_type(type);
  tensor.numbers_field = onnx_numbers_field(tensor.type);
  tensor.shape = dims;
  check_shape("the tensor", tensor.shape);
  return tensor;
}

std::string_view onnx_tensor_name(std::string_view message) {
  std::string_view name;
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == onnx_field::tensor::kName) name = field.bytes();
  });
  return name;
}

OnnxAttribute parse_onnx_attribute(std::string_view message) {
  namespace of = onnx_field::attribute;
  OnnxAttribute attribute{message};
  std::int64_t kind = 0;
  for_each_field(message, [&](const ProtoField& field) {
    const int number = field.number();
    if (number == of::kName) attribute.name = field.bytes();
    if (number == of::kReference) attribute.reference = field.bytes();
    if (number == of::kString || number == of::kTensor || number == of::kGraph) attribute.bytes = field.bytes();
    if (number == of::kType) kind = field.integer();
    // Old files state no kind. Each has the number of its field less 1.
    if (kind == 0 && number >= of::kFloat && number <= of::kStrings) kind = number - 1;
  });
  if (kind > 0 && kind < of::kStrings) attribute.kind = static_cast<OnnxAttribute::Kind>(kind);
  return attribute;
}

OnnxNodeMessage parse_onnx_node(std::string_view message) {
  namespace of = onnx_field::node;
  OnnxNodeMessage node;
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == of::kName) node.name = field.bytes();
    if (field.number() == of::kOp) node.op = field.bytes();
    if (field.number() == of::kDomain) node.domain = short_onnx_domain(field.bytes());
    if (field.number() == of::kOverload) node.overload = field.bytes();
    if (field.number() == of::kInput) add_onnx_entry(node.inputs, field.bytes());
    if (field.number() == of::kOutput) add_onnx_entry(node.outputs, field.bytes());
    if (field.number() == of::kAttribute) add_onnx_entry(node.attributes, field.bytes());
  });
  return node;
}

OnnxGraphMessage parse_onnx_graph(std::string_view message) {
  namespace of = onnx_field::graph;
  OnnxGraphMessage graph;
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == of::kInput) add_onnx_entry(graph.inputs, parse_value_info(field.bytes()));
    if (field.number() == of::kOutput) add_onnx_entry(graph.outputs, parse_value_info(field.bytes()));
    if (field.number() == of::kInitializer) add_onnx_entry(graph.initializers, field.bytes());
    if (field.number() == of::kNode) add_onnx_entry(graph.nodes, field.bytes());
    if (field.number() == of::kSparseInitializer)
      throw unimplemented("the graph has a sparse initializer, expected dense ones");
  });
  return graph;
}

OnnxModelMessage parse_onnx_model(std::string_view message) {
  namespace of = onnx_field::model;
  OnnxModelMessage model;
  for_each_field(message, [&](const ProtoField& field) {
    if (field.number() == of::kGraph && !std::exchange(model.graph, field.bytes()).empty()) {
      throw invalid_argument("the ONNX file has two graphs, expected one");
    }
    if (field.number() == of::kOpsetImport) add_onnx_opset(model.opsets, field.bytes());
    if (field.number() == of::kFunctions) add_onnx_function(model, field.bytes());
  });
  if (model.graph.empty() || model.opsets.empty()) {
    throw invalid_argument("the ONNX file is truncated or damaged: it has no {}",
                           model.graph.empty() ? "graph" : "opset");
  }
  return model;
}

}  // namespace fragflow
