#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "runtime/formats/onnx/network.h"

namespace fragflow {
namespace {

/// The names in a graph, or in one call of a function.
struct OnnxScope {
  /// Null for a function, which sees nothing around it.
  const OnnxScope* outer = nullptr;
  const OnnxOpsets* opsets = nullptr;
  /// Within a function, the attributes of the call.
  const std::map<std::string_view, OnnxAttribute>* arguments = nullptr;
  /// What goes in front of the names.
  std::string prefix{};
  /// How many subgraphs lie around it.
  int depth = 0;
  /// How many subgraphs and calls of functions lie around it.
  int nesting = 0;
  std::unordered_map<std::string_view, OnnxId> ids{};

  OnnxId find(std::string_view name) const {
    if (name.empty()) return kNoOnnxValue;
    for (const OnnxScope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->ids.find(name); found != scope->ids.end()) return found->second;
    }
    throw invalid_argument("nothing gives the value {}", name);
  }

  void bind(std::string_view name, OnnxId id) {
    if (!ids.emplace(name, id).second) throw invalid_argument("the value {} is defined twice", name);
  }
};

/// Keeps the steps that the outputs need, in the file's order but that each comes after those that it reads.
void sort_onnx_steps(OnnxBody& body) {
  std::vector<OnnxStep> all = std::exchange(body.steps, {});
  std::unordered_map<OnnxId, int> givers;
  for (int index = 0; index < std::ssize(all); ++index) {
    for (const OnnxId output : all[index].outputs) givers[output] = index;
  }
  givers.erase(kNoOnnxValue);
  std::vector<std::vector<int>> sources(all.size());
  const auto add_givers = [&](std::vector<int>& steps, const OnnxIds& ids) {
    for (const OnnxId id : ids) {
      if (const auto found = givers.find(id); found != givers.end()) steps.push_back(found->second);
    }
  };
  enum class Mark : std::uint8_t { unneeded, needed, waiting, placed };
  std::vector<Mark> marks(all.size());
  std::vector<int> stack;
  add_givers(stack, body.outputs);
  while (!stack.empty()) {
    const int index = stack.back();
    stack.pop_back();
    if (std::exchange(marks[index], Mark::needed) == Mark::needed) continue;
    add_givers(sources[index], all[index].inputs);
    add_givers(sources[index], all[index].captured);
    stack.insert(stack.end(), sources[index].begin(), sources[index].end());
  }
  for (int first = 0; first < std::ssize(all); ++first) {
    if (marks[first] == Mark::needed) stack.push_back(first);
    while (!stack.empty()) {
      const int index = stack.back();
      marks[index] = Mark::waiting;
      if (sources[index].empty()) {
        marks[index] = Mark::placed;
        body.steps.push_back(std::move(all[index]));
        stack.pop_back();
        continue;
      }
      const int source = sources[index].back();
      sources[index].pop_back();
      if (marks[source] == Mark::waiting) throw invalid_argument("{} lies on a cycle", all[source].description());
      if (marks[source] == Mark::needed) stack.push_back(source);
    }
  }
}

class OnnxResolver {
 public:
  explicit OnnxResolver(const OnnxModelMessage& model) : model_{model} {}

  OnnxNetwork resolve() && {
    network_.main = resolve_graph(model_.graph, {.opsets = &model_.opsets});
    return std::move(network_);
  }

 private:
  /// Functions may repeat what the file has, but not without bound.
  static constexpr std::size_t kMaxRepeatedBytes = 1 << 25;

  static void expect_nesting(const OnnxScope& scope) {
    if (scope.nesting <= kMaxControlNesting) return;
    throw resource_exhausted("subgraphs and functions nest over {} deep, or a function calls itself",
                             kMaxControlNesting);
  }

  void count_nodes(std::size_t count) {
    nodes_ += count;
    if (nodes_ > kMaxOnnxNodes) throw resource_exhausted("the model has over {} nodes", kMaxOnnxNodes);
  }

