#pragma once

#include <cstdint>
#include <unordered_map>

#include "base/scoped_value.h"
#include "runtime/core/recorder.h"
#include "runtime/graph/graph_ops.h"

namespace fragflow {

/// Writes a graph. While one lives, each op that its thread applies adds a node and gives symbols. A tensor with values
/// that meets them becomes a constant. Tracers nest: a symbol of an outer one becomes a further argument.
class Tracer final : public Recorder {
 public:
  struct Options {
    /// What its symbols belong to. Passes work without.
    std::optional<Backend> backend{};
    bool allows_unknown_lengths = false;
    FunctionTrace* function = nullptr;
  };

  explicit Tracer(Options options);
  /// A tracer for a body within the current one.
  static Tracer nested();
  /// The innermost one of this thread.
  static Tracer& current();

  Tensor argument(std::optional<TensorType> type);
  /// Reads a variable at each run. Its `value()` would be a constant.
  Tensor weight(const Variable& variable);
  /// Adds a node as it is but for its inputs, and its origin if it has none. An output without a type gives a symbol
  /// that may only be passed on to `add`, `edge` or `finish`.
  Tensors add(Node node, const Tensors& inputs);
  /// The edge of a symbol or a constant.
  Edge edge(const Tensor& tensor);
  bool has_type(const Tensor& tensor) const;

  /// The symbols of outer tracers that were used, in the order of the arguments that stand for them.
  const Tensors& captured() const { return captured_; }
  /// Gives the graph. The tracer is then of no further use.
  Graph finish(const Tensors& results);

  void record(const OpCall& call, const Tensors& outputs) override;
  bool is_watching(const Tensor& tensor) const override { return is_symbol(tensor); }

  /// Given to the nodes that are added next.
  std::shared_ptr<const Origin> origin{};

 private:
  Options options_;
  Graph graph_;
  std::unordered_map<std::uint64_t, Edge> edges_;
  Tensors captured_;
  ScopedValue<Tracing> active_;
};

/// While one lives, ops run at once although a tracer is at work: to draw a layer's first weights, say.
struct Untraced : ScopedValue<Tracing> {
  Untraced() : ScopedValue{tracing(), {}} {}
};

}  // namespace fragflow
