#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "runtime/files/json.h"
#include "runtime/models/formats.h"
#include "runtime/models/graph_def/attr_json.h"
#include "runtime/models/ops/op_table.h"

namespace fragflow {
namespace {

using nlohmann::json;

/// The graph as it runs in inference, with a node of its own name for each output.
Graph graph_for_export(Graph graph) {
  for (Node& node : graph.main.nodes) {
    if (node.op == "InTraining") node = {.name = node.name, .op = "Identity", .inputs = {node.inputs[0]}};
    if (node.op == "Assert" || node.op == "Print") node.op = "Identity";
  }
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    Edge& edge = graph.main.results[i];
    if (graph.main.nodes[edge.node].name == split_edge_name(graph.outputs[i].name).first) continue;
    edge = graph.add("Identity", {edge});
    std::string& name = graph.main.nodes.back().name = graph.outputs[i].name;
    std::replace(name.begin(), name.end(), ':', '_');
  }
  graph = prune_graph(std::move(graph));
  // Layers may give one name to several weights.
  std::set<std::string> taken;
  for (Node& node : graph.main.nodes) {
    while (!taken.insert(node.name).second) node.name += fmt::format("_{}", taken.size());
  }
  return graph;
}

class GraphDefWriter {
 public:
  explicit GraphDefWriter(const Graph& graph) : graph_{graph} {}

  WeightList weights;

  json nodes(const Function& function) {
    json list = json::array();
    for (const Node& node : function.nodes) {
      if (node.op == "Placeholder" && &function != &graph_.main) continue;
      if (node.op == "Call") throw unimplemented("{} has no form in a graph model", node.name);
      json& entry = list.emplace_back(json{{"name", node.name}, {"op", node.op}, {"attr", attrs_to_proto(node.attrs)}});
      for (const Edge& edge : node.inputs) entry["input"].push_back(edge_name(function, edge));
      for (const int control : node.controls) entry["input"].push_back("^" + function.nodes[control].name);
      if (node.op == "Const") add_weight(node, entry["attr"]);
    }
    return list;
  }

  json library_function(const Function& function) {
    json signature{{"name", function.name}, {"inputArg", json::array()}, {"outputArg", json::array()}};
    for (const int argument : function.arguments) {
      const Node& node = function.nodes[argument];
      signature["inputArg"].push_back(
          {{"name", node.name}, {"type", dtype_to_proto(node.attrs.get("dtype", DType::float32))}});
    }
    json results = json::object();
    for (const Edge& edge : function.results) {
      const std::string name = fmt::format("result_{}", results.size());
      signature["outputArg"].push_back({{"name", name}});
      results[name] = edge_name(function, edge);
    }
    return {{"signature", signature}, {"nodeDef", nodes(function)}, {"ret", results}};
  }

  /// A signature's order is that of its keys, so they are numbered if they would not keep it.
  json signature(const std::vector<TensorSpec>& specs, const std::vector<Edge>& edges,
                 const std::map<std::string, std::string, std::less<>>& aliases) const {
    std::map<std::string, std::string> key_of;
    for (const auto& [key, name] : aliases) key_of.emplace(name, key);
    std::vector<std::string> keys;
    for (const TensorSpec& spec : specs) keys.push_back(key_of.emplace(spec.name, spec.name).first->second);
    const bool numbered = std::adjacent_find(keys.begin(), keys.end(), std::greater_equal{}) != keys.end();
    json entries = json::object();
    for (std::size_t i = 0; i < specs.size(); ++i) {
      json& entry = entries[numbered ? fmt::format("{:06}_{}", i, keys[i]) : keys[i]];
      entry["name"] = fmt::format("{}:{}", graph_.main.nodes[edges[i].node].name, edges[i].output);
      entry["dtype"] = dtype_to_proto(specs[i].dtype);
      if (specs[i].shape) entry["tensorShape"] = shape_to_proto(*specs[i].shape);
    }
    return entries;
  }

 private:
  std::string edge_name(const Function& function, const Edge& edge) const {
    const Node& node = function.nodes[edge.node];
    if (&function == &graph_.main || node.op == "Placeholder") {
      return edge.output == 0 ? node.name : fmt::format("{}:{}", node.name, edge.output);
    }
    const std::vector<std::string_view>& names = op_table().at(node.op).output_names;
    if (edge.output < std::ssize(names)) return fmt::format("{}:{}:0", node.name, names[edge.output]);
    return fmt::format("{}:{}:{}", node.name, names.empty() ? "output" : names[0], edge.output);
  }

  void add_weight(const Node& node, json& attrs) {
    if (node.weight < 0) throw unimplemented("{} holds strings, which cannot be saved", node.name);
    const Weight& weight = graph_.weights[node.weight];
    const HostTensor& value =
        weights.emplace_back(node.name, weight.variable ? HostTensor::read(*weight.variable) : weight.constant).second;
    attrs["dtype"]["type"] = dtype_to_proto(value.dtype);
    attrs["value"]["tensor"] = {{"dtype", dtype_to_proto(value.dtype)}, {"tensorShape", shape_to_proto(value.shape)}};
  }

  const Graph& graph_;
};

}  // namespace

WeightList save_graph_model(const Graph& graph, json& document) {
  const Graph exported = graph_for_export(graph);
  GraphDefWriter writer{exported};
  json& topology = document["modelTopology"];
  topology = {{"node", writer.nodes(exported.main)}, {"library", json::object()}, {"versions", json::object()}};
  for (const Function& function : exported.library)
    topology["library"]["function"].push_back(writer.library_function(function));
  std::vector<Edge> arguments;
  for (const int argument : exported.main.arguments) arguments.push_back({argument});
  document["format"] = "graph-model";
  document["signature"] = {
      {"inputs", writer.signature(exported.inputs, arguments, exported.input_aliases)},
      {"outputs", writer.signature(exported.outputs, exported.main.results, exported.output_aliases)}};
  if (!exported.metadata.empty()) document["userDefinedMetadata"] = parse_json(exported.metadata);
  return std::move(writer.weights);
}

}  // namespace fragflow
