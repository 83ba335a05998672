#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/model.h"
#include "runtime/formats/onnx/element_type.h"
#include "tests/support/support.h"

// Writes small ONNX files:
//
//   const Model model = OnnxBuilder{13}.input("x").initializer(onnx_floats("w", {2}, {1, 2}))
//                           .node("Mul", {"x", "w"}, {"y"}).output("y").load();
//   const Tensor y = run_onnx("Softmax", {x}, {{"axis", 0}})[0];

namespace fragflow::test {

class OnnxBuilder;
using OnnxNames = std::vector<std::string>;

/// Fields of a message, which `+` joins.
std::string proto_field(int number, std::string_view bytes);
std::string proto_field(int number, std::int64_t value);

/// The message of a tensor, to which further fields can be added.
struct OnnxTestTensor {
  std::string message;
};
/// One with no values.
OnnxTestTensor onnx_header(std::string_view name, OnnxType type, const std::vector<std::int64_t>& dims);
OnnxTestTensor onnx_floats(std::string_view name, const Shape& shape, const std::vector<float>& values);
OnnxTestTensor onnx_floats(std::string_view name, const Tensor& values);
/// Raw data of 8 bits or more for each element: integers, bools, or the bits of floats.
OnnxTestTensor onnx_ints(std::string_view name, const Shape& shape, const std::vector<std::int64_t>& values,
                         OnnxType type = OnnxType::int64);

struct OnnxTestAttr {
  OnnxTestAttr(std::string_view name, std::int64_t value);
  OnnxTestAttr(std::string_view name, int value) : OnnxTestAttr{name, std::int64_t{value}} {}
  OnnxTestAttr(std::string_view name, OnnxType type) : OnnxTestAttr{name, static_cast<int>(type)} {}
  OnnxTestAttr(std::string_view name, double value);
  OnnxTestAttr(std::string_view name, const char* text);
  OnnxTestAttr(std::string_view name, const std::vector<int>& values);
  OnnxTestAttr(std::string_view name, const std::vector<float>& values);
  OnnxTestAttr(std::string_view name, const std::vector<std::string>& values);
  OnnxTestAttr(std::string_view name, const OnnxTestTensor& tensor);
  OnnxTestAttr(std::string_view name, const OnnxBuilder& graph);
  /// In a function, one that the call's attribute `given` stands for.
  static OnnxTestAttr reference(std::string_view name, std::string_view given);

  std::string message;
};
using OnnxTestAttrs = std::vector<OnnxTestAttr>;

/// A model, a subgraph or the body of a function.
class OnnxBuilder {
 public:
  /// The model imports this opset, and version 1 of the domains "com.microsoft", "ai.onnx.preview" and "local".
  explicit OnnxBuilder(int opset = 21) : opset_{opset} {}

  /// A length of -1 is symbolic.
  OnnxBuilder& input(std::string name, OnnxType type = OnnxType::float32, const std::optional<Shape>& shape = {});
  OnnxBuilder& output(std::string name, const std::optional<Shape>& shape = {});
  OnnxBuilder& initializer(const OnnxTestTensor& tensor);
  /// An op of another domain has that and a dot in front.
  OnnxBuilder& node(std::string_view op, const OnnxNames& inputs, const OnnxNames& outputs,
                    const OnnxTestAttrs& attrs = {});
  /// Defines the op "local." + `name`.
  OnnxBuilder& function(std::string_view name, const OnnxBuilder& body, const OnnxTestAttrs& defaults = {});
  /// Adds fields to the graph's message.
  OnnxBuilder& fields(std::string_view more);

  std::string graph() const;
  std::string bytes() const;
  Model load(const Backend& backend = gpu()) const;

 private:
  std::string imports(int field) const;

  int opset_;
  OnnxNames inputs_;
  OnnxNames outputs_;
  std::vector<std::string> nodes_;
  std::string graph_fields_;
  std::string functions_;
};

using OnnxTestFiles = std::map<std::string, std::string>;
Model load_onnx_bytes(std::string_view bytes, const OnnxTestFiles& files = {}, const Backend& backend = gpu());

struct OnnxRunOptions {
  int opset = 21;
  int outputs = 1;
  /// Of the first inputs. The others are float, int64 or bool.
  std::vector<OnnxType> types{};
};
/// Runs a model of one node, all of whose inputs are the model's. An undefined tensor is an absent input.
Tensors run_onnx(std::string_view op, const Tensors& inputs, const OnnxTestAttrs& attrs = {},
                 const OnnxRunOptions& options = {});

}  // namespace fragflow::test
