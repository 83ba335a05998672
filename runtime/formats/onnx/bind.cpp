#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "runtime/formats/common/call_composites.h"
#include "runtime/formats/onnx/control_flow.h"
#include "runtime/formats/onnx/fields.h"
#include "runtime/formats/onnx/network.h"
#include "runtime/formats/onnx/wire.h"

namespace fragflow {
namespace {

using OnnxTypes = std::vector<OnnxType>;

constexpr int kNewestOnnxOpset = 27;

void find_missing_onnx_ops(const OnnxBody& body, std::set<std::string>& missing) {
  for (const OnnxStep& step : body.steps) {
    const OnnxNode& node = step.node;
    if (!onnx_table().contains(step.key) && std::ranges::count(kOnnxLoaderOps, step.key) == 0) {
      missing.insert(
          fmt::format("{} (domain {}, opset {})", node.op, node.domain.empty() ? "ai.onnx" : node.domain, node.opset));
    }
    for (const OnnxBody& inner : step.bodies) find_missing_onnx_ops(inner, missing);
  }
}

template <typename T>
std::vector<T> onnx_attribute_list(const OnnxAttribute& attribute) {
  using Wire = ProtoField::Wire;
  std::vector<T> list;
  for_each_field(attribute.message, [&](const ProtoField& field) {
    if (field.number() != static_cast<int>(attribute.kind) + 1) return;
    if constexpr (std::is_same_v<T, std::string>) {
      list.emplace_back(field.bytes());
    } else if constexpr (std::is_same_v<T, float>) {
      field.for_each_number(Wire::fixed32, [&](std::uint64_t bits) {
        list.push_back(std::bit_cast<T>(static_cast<std::uint32_t>(bits)));
      });
    } else {
      field.for_each_number(Wire::varint, [&](std::uint64_t bits) { list.push_back(static_cast<T>(bits)); });
    }
  });
  return list;
}

/// A writer may leave out a number that is 0.
template <typename T>
T onnx_attribute_number(const OnnxAttribute& attribute) {
  const std::vector<T> list = onnx_attribute_list<T>(attribute);
  return list.empty() ? T{} : list.back();
}

/// The tensor that the attribute of a `Constant` node holds.
OnnxTensor onnx_constant_tensor(const OnnxAttribute& attribute) {
  using Kind = OnnxAttribute::Kind;
  const std::map<std::string_view, Kind> kinds{{"value", Kind::tensor},
                                               {"value_float", Kind::real},
                                               {"value_floats", Kind::reals},
                                               {"value_int", Kind::integer},
                                               {"value_ints", Kind::integers}};
  const auto found = kinds.find(attribute.name);
  if (found == kinds.end() || found->second != attribute.kind) {
    throw unimplemented("attribute {} is not supported, expected a dense tensor or numbers", attribute.name);
  }
  if (attribute.kind == Kind::tensor) return parse_onnx_tensor(attribute.bytes);
  const bool is_float = attribute.kind == Kind::real || attribute.kind == Kind::reals;
  const auto count = static_cast<int>(is_float ? onnx_attribute_list<float>(attribute).size()
                                               : onnx_attribute_list<std::int64_t>(attribute).size());
  OnnxTensor tensor{.message = attribute.message,
                    .type = is_float ? OnnxType::float32 : OnnxType::int64,
                    .numbers_field = static_cast<int>(attribute.kind) + 1};
  if (attribute.name.ends_with('s')) {
    tensor.shape = {count};
  } else if (count == 0) {
    tensor.raw = std::string_view{"\0\0\0\0\0\0\0\0", is_float ? 4U : 8U};
  }
  return tensor;
}

class OnnxBinder {
 public:
  OnnxBinder(std::vector<OnnxValue>& values, OnnxTensorReader& reader) : values_{values}, reader_{reader} {}

  /// Gives the types of its outputs. With no `inputs`, they have the types that they declare.
  OnnxTypes bind_body(OnnxBody& body, const std::optional<OnnxTypes>& inputs = {}) {
    if (inputs && inputs->size() != body.inputs.size()) {
      throw invalid_argument("{} takes {} inputs, expected {}", body.attribute, body.inputs.size(), inputs->size());
    }
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
      OnnxValue& input = values_[body.inputs[i]];
      input.type = inputs ? (*inputs)[i] : within_onnx(input, [&] { return declared_type(body.declared_inputs[i]); });
    }
    for (OnnxStep& step : std::exchange(body.steps, {})) {
      if (within_onnx(step, [&] { return bind_step(step); })) {
        body.steps.push_back(std::move(step));
      } else {
        body.dropped.insert(body.dropped.end(), step.outputs.begin(), step.outputs.end());
      }
    }
    return follow(body.outputs);
  }

