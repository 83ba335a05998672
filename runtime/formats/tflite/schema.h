#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fragflow/dtype.h"
#include "fragflow/shape.h"
#include "runtime/formats/tflite/flat_table.h"

// The parts of a TensorFlow Lite file, with every index checked. They refer to the file's bytes.

namespace fragflow::tflite {

/// Names in messages are cut to this, since a converter joins those of all the ops that it merged.
inline constexpr std::size_t kMaxQuotedName = 200;

struct ElementType {
  std::string_view name;
  /// What holds it in a run, unless it is quantised.
  DType dtype = DType::float32;
  /// In the file. 0 for what is no array of numbers that a tensor can hold.
  int bits = 0;
  bool is_unsigned = false;
  std::string_view tensorflow_name{};

  /// The range of an integer type.
  double least() const;
  double most() const;
};

/// A value is (stored - zero_point) * scale.
struct Quantization {
  /// Equally many of each: one, or one for each position on `axis`.
  std::vector<float> scales;
  std::vector<std::int64_t> zero_points;
  int axis = 0;
  const ElementType* type = nullptr;

  auto operator<=>(const Quantization&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

struct TensorInfo {
  std::string_view name;
  const ElementType* type = nullptr;
  Shape shape;
  /// The same with -1 for a free length. Absent if even the rank is free.
  std::optional<Shape> signature;
  /// The values of a constant.
  std::string_view data;
  Table sparsity;
  /// Null unless it holds integers that stand for real numbers.
  std::shared_ptr<const Quantization> quantization;
  /// Whether its scales are in a form that fragflow lacks.
  bool has_custom_quantization = false;
  /// Whether it is state, which its op updates in place.
  bool is_variable = false;

  /// What holds it inside a graph, where a quantised tensor has its real values.
  DType dtype() const { return quantization ? DType::float32 : type->dtype; }
};
using TensorInfos = std::vector<const TensorInfo*>;

/// The members of the two unions of options that have fields. Those of the second count from 256.
enum class OptionsKind {
  // clang-format off
  conv_2d = 1, depthwise_conv_2d = 2, pool_2d = 5, svdf = 6, rnn = 7, fully_connected = 8, softmax = 9,
  concatenation = 10, add = 11, l2_norm = 12, local_response = 13, lstm = 14, resize_bilinear = 15, reshape = 17,
  space_to_depth = 19, mul = 21, gather = 23, reducer = 27, sub = 28, div = 29, squeeze = 30, sequence_rnn = 31,
  strided_slice = 32, split = 35, transpose_conv = 49, fake_quant = 58, pack = 59, one_hot = 61, unpack = 64,
  bidirectional_lstm = 69, unidirectional_lstm = 71, resize_nearest = 74, leaky_relu = 75, mirror_pad = 77,
  split_v = 79, reverse_sequence = 87, branch = 92, loop = 93, depth_to_space = 94, batch_matmul = 101, cumsum = 102,
  call_once = 103, conv_3d = 106, var_handle = 111, bucketize = 115, gelu = 116, composite = 256 + 21,
  // clang-format on
};

struct Operator {
  /// That of a builtin, or a custom op's own.
  std::string name;
  bool is_custom = false;
  /// Null for one that is absent.
  TensorInfos inputs;
  TensorInfos outputs;
  std::string_view custom_options;
  Table table;

  /// Null if it is absent. It takes any index.
  const TensorInfo* input(std::size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  /// Its options, which may be absent. Throws if they are of another kind.
  Table options(OptionsKind kind) const;
  /// What goes in front of its errors.
  std::string label() const;
};

struct Subgraph {
  std::vector<TensorInfo> tensors;
  TensorInfos inputs;
  TensorInfos outputs;
  std::vector<Operator> operators;
};

struct Signature {
  using Names = std::vector<std::pair<std::string_view, const TensorInfo*>>;

  std::string_view key;
  const Subgraph* subgraph = nullptr;
  Names inputs{};
  Names outputs{};
};

struct File {
  explicit File(std::string_view bytes);
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Throws if there is none.
  const Subgraph& subgraph(std::int64_t index) const;

  std::size_t size;
  /// At least one.
  std::vector<Subgraph> subgraphs;
  std::vector<Signature> signatures;
  /// The buffer named TFLITE_METADATA, or nothing.
  std::string_view metadata;
};

/// The schema's name for a builtin op.
std::string builtin_name(int code);

}  // namespace fragflow::tflite
