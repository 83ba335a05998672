#include <nlohmann/json.hpp>

#include <algorithm>
#include <unordered_map>

#include "runtime/files/json.h"
#include "runtime/models/formats.h"
#include "runtime/models/graph_def/attr_json.h"
#include "runtime/models/graph_def/parameters.h"
#include "runtime/models/lowering.h"

// TensorFlow.js graph models: a GraphDef as JSON, with its constants in the weights manifest.

namespace fragflow {
namespace {

using nlohmann::json;

/// The most nodes of a graph, those of its functions included.
constexpr std::size_t kMaxGraphNodes = 500'000;

/// Reads the nodes of the graph or of one function.
class FunctionReader {
 public:
  FunctionReader(Graph& graph, WeightTable& weights) : graph_{graph}, weights_{weights} {}

  Function function;

  void add_argument(const json& argument) {
    Node node{.name = argument.at("name").get<std::string>(), .op = "Placeholder"};
    if (const auto dtype = dtype_from_proto(proto_member(argument, "type"))) node.attrs["dtype"] = *dtype;
    function.arguments.push_back(add(std::move(node)));
  }

  void add_nodes(const json& definitions) {
    const std::size_t first = function.nodes.size();
    for (const json& definition : definitions) {
      add({.name = definition.at("name").get<std::string>(), .op = definition.at("op").get<std::string>()});
    }
    std::size_t index = first;
    for (const json& definition : definitions) {
      Node& node = function.nodes[index++];
      try {
        fill(node, definition);
      } catch (const Error& error) {
        throw within("node " + node.name, error);
      } catch (const json::exception& error) {
        throw within("node " + node.name, malformed_model(error));
      }
    }
  }

  /// `node`, `node:index` or, inside a function, `node:output_name:index`.
  Edge find(std::string_view name) const {
    if (const auto whole = indices_.find(std::string{name}); whole != indices_.end()) return {whole->second};
    const auto [stem, output] = split_edge_name(name);
    if (const auto node = indices_.find(std::string{stem}); node != indices_.end()) return {node->second, output};
    const std::size_t colon = stem.rfind(':');
    const auto node = indices_.find(std::string{stem.substr(0, colon)});
    if (node == indices_.end()) throw invalid_argument("there is no node {}", name);
    return {node->second, first_output(function.nodes[node->second], stem.substr(colon + 1)) + output};
  }

 private:
  static int first_output(const Node& node, std::string_view output_name) {
    const auto def = op_table().find(node.op);
    if (def == op_table().end() || def->second.output_names.empty()) return 0;
    const std::vector<std::string_view>& names = def->second.output_names;
    const auto found = std::find(names.begin(), names.end(), output_name);
    if (found == names.end()) throw invalid_argument("node {} has no output named {}", node.name, output_name);
    return static_cast<int>(found - names.begin());
  }

  int add(Node node) {
    const int index = static_cast<int>(function.nodes.size());
    if (!indices_.emplace(node.name, index).second) throw invalid_argument("two nodes are named {}", node.name);
    function.nodes.push_back(std::move(node));
    return index;
  }

  void fill(Node& node, const json& definition) {
    const json& attrs = proto_member(definition, "attr");
    node.attrs = attrs_from_proto(attrs);
    for (const json& input : proto_member(definition, "input")) {
      const std::string_view name = input.get_ref<const std::string&>();
      if (name.starts_with('^')) {
        node.controls.push_back(find(name.substr(1)).node);
      } else {
        node.inputs.push_back(find(name));
      }
    }
    if (node.op == "Call" || node.op == "InTraining") throw unimplemented("{} is no op of TensorFlow", node.op);
    if (node.op == "Const") take_weight(node, attrs);
    // Their further inputs are for messages.
    if ((node.op == "Assert" || node.op == "Print") && node.inputs.size() > 1) node.inputs.resize(1);
  }

  void take_weight(Node& node, const json& attrs) {
    if (proto_member(proto_member(attrs, "dtype"), "type") == "DT_STRING") return;
    const auto found = weights_.find(node.name);
    if (found == weights_.end()) throw invalid_argument("the manifest has no weight of that name");
    const HostTensor& value = found->second;
    const json& declared = proto_member(proto_member(attrs, "value"), "tensor");
    if (const auto shape = shape_from_proto(proto_member(declared, "tensorShape")); shape && *shape != value.shape) {
      throw invalid_argument("the weight has shape {} in the manifest, expected {}", value.shape, *shape);
    }
    Weight weight{.name = node.name};
    if (value.dtype == DType::float32 && value.shape.rank() > 0) {
      weight = {node.name, Weight::Role::state, true, Variable{value.upload(graph_.backend), node.name}};
    } else {
      weight.constant = value;
    }
    node.weight = static_cast<int>(graph_.weights.size());
    graph_.weights.push_back(std::move(weight));
  }

