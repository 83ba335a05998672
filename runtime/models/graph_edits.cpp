#include <algorithm>
#include <set>

#include "runtime/models/graph.h"

// Cutting and joining graphs.

namespace fragflow {
namespace {

/// The nodes that the results depend on, through inputs and control edges.
std::vector<bool> needed_nodes(const Function& function) {
  std::vector<bool> needed(function.nodes.size());
  std::vector<int> stack;
  for (const Edge& edge : function.results) stack.push_back(edge.node);
  while (!stack.empty()) {
    const int index = stack.back();
    stack.pop_back();
    if (needed[index]) continue;
    needed[index] = true;
    const Node& node = function.nodes[index];
    for (const Edge& edge : node.inputs) stack.push_back(edge.node);
    stack.insert(stack.end(), node.controls.begin(), node.controls.end());
  }
  return needed;
}

void renumber_edges(Node& node, const std::function<int(int)>& number) {
  for (Edge& edge : node.inputs) edge.node = number(edge.node);
  for (int& control : node.controls) control = number(control);
}

void drop_unused_nodes(Graph& graph) {
  const std::vector<bool> needed = needed_nodes(graph.main);
  std::vector<int> numbers(needed.size());
  Function kept{.results = graph.main.results};
  for (std::size_t index = 0; index < needed.size(); ++index) {
    numbers[index] = static_cast<int>(kept.nodes.size());
    if (needed[index]) kept.nodes.push_back(std::move(graph.main.nodes[index]));
  }
  for (Node& node : kept.nodes) renumber_edges(node, [&](int index) { return numbers[index]; });
  for (Edge& edge : kept.results) edge.node = numbers[edge.node];
  std::vector<TensorSpec> inputs;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (!needed[graph.main.arguments[i]]) continue;
    kept.arguments.push_back(numbers[graph.main.arguments[i]]);
    inputs.push_back(graph.inputs[i]);
  }
  std::erase_if(graph.names, [&](const auto& entry) { return !needed[entry.second.node]; });
  for (auto& [name, edge] : graph.names) edge.node = numbers[edge.node];
  std::erase_if(graph.input_aliases, [&](const auto& entry) { return !graph.names.contains(entry.second); });
  graph.main = std::move(kept);
  graph.inputs = std::move(inputs);
}

void drop_unused_functions_and_weights(Graph& graph) {
  std::map<std::string, Function*> unused;
  for (Function& function : graph.library) unused[function.name] = &function;
  std::vector<Function*> used{&graph.main};
  std::map<int, int> weight_numbers;
  for (std::size_t next = 0; next < used.size(); ++next) {
    for (Node& node : used[next]->nodes) {
      if (node.weight >= 0) weight_numbers[node.weight] = 0;
      for (const std::string* name : callees(node)) {
        if (auto found = unused.extract(*name)) used.push_back(found.mapped());
      }
    }
  }
  std::vector<Weight> weights;
  for (auto& [old_number, number] : weight_numbers) {
    number = static_cast<int>(weights.size());
    weights.push_back(std::move(graph.weights[old_number]));
  }
  for (Function* function : used) {
    for (Node& node : function->nodes) node.weight = node.weight >= 0 ? weight_numbers[node.weight] : -1;
  }
  graph.weights = std::move(weights);
  std::erase_if(graph.library, [&](const Function& function) { return unused.contains(function.name); });
}

/// Gives the head's nodes, functions and loops names that the base does not use.
class HeadNames {
 public:
  explicit HeadNames(const Graph& base) {
    for (const auto& [name, edge] : base.names) taken_.insert(name);
    for (const Weight& weight : base.weights) taken_.insert(weight.name);
    for (const Function& function : base.library) taken_.insert(function.name);
    for (const Node& node : base.main.nodes) {
      taken_.insert(node.name);
      if (node.op == "Enter") taken_.insert(node.attrs.get<std::string>("frame_name", ""));
    }
  }

  void rename(std::string& name) const {
    while (taken_.contains(name)) name.insert(0, "head/");
  }

  void rename(Node& node) const {
    rename(node.name);
    for (std::string* name : callees(node)) rename(*name);
    if (node.op != "Enter") return;
    auto frame = node.attrs.get<std::string>("frame_name", "");
    rename(frame);
    node.attrs["frame_name"] = frame;
  }

 private:
  std::set<std::string> taken_;
};

}  // namespace

Graph cut_graph(const Graph& graph, const std::vector<std::string>& outputs) {
  Graph cut = graph;
  cut.architecture = nullptr;
  cut.main.results.clear();
  cut.outputs.clear();
  cut.output_aliases.clear();
  cut.output_masks.clear();
  for (const std::string& name : outputs) {
    const Edge edge = graph.find(name);
    const auto declared = std::find(graph.main.results.begin(), graph.main.results.end(), edge);
    TensorSpec spec{.name = name.ends_with(":0") ? name.substr(0, name.size() - 2) : name};
    if (declared != graph.main.results.end()) spec = graph.outputs[declared - graph.main.results.begin()];
    cut.output(spec, edge);
  }
  return prune_graph(std::move(cut));
}

Graph prune_graph(Graph graph) {
  drop_unused_nodes(graph);
  drop_unused_functions_and_weights(graph);
  return graph;
}

Graph join_graphs(const Graph& base, const Graph& head) {
  Graph joined = base;
  joined.architecture = nullptr;
  joined.main.results.clear();
  joined.outputs.clear();
  joined.output_aliases.clear();
  joined.output_masks.clear();
  const HeadNames names{base};
  const int first_node = static_cast<int>(base.main.nodes.size());
  const auto adopt = [&](Node& node) {
    names.rename(node);
    if (node.weight >= 0) node.weight += static_cast<int>(base.weights.size());
  };
  for (Node node : head.main.nodes) {
    adopt(node);
    renumber_edges(node, [&](int index) { return first_node + index; });
    joined.main.nodes.push_back(std::move(node));
  }
  for (std::size_t i = 0; i < head.main.arguments.size(); ++i) {
    Node& input = joined.main.nodes[first_node + head.main.arguments[i]];
    input = {.name = input.name, .op = "Identity", .inputs = {base.main.results[i]}};
  }
  for (Function function : head.library) {
    names.rename(function.name);
    for (Node& node : function.nodes) adopt(node);
    joined.library.push_back(std::move(function));
  }
  for (const Weight& weight : head.weights) names.rename(joined.weights.emplace_back(weight).name);
  for (const auto& [head_name, edge] : head.names) {
    std::string name = head_name;
    names.rename(name);
    joined.names[name] = {first_node + edge.node, edge.output};
  }
  for (std::size_t i = 0; i < head.outputs.size(); ++i) {
    TensorSpec spec = head.outputs[i];
    names.rename(spec.name);
    joined.output(spec, {first_node + head.main.results[i].node, head.main.results[i].output});
  }
  return joined;
}

}  // namespace fragflow
