#include "tests/onnx/builder.h"

#include <protozero/pbf_writer.hpp>

#include <bit>

#include "base/errors.h"
#include "runtime/executor/executor.h"
#include "runtime/files/elements.h"
#include "runtime/formats/onnx/onnx.h"

// The fields' numbers are written out here, so that the tests check the library's names for them.

namespace fragflow::test {
namespace {

std::string proto_float(int number, float value) {
  std::string field;
  protozero::pbf_writer{field}.add_float(number, value);
  return field;
}

std::string attribute_start(std::string_view name, int kind) { return proto_field(1, name) + proto_field(20, kind); }

std::string declaration(std::string_view name, OnnxType type, const std::optional<Shape>& shape) {
  std::string axes;
  for (const int length : shape.value_or(Shape{})) {
    axes += proto_field(1, length < 0 ? proto_field(2, "n") : proto_field(1, length));
  }
  const std::string tensor = proto_field(1, static_cast<int>(type)) + (shape ? proto_field(2, axes) : "");
  return proto_field(1, name) + proto_field(2, proto_field(1, tensor));
}

}  // namespace

std::string proto_field(int number, std::string_view bytes) {
  std::string field;
  protozero::pbf_writer{field}.add_bytes(number, bytes.data(), bytes.size());
  return field;
}

std::string proto_field(int number, std::int64_t value) {
  std::string field;
  protozero::pbf_writer{field}.add_int64(number, value);
  return field;
}

OnnxTestTensor onnx_header(std::string_view name, OnnxType type, const std::vector<std::int64_t>& dims) {
  std::string message;
  for (const std::int64_t length : dims) message += proto_field(1, length);
  return {message + proto_field(2, static_cast<int>(type)) + proto_field(8, name)};
}

OnnxTestTensor onnx_floats(std::string_view name, const Shape& shape, const std::vector<float>& values) {
  std::vector<std::int64_t> words;
  words.reserve(values.size());
  for (const float value : values) words.push_back(std::bit_cast<std::uint32_t>(value));
  return onnx_ints(name, shape, words, OnnxType::float32);
}

OnnxTestTensor onnx_floats(std::string_view name, const Tensor& values) {
  return onnx_floats(name, values.shape(), values.to_vector<float>());
}

OnnxTestTensor onnx_ints(std::string_view name, const Shape& shape, const std::vector<std::int64_t>& values,
                         OnnxType type) {
  std::string raw;
  for (const std::int64_t value : values) raw += encode_little_endian(value, bits_of(type) / 8);
  return {onnx_header(name, type, {shape.begin(), shape.end()}).message + proto_field(9, raw)};
}

OnnxTestAttr::OnnxTestAttr(std::string_view name, std::int64_t value)
    : message{attribute_start(name, 2) + proto_field(3, value)} {}

OnnxTestAttr::OnnxTestAttr(std::string_view name, double value)
    : message{attribute_start(name, 1) + proto_float(2, static_cast<float>(value))} {}

OnnxTestAttr::OnnxTestAttr(std::string_view name, const char* text)
    : message{attribute_start(name, 3) + proto_field(4, text)} {}

OnnxTestAttr::OnnxTestAttr(std::string_view name, const std::vector<int>& values) : message{attribute_start(name, 7)} {
  for (const int value : values) message += proto_field(8, value);
}

OnnxTestAttr::OnnxTestAttr(std::string_view name, const std::vector<float>& values)
    : message{attribute_start(name, 6)} {
  for (const float value : values) message += proto_float(7, value);
}

OnnxTestAttr::OnnxTestAttr(std::string_view name, const std::vector<std::string>& values)
    : message{attribute_start(name, 8)} {
  for (const std::string& value : values) message += proto_field(9, value);
}

OnnxTestAttr::OnnxTestAttr(std::string_view name, const OnnxTestTensor& tensor)
    : message{attribute_start(name, 4) + proto_field(5, tensor.message)} {}

OnnxTestAttr::OnnxTestAttr(std::string_view name, const OnnxBuilder& graph)
    : message{attribute_start(name, 5) + proto_field(6, graph.graph())} {}

OnnxTestAttr OnnxTestAttr::reference(std::string_view name, std::string_view given) {
  OnnxTestAttr attr{name, 0};
  attr.message = proto_field(1, name) + proto_field(21, given);
  return attr;
}

OnnxBuilder& OnnxBuilder::input(std::string name, OnnxType type, const std::optional<Shape>& shape) {
  return fields(proto_field(11, declaration(inputs_.emplace_back(std::move(name)), type, shape)));
}

OnnxBuilder& OnnxBuilder::output(std::string name, const std::optional<Shape>& shape) {
  return fields(proto_field(12, declaration(outputs_.emplace_back(std::move(name)), OnnxType::undefined, shape)));
}

OnnxBuilder& OnnxBuilder::initializer(const OnnxTestTensor& tensor) { return fields(proto_field(5, tensor.message)); }

OnnxBuilder& OnnxBuilder::node(std::string_view op, const OnnxNames& inputs, const OnnxNames& outputs,
                               const OnnxTestAttrs& attrs) {
  const std::size_t dot = op.rfind('.');
  std::string& message = nodes_.emplace_back(proto_field(4, op.substr(dot + 1)));
  if (dot != std::string_view::npos) message += proto_field(7, op.substr(0, dot));
  for (const std::string& name : inputs) message += proto_field(1, name);
  for (const std::string& name : outputs) message += proto_field(2, name);
  for (const OnnxTestAttr& attr : attrs) message += proto_field(5, attr.message);
  return *this;
}

OnnxBuilder& OnnxBuilder::function(std::string_view name, const OnnxBuilder& body, const OnnxTestAttrs& defaults) {
  std::string message = proto_field(1, name) + proto_field(10, "local") + body.imports(9);
  for (const std::string& input : body.inputs_) message += proto_field(4, input);
  for (const std::string& output : body.outputs_) message += proto_field(5, output);
  for (const std::string& node : body.nodes_) message += proto_field(7, node);
  for (const OnnxTestAttr& attr : defaults) message += proto_field(11, attr.message);
  functions_ += proto_field(25, message);
  return *this;
}

OnnxBuilder& OnnxBuilder::fields(std::string_view more) {
  graph_fields_ += more;
  return *this;
}

std::string OnnxBuilder::imports(int field) const {
  std::string all = proto_field(field, proto_field(2, opset_));
  for (const char* domain : {"com.microsoft", "ai.onnx.preview", "local"}) {
    all += proto_field(field, proto_field(1, domain) + proto_field(2, 1));
  }
  return all;
}

std::string OnnxBuilder::graph() const {
  std::string message;
  for (const std::string& node : nodes_) message += proto_field(1, node);
  return message + graph_fields_;
}

std::string OnnxBuilder::bytes() const {
  return proto_field(1, 10) + proto_field(7, graph()) + functions_ + imports(8);
}

Model OnnxBuilder::load(const Backend& backend) const { return load_onnx_bytes(bytes(), {}, backend); }

Model load_onnx_bytes(std::string_view bytes, const OnnxTestFiles& files, const Backend& backend) {
  return Executor::make_model(load_onnx(backend, bytes, [&](const std::string& location) -> std::string_view {
    if (!files.contains(location)) throw invalid_argument("there is no file {}", location);
    return files.at(location);
  }));
}

Tensors run_onnx(std::string_view op, const Tensors& inputs, const OnnxTestAttrs& attrs,
                 const OnnxRunOptions& options) {
  OnnxBuilder builder{options.opset};
  OnnxNames names(inputs.size());
  Tensors given;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const DType dtype = given.emplace_back(inputs[i]).dtype();
    const OnnxType usual = dtype == DType::float32 ? OnnxType::float32
                           : dtype == DType::int32 ? OnnxType::int64
                                                   : OnnxType::boolean;
    builder.input(names[i] = fmt::format("x{}", i), i < options.types.size() ? options.types[i] : usual);
  }
  OnnxNames outputs;
  for (int i = 0; i < options.outputs; ++i) builder.output(outputs.emplace_back(fmt::format("y{}", i)));
  return builder.node(op, names, outputs, attrs).load(given.empty() ? gpu() : given[0].backend()).run(given);
}

}  // namespace fragflow::test
