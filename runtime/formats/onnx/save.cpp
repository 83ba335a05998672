#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <limits>
#include <map>

#include "runtime/formats/onnx/fields.h"
#include "runtime/formats/onnx/network.h"
#include "runtime/formats/onnx/onnx.h"
#include "runtime/formats/onnx/wire.h"

// Copies a file field by field, so that all that the loader does not know of is kept.

namespace fragflow {
namespace {

enum class OnnxMessageKind : std::uint8_t { model, function, graph, node, attribute, tensor };

/// The kind of a field that may hold tensors.
std::optional<OnnxMessageKind> inner_onnx_message(OnnxMessageKind outer, int number) {
  using Kind = OnnxMessageKind;
  namespace field = onnx_field;
  static const std::map<std::pair<Kind, int>, Kind> kinds{
      {{Kind::model, field::model::kGraph}, Kind::graph},
      {{Kind::model, field::model::kFunctions}, Kind::function},
      {{Kind::function, field::function::kNode}, Kind::node},
      {{Kind::function, field::function::kDefault}, Kind::attribute},
      {{Kind::graph, field::graph::kNode}, Kind::node},
      {{Kind::graph, field::graph::kInitializer}, Kind::tensor},
      {{Kind::node, field::node::kAttribute}, Kind::attribute},
      {{Kind::attribute, field::attribute::kTensor}, Kind::tensor},
      {{Kind::attribute, field::attribute::kGraph}, Kind::graph}};
  const auto found = kinds.find({outer, number});
  return found == kinds.end() ? std::nullopt : std::optional{found->second};
}

void add_proto_bytes(std::string& message, int number, std::string_view bytes) {
  if (message.size() + bytes.size() > std::numeric_limits<std::int32_t>::max()) {
    throw resource_exhausted("the model has over 2 GB, which is more than one ONNX file can hold");
  }
  protozero::pbf_writer{message}.add_bytes(number, bytes.data(), bytes.size());
}

std::string onnx_tensor_message(std::string_view name, OnnxType type, const Shape& shape, std::string_view raw) {
  namespace of = onnx_field::tensor;
  std::string message;
  for (const int length : shape) protozero::pbf_writer{message}.add_int64(of::kDims, length);
  protozero::pbf_writer{message}.add_int32(of::kType, static_cast<int>(type));
  add_proto_bytes(message, of::kName, name);
  add_proto_bytes(message, of::kRaw, raw);
  return message;
}

std::string onnx_constant_message(std::string_view output, std::string_view tensor) {
  namespace field = onnx_field;
  std::string value;
  add_proto_bytes(value, field::attribute::kName, "value");
  add_proto_bytes(value, field::attribute::kTensor, tensor);
  protozero::pbf_writer{value}.add_int32(field::attribute::kType, static_cast<int>(OnnxAttribute::Kind::tensor));
  std::string message;
  add_proto_bytes(message, field::node::kOutput, output);
  add_proto_bytes(message, field::node::kOp, "Constant");
  add_proto_bytes(message, field::node::kAttribute, value);
  return message;
}

class OnnxSaver {
 public:
  OnnxSaver(const ModelGraph& model, std::string_view bytes, const ExternalData& external)
      : reader_{bytes, external}, network_{read_onnx_network(bytes, reader_)} {
    std::map<std::string_view, const Weight*> by_name;
    for (const Weight& weight : model.weights) by_name.emplace(weight.name, &weight);
    for (const OnnxValue& value : network_.values) {
      if (!value.constant || value.constant->weight_name.empty()) continue;
      const auto found = by_name.find(value.constant->weight_name);
      if (found == by_name.end()) throw invalid_argument("the model lacks the file's weight {}", value.name);
      weights_.emplace(value.constant->source.data(), std::pair{&value, found->second});
    }
  }

  std::string rewrite(std::string_view message, OnnxMessageKind kind, int graphs = 0) {
    if (kind == OnnxMessageKind::graph && graphs++ > kMaxControlNesting) {
      throw resource_exhausted("subgraphs nest over {} deep", kMaxControlNesting);
    }
    if (std::string changed = changed_weight(message); !changed.empty()) return changed;
    std::string copy;
    bool is_external = false;
    for_each_field(message, [&](const ProtoField& field) {
      const bool is_location = kind == OnnxMessageKind::tensor && field.number() == onnx_field::tensor::kLocation;
      is_external = is_external || (is_location && field.integer() != 0);
      if (const auto inner = inner_onnx_message(kind, field.number())) {
        add_proto_bytes(copy, field.number(), rewrite(field.bytes(), *inner, graphs));
      } else {
        copy += field.whole();
      }
    });
    if (!is_external) return copy;
    const OnnxTensor tensor = parse_onnx_tensor(message);
    if (!weights_.contains(message.data())) reader_.check(tensor);
    return onnx_tensor_message(onnx_tensor_name(message), tensor.type, tensor.shape, reader_.raw_bytes(tensor).value());
  }

 private:
  /// What replaces a message that holds a weight whose values have changed, or else nothing.
  std::string changed_weight(std::string_view message) {
    const auto found = weights_.find(message.data());
    if (found == weights_.end() || message.empty()) return {};
    const auto [value, weight] = found->second;
    const OnnxConstant& constant = *value->constant;
    const HostTensor now = HostTensor::read(weight->variable);
    const HostTensor loaded = reader_.read(constant.tensor, constant.decoding);
    if (now.shape != loaded.shape) {
      throw invalid_argument("weight {} has shape {}, expected {}", weight->name, now.shape, loaded.shape);
    }
    if (now.floats == loaded.floats) return {};
    const bool was_quantized = constant.decoding.dequantization.has_value();
    const std::string_view name = was_quantized ? value->name : onnx_tensor_name(message);
    std::string tensor = onnx_tensor_message(name, value->type, constant.tensor.shape,
                                             encode_onnx_floats(now, value->type, constant.decoding.axes));
    // Its old scales would not fit the new values.
    return was_quantized ? onnx_constant_message(name, tensor) : tensor;
  }

  OnnxTensorReader reader_;
  OnnxNetwork network_;
  /// By where their messages lie in the file.
  std::map<const char*, std::pair<const OnnxValue*, const Weight*>> weights_;
};

}  // namespace

std::string save_onnx(const ModelGraph& model, std::string_view bytes, const ExternalData& external) {
  const Backend::Scope scope{model.backend};
  return OnnxSaver{model, bytes, external}.rewrite(bytes, OnnxMessageKind::model);
}

}  // namespace fragflow