 private:
  static OnnxType declared_type(const OnnxValueInfo& input) {
    if (!input.is_tensor) throw unimplemented("the input is a sequence, a map or an optional, expected a tensor");
    if (!input.element) throw invalid_argument("the input has no element type");
    return onnx_type(*input.element);
  }

  /// Replaces each value with its root, and gives the types of the values as they were named. An initializer is parsed
  /// here, when it is first read.
  OnnxTypes follow(OnnxIds& ids) {
    OnnxTypes types;
    for (OnnxId& id : ids) {
      if (id == kNoOnnxValue) {
        types.push_back(OnnxType::undefined);
        continue;
      }
      OnnxValue& value = values_[id];
      if (!value.initializer.empty() && value.type == OnnxType::undefined) {
        make_constant(id, value.initializer, true, [&] { return parse_onnx_tensor(value.initializer); });
      }
      types.push_back(value.type);
      id = value.root;
    }
    return types;
  }

  /// All calls of a function share its constants.
  template <typename Parse>
  void make_constant(OnnxId id, std::string_view message, bool is_tensor, Parse parse) {
    OnnxValue& value = values_[id];
    const auto [first, is_new] = constants_.try_emplace(message.data(), id);
    if (is_new) {
      value.constant = std::make_unique<OnnxConstant>(OnnxConstant{within_onnx(value, parse)});
      if (is_tensor) value.constant->source = value.constant->tensor.message;
    }
    value.root = first->second;
    value.type = values_[value.root].constant->tensor.type;
  }

  /// The stored tensor that a value is, or null.
  const OnnxTensor* stored(OnnxId id) const {
    const OnnxConstant* constant = id == kNoOnnxValue ? nullptr : values_[id].constant.get();
    return constant != nullptr && !constant->decoding.dequantization ? &constant->tensor : nullptr;
  }

  /// Gives whether the step is still needed, which it is not if its output became a constant or another name.
  bool bind_step(OnnxStep& step) {
    OnnxNode& node = step.node;
    if (node.opset == 0) throw invalid_argument("the file imports no opset of the op's domain");
    if (node.domain.empty() && node.opset > kNewestOnnxOpset) {
      throw unimplemented("the opset is {}, expected at most {}", node.opset, kNewestOnnxOpset);
    }
    if (step.key == "Constant") return bind_constant(step);
    node.input_types = follow(step.inputs);
    for (const OnnxId output : step.outputs) node.wanted.push_back(output != kNoOnnxValue);
    follow(step.captured);
    std::erase_if(step.captured, [&](OnnxId id) { return values_[id].constant != nullptr; });
    std::ranges::sort(step.captured);
    step.captured.erase(std::unique(step.captured.begin(), step.captured.end()), step.captured.end());
    for (const OnnxAttribute& attribute : step.attributes) node.set(std::string{attribute.name}, read(step, attribute));
    if (node.opset < 7) node.ignore({"consumed_inputs"});

    const auto row = onnx_table().find(step.key);
    const OnnxTypes types = row != onnx_table().end() ? bind_row(step, row->second) : bind_control_flow(step);
    node.expect_all_read();
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      if (node.wanted[i]) values_[step.outputs[i]].type = types[std::min(i, types.size() - 1)];
    }
    return step.outputs.size() != 1 || !(rename(step) || dequantize(step));
  }

  bool bind_constant(const OnnxStep& step) {
    if (!step.inputs.empty() || step.outputs.size() != 1 || step.attributes.size() != 1) {
      throw invalid_argument("it has {} inputs, {} outputs and {} attributes, expected 0, 1 and 1", step.inputs.size(),
                             step.outputs.size(), step.attributes.size());
    }
    const OnnxAttribute& value = step.attributes[0];
    make_constant(step.outputs[0], value.message, value.kind == OnnxAttribute::Kind::tensor,
                  [&] { return onnx_constant_tensor(value); });
    return false;
  }

