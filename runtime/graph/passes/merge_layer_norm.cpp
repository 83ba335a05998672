#include "runtime/graph/passes/passes.h"
#include "runtime/ops/batch_norm.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/reductions.h"
#include "runtime/ops/row_norm.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

/// The float32 value behind an edge, before any node that only changed its width.
Edge before_widening(const Graph& graph, Edge edge) {
  while (edge && (graph.from(edge).is(kWiden) || graph.from(edge).is(kCast) || graph.from(edge).is(kIdentity))) {
    const Edge source = graph.from(edge).inputs[0];
    if (graph.type(edge)->dtype != DType::float32 || graph.type(source)->dtype != DType::float32) break;
    edge = source;
  }
  return edge;
}

/// What an edge is the mean of, along the last axis, which it keeps. Or else none.
Edge averaged_rows(const Graph& graph, const Edge& edge) {
  const Node& node = graph.from(edge);
  if (!node.is(kMean) || !node.types[0]) return {};
  const auto& [axes, keep_dims] = node.attrs_as<ReduceAttrs>();
  return keep_dims && is_last_axis(axes, node.types[0]->shape.rank()) ? node.inputs[0] : Edge{};
}

}  // namespace

void merge_layer_norm(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!node.is(kBatchNorm) || !node.types[0]) continue;
    const Edge x = node.inputs[0];
    const Edge mean = node.inputs[1];
    const Edge squares = averaged_rows(graph, node.inputs[2]);
    if (averaged_rows(graph, mean) != x || !squares) continue;
    const Node& squaring = graph.from(squares);
    if (!squaring.is(elementwise_op("SquaredDifference")) || squaring.inputs[1] != mean) continue;
    if (before_widening(graph, squaring.inputs[0]) != before_widening(graph, x)) continue;
    node.op = &kLayerNorm;
    node.inputs = {x, node.inputs[3], node.inputs[4]};
  }
}

}  // namespace fragflow
