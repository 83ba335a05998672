#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "runtime/files/json.h"
#include "runtime/formats/json_models.h"
#include "runtime/formats/tfjs/attr_json.h"
#include "runtime/formats/tfjs/export_graph.h"
#include "runtime/formats/tfjs/source_node.h"
#include "runtime/ops/elementwise.h"

namespace fragflow {
namespace {

using nlohmann::json;

/// Layers take inputs of any dtype. So that the saved graph does too, each input states no dtype, which stops
/// TensorFlow.js from checking it, and is followed by a Cast.
ModelGraph with_input_casts(ModelGraph model) {
  const int count = static_cast<int>(model.inputs.size());
  const auto move = [&](Edge& edge) { edge.node += edge ? count : 0; };
  std::vector<Node>& nodes = model.graph.nodes;
  for (Node& node : nodes) std::ranges::for_each(node.inputs, move);
  std::ranges::for_each(model.graph.results, move);
  for (auto& [name, edge] : model.names) move(edge);
  nodes.insert(nodes.begin(), count, Node{});
  for (int i = 0; i < count; ++i) {
    Node& cast = nodes[std::exchange(model.graph.arguments[i], i) + count];
    nodes[i] = cast;
    cast = {&kCast, CastAttrs{model.inputs[i].dtype}, {{i}}, cast.types, {}, cast.origin};
    model.names[model.inputs[i].name] = {i};
  }
  return model;
}

/// Names the nodes of a model that is in TensorFlow's ops, and writes them. No two get one name, even in different
/// functions, as TensorFlow.js finds all constants in one table.
class GraphDefWriter {
 public:
  explicit GraphDefWriter(ModelGraph model) : model_{std::move(model)} {
    Graph& graph = model_.graph;
    // Nodes are known by their addresses, and each output may add one.
    graph.nodes.reserve(graph.nodes.size() + graph.results.size());
    for (const Weight& weight : model_.weights) {
      variables_.try_emplace(id_of(weight.variable), SavedVariable{variables_.size(), unique(weight.name)});
    }
    for_each_node(graph, [&](const Node& node) {
      if (node.is(kWeight)) names_[&node] = saved(node).name;
    });
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) name(graph.nodes[graph.arguments[i]], model_.inputs[i].name);
    for (std::size_t i = 0; i < model_.outputs.size(); ++i) name_output(graph.results[i], model_.outputs[i].name);
    for (const auto& [known_as, edge] : model_.names) {
      if (edge.output == 0 && split_edge_name(known_as).first == known_as) name(graph.from(edge), known_as);
    }
  }

  WeightList write(json& document) {
    json list = json::array();
    Edges arguments;
    for (const TensorSpec& spec : model_.inputs) {
      Attrs attrs;
      if (!model_.casts_inputs) attrs["dtype"] = spec.dtype;
      if (spec.shape) attrs["shape"] = *spec.shape;
      arguments.push_back({model_.graph.arguments[arguments.size()]});
      list.push_back(entry(name(model_.graph.from(arguments.back())), "Placeholder", attrs));
    }
    add_nodes(model_.graph, list);
    json& topology = document["modelTopology"];
    topology = {{"node", std::move(list)}, {"library", json::object()}, {"versions", json::object()}};
    // A function may add further ones.
    for (std::size_t next = 0; next < functions_.size(); ++next) {  // NOLINT(modernize-loop-convert)
      topology["library"]["function"].push_back(library_function(*functions_[next]));
    }
    document["format"] = "graph-model";
    document["signature"] = {{"inputs", signature(model_.inputs, arguments, model_.input_aliases)},
                             {"outputs", signature(model_.outputs, model_.graph.results, model_.output_aliases)}};
    if (!model_.metadata.empty()) document["userDefinedMetadata"] = parse_json(model_.metadata);
    return std::move(weights_);
  }

 private:
  struct SavedVariable {
    std::size_t position;
    std::string name;
    bool is_written = false;
  };

  static json entry(const std::string& name, std::string_view op, const Attrs& attrs = {}) {
    return {{"name", name}, {"op", op}, {"attr", attrs_to_proto(attrs)}};
  }

  SavedVariable& saved(const Node& node) { return variables_.at(id_of(node.attrs_as<Variable>())); }

  std::string unique(std::string name) {
    while (!taken_.insert(name).second) name += fmt::format("_{}", taken_.size());
    return name;
  }

  /// The node's name. The first call settles it.
  const std::string& name(const Node& node, std::string wanted = {}) {
    if (const auto found = names_.find(&node); found != names_.end()) return found->second;
    if (wanted.empty()) wanted = node.origin && !node.origin->name.empty() ? node.origin->name : "node";
    std::ranges::replace(wanted, ':', '_');
    return names_[&node] = unique(std::move(wanted));
  }

  /// Adds an Identity unless the output's node can have its name.
  void name_output(Edge& edge, const std::string& wanted) {
    const auto [stem, output] = split_edge_name(wanted);
    const auto known = model_.names.find(stem);
    const bool is_own = edge.output == output && known != model_.names.end() && known->second == Edge{edge.node};
    if (is_own && name(model_.graph.from(edge), std::string{stem}) == stem) return;
    edge = model_.graph.add(composite_node({"Identity", nullptr, SourceNode{"Identity"}}, {edge}, 1));
    name(model_.graph.from(edge), wanted);
  }

  std::string edge_name(const Graph& graph, const Edge& edge) {
    const Node& node = graph.from(edge);
    if (&graph == &model_.graph || node.is(kArgument)) {
      return edge.output == 0 ? name(node) : fmt::format("{}:{}", name(node), edge.output);
    }
    const auto* source = source_of<SourceNode>(node);
    if (source == nullptr) return fmt::format("{}:output:{}", name(node), edge.output);
    return fmt::format("{}:{}", name(node), result_label(source->op, source->attrs, edge.output));
  }

