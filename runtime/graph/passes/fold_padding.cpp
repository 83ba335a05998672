#include <algorithm>

#include "runtime/graph/passes/passes.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/slicing.h"

namespace fragflow {
namespace {

template <int N>
void fold_into(const Graph& graph, Node& conv) {
  const Node& pad = graph.from(conv.inputs[0]);
  auto options = conv.attrs_as<ConvOptions<N>>();
  if (!pad.is(kPad) || !conv.types[0] || options.data_format != DataFormat::channels_last) return;
  const auto& [paddings, value] = pad.attrs_as<ConstantPadAttrs>();
  constexpr std::array<int, 2> kNone{};
  const bool is_spatial = paddings.front() == kNone && paddings.back() == kNone;
  if (value != 0 || !is_spatial || options.pad.is_same || !options.pad.cells.empty()) return;
  options.pad = Padding::sides({paddings.begin() + 1, paddings.end() - 1});
  conv.attrs = options;
  conv.inputs[0] = pad.inputs[0];
}

}  // namespace

void fold_padding(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.is(kConv2D) || node.is(kDepthwiseConv2D)) fold_into<2>(graph, node);
    if (node.is(kConv3D)) fold_into<3>(graph, node);
  }
}

}  // namespace fragflow