  void count_repeated(std::size_t bytes) {
    repeated_bytes_ += bytes;
    if (repeated_bytes_ <= kMaxRepeatedBytes) return;
    throw resource_exhausted("the model's functions expand to over {} bytes", kMaxRepeatedBytes);
  }

  OnnxId define(OnnxScope& scope, std::string_view name) {
    if (name.empty()) return kNoOnnxValue;
    if (network_.values.size() == 2 * kMaxOnnxNodes) {
      throw resource_exhausted("the model has over {} values", network_.values.size());
    }
    count_repeated(scope.prefix.size());
    const auto id = static_cast<OnnxId>(network_.values.size());
    network_.values.push_back({.name = scope.prefix + std::string{name}, .depth = scope.depth, .root = id});
    scope.bind(name, id);
    return id;
  }

  OnnxBody resolve_graph(std::string_view message, OnnxScope scope) {
    expect_nesting(scope);
    OnnxGraphMessage graph = parse_onnx_graph(message);
    OnnxBody body{.declared_outputs = std::move(graph.outputs)};
    count_nodes(graph.initializers.size());
    for (const std::string_view initializer : graph.initializers) {
      const OnnxId id = define(scope, onnx_tensor_name(initializer));
      if (id != kNoOnnxValue) network_.values[id].initializer = initializer;
    }
    for (const OnnxValueInfo& input : graph.inputs) {
      // Old files list their initializers as inputs too.
      const auto found = scope.ids.find(input.name);
      if (found != scope.ids.end() && !network_.values[found->second].initializer.empty()) continue;
      if (input.name.empty()) throw invalid_argument("an input of the graph has no name");
      body.inputs.push_back(define(scope, input.name));
      body.declared_inputs.push_back(input);
    }
    add_nodes(graph.nodes, scope, body);
    for (const OnnxValueInfo& output : body.declared_outputs) {
      if (output.name.empty()) throw invalid_argument("an output of the graph has no name");
      body.outputs.push_back(scope.find(output.name));
      if (body.outputs.back() == kNoOnnxValue) {
        throw invalid_argument("the graph's output {} is an input that the function's call leaves out", output.name);
      }
    }
    sort_onnx_steps(body);
    return body;
  }

  void add_nodes(const OnnxViews& messages, OnnxScope& scope, OnnxBody& body) {
    count_nodes(messages.size());
    // All outputs first, as a node may read one that comes after it.
    for (const std::string_view message : messages) {
      for (const std::string_view output : parse_onnx_node(message).outputs) define(scope, output);
    }
    for (const std::string_view message : messages) {
      const OnnxNodeMessage node = parse_onnx_node(message);
      OnnxStep step = start_step(node, scope);
      if (scope.arguments == nullptr) step.message = message;
      const auto function = model_.functions.find({node.domain, node.op, node.overload});
      within_onnx(step, [&] {
        for (const std::string_view name : node.inputs) step.inputs.push_back(scope.find(name));
        for (const std::string_view name : node.outputs) step.outputs.push_back(scope.find(name));
        add_attributes(step, node.attributes, scope);
        if (function == model_.functions.end()) add_bodies(step, scope);
      });
      if (function != model_.functions.end()) {
        expand(function->second, step, scope, body);
      } else {
        body.steps.push_back(std::move(step));
      }
    }
  }

  static OnnxStep start_step(const OnnxNodeMessage& node, const OnnxScope& scope) {
    const std::string_view name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    OnnxStep step;
    step.key = node.domain.empty() ? std::string{node.op} : fmt::format("{}.{}", node.domain, node.op);
    step.name = scope.prefix + std::string{name};
    step.node.op = node.op;
    step.node.domain = node.domain;
    if (const auto found = scope.opsets->find(node.domain); found != scope.opsets->end()) {
      step.node.opset = static_cast<int>(std::clamp<std::int64_t>(found->second, 0, kMaxElements));
    }
    return step;
  }