  json constant(const std::string& name, const Tensor& value, bool is_new = true) {
    if (is_new) weights_.emplace_back(name, is_on_host(value) ? host_values(value) : HostTensor::read(value));
    json node = entry(name, "Const", {{"dtype", value.dtype()}});
    node["attr"]["value"]["tensor"] = {{"dtype", dtype_to_proto(value.dtype())},
                                       {"tensorShape", shape_to_proto(value.shape())}};
    return node;
  }

  FunctionName function_name(const Graph& body) {
    const auto [found, is_new] = function_numbers_.try_emplace(&body, functions_.size());
    if (is_new) functions_.push_back(&body);
    return {fmt::format("function_{}", found->second)};
  }

  SourceNode as_source(const Node& node) {
    if (const auto* source = source_of<SourceNode>(node)) {
      if (source->op == "Const") throw unimplemented("{} holds strings, which cannot be saved", name(node));
      // The reader dropped the inputs that hold their messages.
      return source->op == "Assert" || source->op == "Print" ? SourceNode{"Identity", {}, source->controls} : *source;
    }
    std::vector<FunctionName> bodies;
    for (const auto& body : node.bodies) bodies.push_back(function_name(*body));
    if (node.is(kWhile)) return {"While", {{"cond", bodies[0]}, {"body", bodies[1]}}};
    if (node.is(kIf)) return {"If", {{"then_branch", bodies[0]}, {"else_branch", bodies[1]}}};
    if (node.is(kCase)) return {"Case", {{"branches", bodies}}};
    return {"StatefulPartitionedCall", {{"f", bodies[0]}}};
  }

  /// The variables come first, so that the loaded model lists them in the same order.
  void add_nodes(const Graph& graph, json& list) {
    std::map<std::size_t, const Node*> variables;
    for (const Node& node : graph.nodes) {
      if (node.is(kWeight)) variables.emplace(saved(node).position, &node);
    }
    for (const auto& [position, node] : variables) {
      const bool is_new = !std::exchange(saved(*node).is_written, true);
      list.push_back(constant(name(*node), node->attrs_as<Variable>().value(), is_new));
    }
    for (const Node& node : graph.nodes) {
      if (node.is(kConstant)) list.push_back(constant(name(node), node.attrs_as<Tensor>()));
      if (node.is(kConstant) || node.is(kWeight) || node.is(kArgument)) continue;
      const SourceNode source = as_source(node);
      json& written = list.emplace_back(entry(name(node), source.op, source.attrs));
      for (auto left = std::ssize(node.inputs); const Edge& edge : node.inputs) {
        written["input"].push_back(left-- > source.controls ? edge_name(graph, edge) : "^" + name(graph.from(edge)));
      }
    }
  }

  json library_function(const Graph& body) {
    json signature{{"name", function_name(body).name}, {"inputArg", json::array()}, {"outputArg", json::array()}};
    for (const int argument : body.arguments) {
      const DType dtype = body.type({argument}).value_or(TensorType{}).dtype;
      signature["inputArg"].push_back({{"name", name(body.nodes[argument])}, {"type", dtype_to_proto(dtype)}});
    }
    json list = json::array();
    add_nodes(body, list);
    json results = json::object();
    for (const Edge& edge : body.results) {
      const std::string key = fmt::format("result_{}", results.size());
      signature["outputArg"].push_back({{"name", key}});
      results[key] = edge_name(body, edge);
      // TensorFlow.js returns only one output of a node.
      if (body.from(edge).types.size() == 1) continue;
      const std::string copy = unique(key);
      list.emplace_back(entry(copy, "Identity"))["input"].push_back(std::exchange(results[key], copy + ":output:0"));
    }
    return {{"signature", signature}, {"nodeDef", list}, {"ret", results}};
  }

  /// A signature's order is that of its keys, so they are numbered if they would not keep it.
  json signature(const std::vector<TensorSpec>& specs, const Edges& edges, const NameMap& aliases) const {
    std::map<std::string, std::string> key_of;
    for (const auto& [key, name] : aliases) key_of.emplace(name, key);
    std::vector<std::string> keys;
    for (const TensorSpec& spec : specs) keys.push_back(key_of.emplace(spec.name, spec.name).first->second);
    const bool numbered = std::adjacent_find(keys.begin(), keys.end(), std::greater_equal{}) != keys.end();
    json entries = json::object();
    for (std::size_t i = 0; i < specs.size(); ++i) {
      json& entry = entries[numbered ? fmt::format("{:06}_{}", i, keys[i]) : keys[i]];
      entry["name"] = fmt::format("{}:{}", names_.at(&model_.graph.from(edges[i])), edges[i].output);
      entry["dtype"] = dtype_to_proto(specs[i].dtype);
      if (specs[i].shape) entry["tensorShape"] = shape_to_proto(*specs[i].shape);
    }
    return entries;
  }

  ModelGraph model_;
  std::set<std::string> taken_;
  std::unordered_map<const Node*, std::string> names_;
  std::unordered_map<VariableId, SavedVariable> variables_;
  std::vector<const Graph*> functions_;
  std::unordered_map<const Graph*, std::size_t> function_numbers_;
  WeightList weights_;
};

}  // namespace

WeightList save_graph_model(const ModelGraph& model, json& document) {
  return GraphDefWriter{in_tensorflow_ops(model.casts_inputs ? with_input_casts(model) : model)}.write(document);
}

}  // namespace fragflow
