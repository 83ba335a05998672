#include "runtime/formats/tfjs/export_graph.h"

#include <algorithm>
#include <map>

#include "fragflow/elementwise.h"
#include "runtime/formats/tfjs/export_ops.h"
#include "runtime/formats/tfjs/source_node.h"
#include "runtime/graph/lengths.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

bool is_tensorflow_node(const Node& node) {
  return node.is(kArgument) || node.is(kConstant) || node.is(kWeight) || node.is(kWhile) || node.is(kIf) ||
         node.is(kCase) || node.is(kCall) || source_of<SourceNode>(node) != nullptr;
}

/// Traces graphs again, with each of fragflow's ops replaced by what its rule gives.
class ExportRound {
 public:
  explicit ExportRound(const ModelGraph& model) : backend_{model.backend}, main_{model.graph} {}

  /// The edges of `names` are moved to the new graph.
  Graph rewrite(const Graph& graph, decltype(ModelGraph::names)* names = nullptr) {
    Tracer tracer{{backend_, true}};
    Tensors arguments;
    for (const int index : graph.arguments) {
      tracer.origin = graph.nodes[index].origin;
      arguments.push_back(tracer.argument(graph.type({index})));
    }
    const Values values = replay(graph, arguments);
    if (names != nullptr) {
      for (auto& [name, edge] : *names) edge = tracer.edge(values[edge.node].at(edge.output));
    }
    return tracer.finish(pick(values, graph.results));
  }

 private:
  /// The outputs of each node.
  using Values = std::vector<Tensors>;

  static Tensors pick(const Values& values, const Edges& edges) {
    Tensors picked;
    for (const Edge& edge : edges) picked.push_back(edge ? values[edge.node][edge.output] : Tensor{});
    return picked;
  }

  static std::shared_ptr<const Graph> pruned_body(Graph body) {
    prune(body);
    return std::make_shared<const Graph>(std::move(body));
  }