  void add_attributes(OnnxStep& step, const OnnxViews& messages, const OnnxScope& scope) {
    for (const std::string_view message : messages) {
      OnnxAttribute attribute = parse_onnx_attribute(message);
      if (!attribute.reference.empty()) {
        if (scope.arguments == nullptr) throw invalid_argument("attribute {} refers to no function's", attribute.name);
        const auto given = scope.arguments->find(attribute.reference);
        if (given == scope.arguments->end()) continue;
        const std::string_view name = attribute.name;
        (attribute = given->second).name = name;
        if (attribute.kind == OnnxAttribute::Kind::graph) {
          throw unimplemented("attribute {} is a graph that is passed to a function", name);
        }
        if (step.key != "Constant") count_repeated(attribute.message.size());
      }
      step.attributes.push_back(attribute);
    }
  }

  void add_bodies(OnnxStep& step, const OnnxScope& scope) {
    std::set<OnnxId> captured;
    const auto capture = [&](const OnnxIds& ids) {
      for (const OnnxId id : ids) {
        if (id != kNoOnnxValue && network_.values[id].depth <= scope.depth) captured.insert(id);
      }
    };
    for (const OnnxAttribute& attribute : step.attributes) {
      if (attribute.kind != OnnxAttribute::Kind::graph) continue;
      OnnxBody& body = step.bodies.emplace_back(resolve_graph(
          attribute.bytes, {&scope, scope.opsets, scope.arguments, scope.prefix, scope.depth + 1, scope.nesting + 1}));
      body.attribute = attribute.name;
      capture(body.outputs);
      for (const OnnxStep& inner : body.steps) {
        capture(inner.inputs);
        capture(inner.captured);
      }
    }
    step.captured.assign(captured.begin(), captured.end());
  }

  void expand(const OnnxFunction& function, const OnnxStep& call, const OnnxScope& caller, OnnxBody& body) {
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size()) {
      throw invalid_argument("{}: it has {} inputs and {} outputs, expected at most {} and {}", call.description(),
                             call.inputs.size(), call.outputs.size(), function.inputs.size(), function.outputs.size());
    }
    if (!called_.insert(&function).second) count_repeated(function.size);
    std::map<std::string_view, OnnxAttribute> arguments;
    for (const OnnxAttribute& given : call.attributes) arguments.emplace(given.name, given);
    for (const std::string_view message : function.defaults) {
      const OnnxAttribute fallback = parse_onnx_attribute(message);
      arguments.emplace(fallback.name, fallback);
    }
    OnnxScope scope{nullptr, &function.opsets, &arguments, call.name + "/", caller.depth, caller.nesting + 1};
    expect_nesting(scope);
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
      scope.bind(function.inputs[i], i < call.inputs.size() ? call.inputs[i] : kNoOnnxValue);
    }
    count_repeated(scope.prefix.size() * (function.nodes.size() + call.outputs.size()));
    add_nodes(function.nodes, scope, body);
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      OnnxStep& result = body.steps.emplace_back();
      result.key = "Identity";
      result.name = call.name;
      result.inputs = {scope.find(function.outputs[i])};
      result.outputs = {call.outputs[i]};
      result.node.opset = 1;
    }
  }

  const OnnxModelMessage& model_;
  OnnxNetwork network_;
  std::set<const OnnxFunction*> called_;
  std::size_t nodes_ = 0;
  std::size_t repeated_bytes_ = 0;
};

}  // namespace

const OnnxBody& OnnxStep::body(std::string_view attribute) const {
  const auto found = std::ranges::find(bodies, attribute, &OnnxBody::attribute);
  if (found == bodies.end()) throw invalid_argument("attribute {} is missing, expected a graph", attribute);
  node.ignore({attribute});
  return *found;
}

OnnxNetwork resolve_onnx(const OnnxModelMessage& model) { return OnnxResolver{model}.resolve(); }

}  // namespace fragflow
