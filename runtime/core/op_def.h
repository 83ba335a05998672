#pragma once

#include <any>
#include <optional>
#include <string_view>
#include <vector>

#include "base/inline_list.h"
#include "fragflow/backend.h"
#include "runtime/backend/width.h"
#include "runtime/core/dtypes.h"

namespace fragflow {

class AttrReader;
class Backprop;
struct Formula;
struct OpDef;

/// What is known of a tensor without its values. In a traced model a length may be `kUnknownLength`.
struct TensorType {
  DType dtype = DType::float32;
  Shape shape{};
  /// `infer` may leave it: `apply_call` raises it to what the op's rule gives.
  Width width = Width::half;

  bool operator==(const TensorType&) const = default;
};
using TensorTypes = std::vector<TensorType>;

TensorType type_of(const Tensor& tensor);

/// One use of an op.
struct OpCall {
  const OpDef& op;
  const Tensors& inputs;
  /// The op's own struct.
  const std::any& attrs;
  /// Absent only where a graph is worked on without a GPU.
  std::optional<Backend> backend{};
  /// What `infer` gave.
  TensorTypes results{};
  /// For an op with `Fusion::takes_epilogue`, what to store the result through, or null.
  const Formula* epilogue = nullptr;
};

/// Code that runs an op, and the parser of its attrs struct, if it has one. `kernel<f>` makes both.
struct Kernel {
  Tensors (*call)(const OpCall&) = nullptr;
  std::any (*parse)(AttrReader&) = nullptr;
};

/// The gradient for one input, written in public ops so that it is differentiable in turn, and called only if needed.
/// The tape sums its result over broadcast axes and checks the shape.
struct GradientDef {
  /// As in `OpDef::inputs`, less any "?" or "...".
  std::string_view input{};
  /// The inputs, or "output", whose values it reads. All others are freed after the forward pass.
  InlineList<std::string_view, 4> saves{};
  /// An undefined result means zeros.
  Tensor (*gradient)(const Backprop&) = nullptr;
};

enum class Fusion : std::uint8_t {
  none,
  elementwise,     ///< It can be a term of a `Formula`.
  takes_epilogue,  ///< Its kernel can store through one.
};

/// What differentiating an op's float results gives its float inputs.
enum class GradientKind : std::uint8_t {
  none,  ///< It has no such inputs or results, or refuses.
  zero,  ///< Always zeros, as the op is piecewise constant.
  full,
};

/// All that defines an op, for eager calls, the tape, graphs and the batch protocol. Each is a constant, and is known
/// by its address.
struct OpDef {
  std::string_view name;
  /// "bias?" may be an undefined tensor. "tensors..." is a list, and comes last.
  InlineList<std::string_view, 6> inputs{};
  /// What the first input may be; with no inputs, what the output may be.
  DTypes dtypes = kFloat;
  /// Checks the arguments, and gives the results' types: the only code that knows the op's shape. It reads no values,
  /// and takes unknown lengths. Null for an op that is made of other ops, which are inferred and recorded one by one.
  TensorTypes (*infer)(const OpCall&) = nullptr;
  Kernel run{};
  /// Only float32 and complex64 inputs are ever asked for; one that has no entry is an error then.
  InlineList<GradientDef, 5> gradients{};
  WidthRule width = WidthRule::keeps;
  Fusion fusion = Fusion::none;
  /// For shape arithmetic: gives host tensors from small ones, just as `run` would, or nothing to leave it to `run`.
  Kernel on_host{};
  /// Whether two calls with equal arguments may differ.
  bool is_random = false;
  /// Whether it works on the CPU, which only an op whose output shape depends on the data may.
  bool reads_back = false;
  /// Whether it gives only indices, truth values or what it picked on the host, through which no gradient passes.
  bool is_discrete = false;
  /// Whether its gradient calls a function of the user's, which may wait for other threads.
  bool calls_user = false;

  bool is_composite() const { return infer == nullptr; }
  GradientKind gradient_kind() const;
  /// The name of the input at a position. A list takes all the last positions.
  std::string_view input_name(std::size_t position) const;
  /// Null if the input at this position has no gradient.
  const GradientDef* gradient_at(std::size_t position) const;
};

/// An entry of `OpDef::inputs`, taken apart.
struct InputName {
  InputName(std::string_view declared);

  std::string_view name;
  bool is_optional;
  bool is_list;
};

}  // namespace fragflow
