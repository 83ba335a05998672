#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "fragflow/shape.h"
#include "runtime/formats/onnx/element_type.h"

// ONNX's messages, as views of the file. Each function parses one level, so that none of them recurses.

namespace fragflow {

/// The most nodes and initializers of a model once its functions are expanded, and the most entries of any list.
inline constexpr int kMaxOnnxNodes = 1 << 18;

using OnnxViews = std::vector<std::string_view>;
/// The version of each domain. The standard one is "".
using OnnxOpsets = std::map<std::string_view, std::int64_t>;

struct OnnxTensor {
  std::string_view message{};
  OnnxType type = OnnxType::undefined;
  Shape shape{};
  /// Its values are raw bytes here, raw bytes in the file at `location`, or else numbers in a field of the message.
  std::optional<std::string_view> raw{};
  std::optional<std::string_view> location{};
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length{};
  int numbers_field = 0;
};
OnnxTensor parse_onnx_tensor(std::string_view message);
/// It does not refuse a tensor of a type that is not supported.
std::string_view onnx_tensor_name(std::string_view message);

struct OnnxAttribute {
  enum class Kind : std::uint8_t { other, real, integer, string, tensor, graph, reals, integers, strings };

  std::string_view message;
  std::string_view name{};
  Kind kind = Kind::other;
  /// A string, or the message of a tensor or a graph.
  std::string_view bytes{};
  /// In a function, the attribute of the call that stands for this one.
  std::string_view reference{};
};
OnnxAttribute parse_onnx_attribute(std::string_view message);

struct OnnxNodeMessage {
  std::string_view name{};
  std::string_view op{};
  std::string_view domain{};
  std::string_view overload{};
  OnnxViews inputs{};
  OnnxViews outputs{};
  OnnxViews attributes{};
};
OnnxNodeMessage parse_onnx_node(std::string_view message);

/// An input or output of a graph.
struct OnnxValueInfo {
  std::string_view name{};
  /// False for a sequence, a map and the like.
  bool is_tensor = true;
  std::optional<std::int64_t> element{};
  /// A free or symbolic length is `kUnknownLength`.
  std::optional<Shape> shape{};
};

struct OnnxGraphMessage {
  std::vector<OnnxValueInfo> inputs{};
  std::vector<OnnxValueInfo> outputs{};
  OnnxViews initializers{};
  OnnxViews nodes{};
};
OnnxGraphMessage parse_onnx_graph(std::string_view message);

struct OnnxFunction {
  /// In bytes.
  std::size_t size = 0;
  OnnxViews inputs{};
  OnnxViews outputs{};
  OnnxViews defaults{};
  OnnxViews nodes{};
  OnnxOpsets opsets{};
};

struct OnnxModelMessage {
  std::string_view graph{};
  OnnxOpsets opsets{};
  /// By domain, name and overload.
  std::map<OnnxViews, OnnxFunction> functions{};
};
OnnxModelMessage parse_onnx_model(std::string_view message);

}  // namespace fragflow