  Values replay(const Graph& graph, const Tensors& arguments) {
    Values values(graph.nodes.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) values[graph.arguments[i]] = {arguments[i]};
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Node& node = graph.nodes[index];
      if (node.is(kArgument)) continue;
      Tracer::current().origin = node.origin;
      values[index] = replace(graph, node, pick(values, node.inputs));
    }
    return values;
  }

  Tensors replace(const Graph& graph, const Node& node, const Tensors& inputs) {
    if (const auto* source = source_of<SourceNode>(node); source != nullptr && &graph != &main_) {
      if (source->op == "TensorArrayReadV3" || source->op == "TensorArrayWriteV3") return copy_item(*source, inputs);
    }
    if (is_tensorflow_node(node)) {
      Node copy = node;
      for (std::shared_ptr<const Graph>& body : copy.bodies) {
        if (!bodies_.contains(body)) bodies_.emplace(body, pruned_body(rewrite(*body)));
        body = bodies_[body];
      }
      return Tracer::current().add(std::move(copy), inputs);
    }
    const auto* sized = source_of<SizedCall>(node);
    ExportCall call{backend_, graph, node, sized != nullptr ? sized->attrs : node.attrs, inputs};
    if (node.is(kScan)) return scan_as_loop(call);
    if (source_of<ShapeQuery>(node) != nullptr) return call.as("Shape", inputs);
    if (sized != nullptr) {
      call.lengths = inputs.back();
      call.in.pop_back();
    }
    return within_node(node, [&] {
      const auto rule = export_rules().find(sized != nullptr ? sized->op : node.op);
      Tensors outputs = rule != export_rules().end() ? rule->second(call) : Tensors{};
      if (outputs.empty() || call.lengths.defined()) {
        throw unimplemented("this {} has no form in a graph model",
                            node.is(kComposite) ? composite_of(node).name : node.op->name);
      }
      return outputs;
    });
  }

  /// TensorFlow.js frees what a function has read from a tensor array or written to it, unless that is a copy. So a
  /// read becomes a gather of one item, and a write a scatter.
  Tensors copy_item(SourceNode access, Tensors inputs) const {
    const bool writes = access.op == "TensorArrayWriteV3";
    const auto as_batch = [&](Tensor& x) {
      x = tensorflow_node("ExpandDims", {x, host_tensor(HostTensor::scalar(0), backend_)})[0];
    };
    as_batch(inputs[1]);
    if (writes) as_batch(inputs[2]);
    access.op = writes ? "TensorArrayScatterV3" : "TensorArrayGatherV3";
    const Tensors done = Tracer::current().add(composite_node({access.op, nullptr, access}, {}, 1), inputs);
    return writes ? done : tensorflow_node("Squeeze", done, {{"squeeze_dims", std::vector{0}}});
  }

  /// The loop carries the scan's inputs with the sequences as lists, a list for each stacked output, the latest item of
  /// each, the number of steps, and the index. TensorFlow.js would free an item that the body does not return.
  Tensors scan_as_loop(const ExportCall& call) {
    const int sequences = call.attrs<ScanLayout>().sequences;
    const int states = call.attrs<ScanLayout>().states;
    const Graph& step = *call.node.bodies[0];
    const int inputs = static_cast<int>(call.in.size());
    const int stacks = static_cast<int>(step.results.size()) - states;
    const auto list_op = [](const char* op, const Tensors& operands, const std::optional<TensorType>& about) {
      return tensorflow_node(op, operands, {{"element_dtype", about.value().dtype}}, {about})[0];
    };
    const auto item_shape = [&](int i) { return call.list(axes_of(call.node.types[i].value().shape, 1).dims()); };

    Tensors start = call.in;
    const Tensor steps = Length{start[0], 0}.tensor(start[0]);
    for (int i = 0; i < sequences; ++i) {
      start[i] = list_op("TensorListFromTensor", {start[i], call.number(-1)}, type_of(start[i]));
    }
    for (int i = states; i < states + stacks; ++i) {
      start.push_back(list_op("TensorListReserve", {item_shape(i), steps}, call.node.types[i]));
    }
    start.insert(start.end(), stacks, call.number(0));
    start.insert(start.end(), {steps, call.number(0)});

    const auto function = [&](const std::function<Tensors(const Tensors&)>& write) {
      Tracer tracer = Tracer::nested();
      tracer.origin = call.node.origin;
      Tensors now;
      for (const Tensor& value : start) now.push_back(tracer.argument(type_of(value)));
      return pruned_body(tracer.finish(write(now)));
    };
    const auto test = function([](const Tensors& now) { return Tensors{less(now.back(), now[now.size() - 2])}; });
    const auto body = function([&](const Tensors& now) {
      Tensors given{now.begin(), now.begin() + inputs};
      for (int i = 0; i < sequences; ++i) {
        given[i] = list_op("TensorListGetItem", {now[i], now.back(), call.number(-1)}, step.type({step.arguments[i]}));
      }
      const Tensors results = pick(replay(step, given), step.results);
      const auto items = results.end() - stacks;
      Tensors next = now;
      std::copy(results.begin(), items, next.begin() + sequences);
      for (int i = 0; i < stacks; ++i) {
        next[inputs + i] = list_op("TensorListSetItem", {now[inputs + i], now.back(), items[i]}, type_of(items[i]));
      }
      std::copy(items, results.end(), next.begin() + inputs + stacks);
      next.back() = now.back() + 1;
      return next;
    });

    Node loop{.op = &kWhile, .bodies = {test, body}};
    loop.types.resize(start.size());
    std::copy_n(call.node.types.begin(), states, loop.types.begin() + sequences);
    const Tensors last = Tracer::current().add(std::move(loop), start);
    Tensors outputs{last.begin() + sequences, last.begin() + sequences + states};
    for (int i = states; i < states + stacks; ++i) {
      outputs.push_back(list_op("TensorListStack", {last[inputs + i - states], item_shape(i)}, call.node.types[i]));
    }
    return outputs;
  }

  const Backend& backend_;
  const Graph& main_;
  std::map<std::shared_ptr<const Graph>, std::shared_ptr<const Graph>> bodies_;
};

}  // namespace

Tensors tensorflow_node(const std::string& op, const Tensors& inputs, Attrs attrs,
                        std::vector<std::optional<TensorType>> types) {
  Node node = composite_node({op, nullptr, SourceNode{op, std::move(attrs)}}, {}, 0);
  node.types = std::move(types);
  return Tracer::current().add(std::move(node), inputs);
}

ModelGraph in_tensorflow_ops(ModelGraph model) {
  choose_mode(model.graph, false, [](const Variable&) { return true; });
  model.output_masks.clear();
  model = prune_model(std::move(model));
  for (bool is_done = false; !is_done;) {
    model.graph = ExportRound{model}.rewrite(model.graph, &model.names);
    model = prune_model(std::move(model));
    is_done = true;
    for_each_node(model.graph, [&](const Node& node) { is_done = is_done && is_tensorflow_node(node); });
  }
  return model;
}

}  // namespace fragflow
