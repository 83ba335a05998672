#include <unordered_map>

#include "runtime/graph/passes/passes.h"

namespace fragflow {
namespace {

struct ModeChoice {
  bool training;
  const std::function<bool(const Variable&)>& is_frozen;
  /// Bodies may be shared.
  std::unordered_map<std::shared_ptr<const Graph>, std::shared_ptr<const Graph>> chosen{};

  void apply_to(Graph& graph) {
    const auto skip_choices = [&](Edges& edges) {
      for (Edge& edge : edges) {
        if (!edge || !graph.from(edge).is(kInTraining)) continue;
        const auto& gate = graph.from(edge).attrs_as<std::optional<Variable>>();
        edge = graph.from(edge).inputs[training && !(gate && is_frozen(*gate)) ? 1 : 0];
      }
    };
    for (Node& node : graph.nodes) {
      skip_choices(node.inputs);
      for (std::shared_ptr<const Graph>& body : node.bodies) {
        if (!chosen.contains(body)) {
          Graph copy = *body;
          apply_to(copy);
          prune(copy);
          chosen[body] = std::make_shared<const Graph>(std::move(copy));
        }
        body = chosen[body];
      }
    }
    skip_choices(graph.results);
  }
};

}  // namespace

void choose_mode(Graph& graph, bool training, const std::function<bool(const Variable&)>& is_frozen) {
  ModeChoice{training, is_frozen}.apply_to(graph);
}

}  // namespace fragflow
