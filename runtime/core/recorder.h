#pragma once

#include "fragflow/autodiff.h"
#include "runtime/core/op_def.h"

namespace fragflow {

/// Something that is told of each op that runs: a tape, or a tracer.
class Recorder {
 public:
  virtual void record(const OpCall& call, const Tensors& outputs) = 0;
  /// Whether an op on this tensor concerns it.
  virtual bool is_watching(const Tensor& tensor) const = 0;
  /// Tells it that a variable has a new value.
  virtual void reassign(const Tensor& /*old_value*/, const Tensor& /*new_value*/) {}

 protected:
  ~Recorder() = default;
};

/// What only a user's function needs while it is traced.
class FunctionTrace {
 public:
  /// The symbol that stands for the variable's value in each run.
  virtual Tensor read(const Variable& variable) = 0;
  /// Keeps a variable out of training.
  virtual void mark_as_state(const Variable& variable) = 0;
  /// Makes a value one of the model's nodes.
  virtual void name(const Tensor& value, std::string_view name) = 0;
  /// For a shape that was made from lengths that are free, and so has several -1.
  virtual Tensor reshape_free(const Tensor& x, const Shape& shape) = 0;

 protected:
  ~FunctionTrace() = default;
};

/// While a thread traces, its ops run no kernel. They give symbols, tensors that have only a type.
struct Tracing {
  Recorder* recorder = nullptr;
  bool allows_unknown_lengths = false;
  FunctionTrace* function = nullptr;
};
Tracing& tracing();

/// A tensor that has a type and no values.
Tensor make_symbol(const TensorType& type, const std::optional<Backend>& backend);
bool is_symbol(const Tensor& tensor);

/// Whether a tape would record an op on this tensor. If not, a kernel may fuse away values that gradients need.
bool is_watched(const Tensor& tensor);

}  // namespace fragflow
