#include "runtime/models/layers/scan.h"

#include "base/errors.h"

namespace fragflow {
namespace {

/// The places of what the loop carries. The states and the constants follow.
enum ScanSlot { kScanIndex, kScanLength, kScanSteps, kScanMasks, kScanOutputs, kScanLast, kScanStates };

DType scan_slot_dtype(int slot) { return slot <= kScanLength ? DType::int32 : DType::float32; }

/// Adds a function of all the loop's values to the graph's library.
FunctionName write_loop_function(Graph& graph, std::string_view role, int values,
                                 const std::function<Edges(const OpWriter&, const Edges&)>& write) {
  const std::string name = fmt::format("scan_{}_{}", role, graph.library.size());
  Graph inner{graph.backend};
  inner.scope = name;
  Edges arguments;
  for (int i = 0; i < values; ++i) arguments.push_back(inner.input({fmt::format("value_{}", i), scan_slot_dtype(i)}));
  inner.main.results = write(OpWriter{inner}, arguments);
  inner.main.name = name;
  for (Node& node : inner.main.nodes) {
    if (node.weight >= 0) node.weight += static_cast<int>(graph.weights.size());
  }
  graph.weights.insert(graph.weights.end(), inner.weights.begin(), inner.weights.end());
  graph.library.push_back(std::move(inner.main));
  return {name};
}

Edge write_list_op(const OpWriter& ops, std::string name, const std::vector<OpWriter::Input>& inputs,
                   DType dtype = DType::float32) {
  return ops.op(std::move(name), inputs, {{"element_dtype", dtype}});
}

Edges write_scan_body(const Scan& scan, const OpWriter& ops, const Edges& now) {
  const auto item = [&](int list, DType dtype) {
    return write_list_op(ops, "TensorListGetItem", {now[list], now[kScanIndex], ops.integer(-1)}, dtype);
  };
  const auto constants = now.end() - std::ssize(scan.constants);
  const Edges states =
      scan.step(ops, item(kScanSteps, DType::float32), {now.begin() + kScanStates, constants}, {constants, now.end()});
  Edges next = now;
  next[kScanIndex] = ops.add(now[kScanIndex], ops.integer(1));
  next[kScanLast] = states[0];
  std::copy(states.begin(), states.end(), next.begin() + kScanStates);
  if (scan.mask) {
    const Edge counts = item(kScanMasks, DType::boolean);
    next[kScanLast] = ops.select(counts, states[0], scan.zeroes_masked ? OpWriter::Input{0.0F} : now[kScanLast]);
    for (std::size_t i = 0; i < states.size(); ++i) {
      next[kScanStates + i] = ops.select(counts, states[i], now[kScanStates + i]);
    }
  }
  if (scan.keeps_sequence) {
    next[kScanOutputs] = write_list_op(ops, "TensorListSetItem", {now[kScanOutputs], now[kScanIndex], next[kScanLast]});
  }
  return next;
}

}  // namespace

ScanResult write_scan(const OpWriter& ops, const Scan& scan) {
  const Edge any_shape = ops.integer(-1);
  Edges values(kScanStates, ops.graph().constant(HostTensor::scalar(0.0F)));
  values[kScanIndex] = ops.integer(0);
  values[kScanLength] = ops.squeeze(ops.lengths(scan.steps, 0, 1), 0);
  values[kScanSteps] = write_list_op(ops, "TensorListFromTensor", {scan.steps, any_shape});
  if (scan.mask)
    values[kScanMasks] = write_list_op(ops, "TensorListFromTensor", {*scan.mask, any_shape}, DType::boolean);
  const Edge output_shape = ops.op("Shape", {scan.states[0]});
  if (scan.keeps_sequence) {
    values[kScanOutputs] = write_list_op(ops, "TensorListReserve", {output_shape, values[kScanLength]});
  }
  values[kScanLast] = scan.mask ? ops.op("ZerosLike", {scan.states[0]}) : scan.states[0];
  values.insert(values.end(), scan.states.begin(), scan.states.end());
  values.insert(values.end(), scan.constants.begin(), scan.constants.end());

  const int count = static_cast<int>(values.size());
  const FunctionName test =
      write_loop_function(ops.graph(), "test", count, [](const OpWriter& inner, const Edges& now) {
        return Edges{inner.op("Less", {now[kScanIndex], now[kScanLength]})};
      });
  const FunctionName body = write_loop_function(ops.graph(), "body", count, std::bind_front(write_scan_body, scan));
  const Edges last =
      outputs_of_node(ops.graph().add("StatelessWhile", values, {{"cond", test}, {"body", body}}), count);
  return {
      scan.keeps_sequence ? write_list_op(ops, "TensorListStack", {last[kScanOutputs], output_shape}) : last[kScanLast],
      {last.begin() + kScanStates, last.end() - std::ssize(scan.constants)}};
}

}  // namespace fragflow
