#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/onnx/messages.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/tensors.h"

// An ONNX file with its names resolved, its functions expanded and its nodes in order: all but the weights' values.
// Loading and saving both start from it. It refers to the file's bytes.

namespace fragflow {

/// The number of an `OnnxValue`.
using OnnxId = int;
using OnnxIds = std::vector<OnnxId>;
/// That of an input or output with no name.
inline constexpr OnnxId kNoOnnxValue = -1;

/// An initializer, a `Constant` node, or a `DequantizeLinear` of those.
struct OnnxConstant {
  OnnxTensor tensor;
  /// Whether a reader has stated `decoding`.
  bool is_read = false;
  OnnxDecoding decoding{};
  /// The message that holds it, which saving replaces: the tensor's, or the node's that dequantises it. Or else empty.
  std::string_view source{};
  /// If it becomes a variable, its name, which no other has.
  std::string weight_name{};
};

struct OnnxValue {
  std::string name;
  /// How many subgraphs lie around it.
  int depth = 0;
  OnnxType type = OnnxType::undefined;
  /// The value that it is only another name for, or else itself.
  OnnxId root = kNoOnnxValue;
  /// The message of an initializer, which is parsed only if the outputs need it.
  std::string_view initializer{};
  std::unique_ptr<OnnxConstant> constant{};
  /// Whether it is, or is made from, a filter, a matrix or a bias.
  bool is_parameter = false;
};

struct OnnxBody;

/// The ops that have no row in the table.
inline constexpr std::string_view kOnnxLoaderOps[] = {"Constant", "If", "Loop", "Scan"};

/// A node.
struct OnnxStep {
  /// The op's name in the table.
  std::string key;
  std::string name;
  /// Empty within a function.
  std::string_view message;
  OnnxIds inputs;
  OnnxIds outputs;
  std::vector<OnnxAttribute> attributes;
  /// One for each attribute that is a graph.
  std::vector<OnnxBody> bodies;
  /// The outer values that they read.
  OnnxIds captured;
  OnnxNode node;
  /// Null for control flow, as `op` is.
  const OnnxRow* row = nullptr;
  OnnxOp op;
  OnnxRow::Filter filter;

  std::string description() const { return "node " + name + " (" + key + ")"; }
  /// The body that an attribute holds. Throws if there is none.
  const OnnxBody& body(std::string_view attribute) const;
};

struct OnnxBody {
  std::string_view attribute{};
  OnnxIds inputs{};
  OnnxIds outputs{};
  std::vector<OnnxValueInfo> declared_inputs{};
  std::vector<OnnxValueInfo> declared_outputs{};
  /// Those that the outputs need, each after those that it reads.
  std::vector<OnnxStep> steps{};
  /// The outputs of the steps that were dropped.
  OnnxIds dropped{};
  /// For the body of an op of the table: where the graph that the op calls is to be put.
  std::shared_ptr<Graph> callee{};
};

struct OnnxNetwork {
  OnnxBody main{};
  std::vector<OnnxValue> values{};
  std::vector<OnnxType> output_types{};
};

/// Calls `work`, and puts a place in front of its errors.
template <typename Place, typename Work>
auto within_onnx(const Place& place, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if constexpr (std::is_same_v<Place, OnnxStep>) {
      throw within(place.description(), error);
    } else {
      throw within("tensor " + place.name, error);
    }
  }
}

// The stages, in order.

/// Resolves names, expands functions, and sorts the nodes.
OnnxNetwork resolve_onnx(const OnnxModelMessage& model);
/// Gives each value its type and each step its op. Steps that only rename or dequantise a constant are dropped.
void bind_onnx_ops(OnnxNetwork& network, OnnxTensorReader& reader);
/// Works out from its readers how each constant is decoded, and which are weights.
void plan_onnx_constants(OnnxNetwork& network, OnnxTensorReader& reader);
/// Uploads the weights, and builds the graph.
ModelGraph lower_onnx(const Backend& backend, const OnnxNetwork& network, OnnxTensorReader& reader);

/// The first three.
OnnxNetwork read_onnx_network(std::string_view bytes, OnnxTensorReader& reader);

}  // namespace fragflow