  Graph& graph_;
  WeightTable& weights_;
  std::unordered_map<std::string, int> indices_;
};

Function read_library_function(Graph& graph, WeightTable& weights, const json& definition) {
  const json& signature = definition.at("signature");
  FunctionReader reader{graph, weights};
  reader.function.name = signature.at("name").get<std::string>();
  try {
    for (const json& argument : proto_member(signature, "inputArg")) reader.add_argument(argument);
    reader.add_nodes(proto_member(definition, "nodeDef"));
    for (const json& result : proto_member(signature, "outputArg")) {
      const json& edge = definition.at("ret").at(result.at("name").get<std::string>());
      reader.function.results.push_back(reader.find(edge.get<std::string>()));
    }
  } catch (const Error& error) {
    throw within("function " + reader.function.name, error);
  }
  return std::move(reader.function);
}

/// An entry of a signature. Its key is an alias of its edge.
struct SignatureEntry {
  std::string key;
  Edge edge;
  TensorSpec spec;
};

std::string edge_display_name(const Function& function, const Edge& edge) {
  const std::string& node = function.nodes[edge.node].name;
  return edge.output == 0 ? node : fmt::format("{}:{}", node, edge.output);
}

std::vector<SignatureEntry> read_signature(const Graph& graph, const json& entries) {
  std::vector<SignatureEntry> signature;
  for (const auto& [key, entry] : entries.items()) {
    const Edge edge = graph.find(entry.value("name", key));
    signature.push_back(
        {key,
         edge,
         {edge_display_name(graph.main, edge), dtype_from_proto(proto_member(entry, "dtype")).value_or(DType::float32),
          shape_from_proto(proto_member(entry, "tensorShape"))}});
  }
  return signature;
}

/// Those of the signature, then any other Placeholder. A node knows better than the signature which sizes may vary.
void declare_inputs(Graph& graph, const json& entries) {
  std::vector<bool> declared(graph.main.nodes.size());
  const auto declare = [&](int index, TensorSpec spec) {
    Node& node = graph.main.nodes[index];
    if (declared[index]) return;
    declared[index] = true;
    spec.dtype = node.attrs.get("dtype", spec.dtype);
    if (node.attrs.contains("shape")) spec.shape = node.attrs.get<Shape>("shape");
    node = {.name = node.name, .op = "Placeholder", .attrs = {{"dtype", spec.dtype}}};
    if (spec.shape) node.attrs["shape"] = *spec.shape;
    graph.main.arguments.push_back(index);
    graph.inputs.push_back(std::move(spec));
  };
  for (const SignatureEntry& entry : read_signature(graph, entries)) {
    declare(entry.edge.node, entry.spec);
    graph.input_aliases[entry.key] = entry.spec.name;
  }
  for (int index = 0; index < std::ssize(graph.main.nodes); ++index) {
    if (graph.main.nodes[index].op == "Placeholder") declare(index, {graph.main.nodes[index].name});
  }
}

/// Those of the signature or, without one, the nodes that nothing reads.
void declare_outputs(Graph& graph, const json& entries) {
  for (const SignatureEntry& entry : read_signature(graph, entries)) {
    graph.output(entry.spec, entry.edge);
    graph.output_aliases[entry.key] = entry.spec.name;
  }
  if (!graph.outputs.empty()) return;
  std::vector<bool> read(graph.main.nodes.size());
  for (const Node& node : graph.main.nodes) {
    for (const Edge& edge : node.inputs) read[edge.node] = true;
    for (const int control : node.controls) read[control] = true;
  }
  for (int index = 0; index < std::ssize(read); ++index) {
    const Node& node = graph.main.nodes[index];
    const bool computes = !node.inputs.empty() && node.op != "Assert" && node.op != "Switch";
    if (computes && !read[index]) graph.output({node.name}, {index});
  }
}

/// TensorFlow's default for `is_training` is true, which a graph that has moving statistics cannot mean.
void settle_batch_norm_modes(const Graph& graph, Function& function) {
  for (Node& node : function.nodes) {
    if (!node.op.starts_with("FusedBatchNorm")) continue;
    const int mean = function.nodes[node.inputs[3].node].weight;
    const bool empty =
        mean >= 0 && graph.weights[mean].variable && graph.weights[mean].variable->value().elements() == 0;
    node.attrs.try_emplace("is_training", empty);
  }
}

}  // namespace

Graph load_graph_model(const Backend& backend, const json& document, WeightTable weights) {
  const json& topology = document.at("modelTopology");
  const json& functions = proto_member(proto_member(topology, "library"), "function");
  std::size_t nodes = topology.at("node").size();
  for (const json& function : functions) nodes += proto_member(function, "nodeDef").size();
  if (nodes > kMaxGraphNodes) {
    throw resource_exhausted("the graph has {} nodes, more than the limit of {}", nodes, kMaxGraphNodes);
  }

  Graph graph{backend};
  FunctionReader reader{graph, weights};
  reader.add_nodes(topology.at("node"));
  graph.main = std::move(reader.function);
  for (const json& function : functions) graph.library.push_back(read_library_function(graph, weights, function));
  for (int index = 0; index < std::ssize(graph.main.nodes); ++index)
    graph.names[graph.main.nodes[index].name] = {index};
  check_ops(graph);

  json metadata = proto_member(document, "userDefinedMetadata");
  const json& signature = proto_member(proto_member(document, "signature").empty() ? metadata : document, "signature");
  declare_inputs(graph, proto_member(signature, "inputs"));
  declare_outputs(graph, proto_member(signature, "outputs"));
  if (metadata.is_object()) {
    metadata.erase("signature");
    graph.metadata = dump_json(metadata);
  }
  settle_batch_norm_modes(graph, graph.main);
  for (Function& function : graph.library) settle_batch_norm_modes(graph, function);
  mark_parameters(graph);
  return graph;
}

}  // namespace fragflow