  OnnxNode::Attr read(OnnxStep& step, const OnnxAttribute& attribute) {
    using Kind = OnnxAttribute::Kind;
    if (attribute.kind == Kind::integer) return onnx_attribute_number<std::int64_t>(attribute);
    if (attribute.kind == Kind::real) return onnx_attribute_number<float>(attribute);
    if (attribute.kind == Kind::string) return std::string{attribute.bytes};
    if (attribute.kind == Kind::integers) return onnx_attribute_list<std::int64_t>(attribute);
    if (attribute.kind == Kind::reals) return onnx_attribute_list<float>(attribute);
    if (attribute.kind == Kind::strings) return onnx_attribute_list<std::string>(attribute);
    if (attribute.kind == Kind::tensor) {
      const OnnxTensor tensor = parse_onnx_tensor(attribute.bytes);
      reader_.check(tensor);
      return OnnxTensorAttr{tensor.type, reader_.read(tensor)};
    }
    if (attribute.kind != Kind::graph)
      throw unimplemented("attribute {} is of a kind that no op takes", attribute.name);
    if (!onnx_table().contains(step.key)) return OnnxSubgraph{};
    OnnxBody& body = *std::ranges::find(step.bodies, attribute.name, &OnnxBody::attribute);
    body.callee = std::make_shared<Graph>();
    return [callee = body.callee](const Tensors& arguments) { return call_composites(*callee, arguments); };
  }

  OnnxTypes bind_row(OnnxStep& step, const OnnxRow& row) {
    const OnnxNode& node = step.node;
    row.inputs.expect(node.inputs());
    for (int input = 0; input < row.inputs.least; ++input) {
      if (!node.has_input(input)) throw invalid_argument("input {} is missing", input);
    }
    for (OnnxBody& body : step.bodies) {
      bind_body(body);
      const auto has_control_flow = [](const OnnxStep& inner) { return inner.row == nullptr; };
      if (!step.captured.empty() || std::ranges::any_of(body.steps, has_control_flow)) {
        throw unimplemented("{} has control flow, or reads a computed value from outside", body.attribute);
      }
    }
    step.row = &row;
    step.op = row.make(node);
    if (row.filter) step.filter = row.filter(node);
    return row.output_types ? row.output_types(node) : OnnxTypes{node.type(0)};
  }

  OnnxTypes bind_control_flow(OnnxStep& step) {
    OnnxTypes types = check_onnx_control_flow(step, [&](const OnnxBody& body, const OnnxTypes& inputs) {
      return bind_body(step.bodies[&body - step.bodies.data()], inputs);
    });
    if (step.outputs.size() > types.size()) {
      throw invalid_argument("it has {} outputs, expected at most {}", step.outputs.size(), types.size());
    }
    return types;
  }

  /// Makes the output of a step that changes nothing another name for its input.
  bool rename(const OnnxStep& step) {
    OnnxValue& output = values_[step.outputs[0]];
    const bool widens_weight = step.key == "Cast" && output.type == OnnxType::float32 &&
                               dtype_of(step.node.type(0)) == DType::float32 && values_[step.inputs[0]].constant;
    if (step.key != "Identity" && !widens_weight) return false;
    output.root = step.inputs[0];
    return true;
  }

  /// Makes dequantised constants one constant, so that the integers never reach the GPU.
  bool dequantize(const OnnxStep& step) {
    const OnnxNode& node = step.node;
    if (node.op != "DequantizeLinear" || step.message.empty() || node.inputs() < 2) return false;
    const OnnxTensor* x = stored(step.inputs[0]);
    const OnnxTensor* scale = stored(step.inputs[1]);
    const OnnxTensor* zero_point = node.has_input(2) ? stored(step.inputs[2]) : nullptr;
    OnnxValue& output = values_[step.outputs[0]];
    if (x == nullptr || scale == nullptr || (node.has_input(2) && zero_point == nullptr) ||
        dtype_of(scale->type) != DType::float32 || dtype_of(output.type) != DType::float32) {
      return false;
    }
    OnnxDequantization by{*scale, {}, node.get("axis", 1), node.get("block_size", 0)};
    if (zero_point != nullptr) by.zero_point = *zero_point;
    output.constant = std::make_unique<OnnxConstant>(
        OnnxConstant{.tensor = *x, .decoding = {.dequantization = std::move(by)}, .source = step.message});
    return true;
  }

  std::vector<OnnxValue>& values_;
  OnnxTensorReader& reader_;
  /// By where they lie in the file.
  std::map<const char*, OnnxId> constants_;
};

}  // namespace

void bind_onnx_ops(OnnxNetwork& network, OnnxTensorReader& reader) {
  std::set<std::string> missing;
  find_missing_onnx_ops(network.main, missing);
  if (!missing.empty()) throw unimplemented("the model needs ops that fragflow lacks: {}", fmt::join(missing, ", "));
  network.output_types = OnnxBinder{network.values, reader}.bind_body(network.main);
}

}  // namespace fragflow
