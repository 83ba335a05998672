#include <algorithm>

#include "base/errors.h"
#include "base/handles.h"
#include "fragflow/layers.h"
#include "runtime/executor/executor.h"
#include "runtime/formats/keras/architecture.h"

// Models that are put together in C++.

namespace fragflow {

/// A call of a layer, or of an InputLayer.
struct SymbolNode {
  explicit SymbolNode(std::shared_ptr<const LayerDef> called, std::vector<Symbol> from = {}, int longest = 0)
      : layer{std::move(called)}, inputs{std::move(from)}, depth{longest} {}
  ~SymbolNode();

  std::shared_ptr<const LayerDef> layer;
  /// Mutable for the destructor alone.
  mutable std::vector<Symbol> inputs;
  /// The longest chain of calls that ends here.
  int depth;
};

namespace {

constexpr int kMaxSymbolDepth = 4096;

/// TensorFlow.js refuses weights with other names.
LayerDef named_layer(std::string kind, const std::string& name, LayerSettings settings) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
  };
  const auto is_allowed = [&](char c) { return is_plain(c) || c == '_' || c == '-' || c == '.'; };
  if (!name.empty() && !(is_plain(name[0]) && std::all_of(name.begin(), name.end(), is_allowed))) {
    throw invalid_argument("the name is \"{}\", expected a letter or digit, and then those or any of _-.", name);
  }
  return {.kind = std::move(kind), .name = name, .settings = std::move(settings)};
}

int wrapper_nesting(const LayerDef& layer) {
  int deepest = 0;
  for (const LayerDef& part : layer.parts) deepest = std::max(deepest, wrapper_nesting(part));
  return deepest + 1;
}

void refuse_unused_settings(const LayerDef& model) {
  for_each_layer(model, [](const LayerDef& layer) {
    for (const auto& [key, value] : layer.settings) {
      if (!layer.resolved.contains(key))
        throw invalid_argument("layer {} ({}) has no use for the setting {}", layer.name, layer.kind, key);
    }
  });
}

}  // namespace

/// Follows symbols back to the inputs, and adds each call after those that feed it.
class LayerAssembler {
 public:
  static LayerDef assemble(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs) {
    LayerAssembler assembler;
    for (const Symbol& input : inputs) {
      if (held_by(input.node_, "a Symbol").layer->kind != "InputLayer" ||
          assembler.calls_.contains(input.node_.get())) {
        throw invalid_argument("input {} is the result of a layer, or is listed twice", assembler.model_.inputs.size());
      }
      assembler.model_.inputs.push_back(assembler.link_to(input).call);
    }
    for (const Symbol& output : outputs) assembler.model_.outputs.push_back(assembler.link_to(output));
    return std::move(assembler.model_);
  }

  /// Drops symbols, and the calls that only they lead to. A long chain would overflow a small stack if each call's
  /// destructor dropped the next.
  static void drop(std::vector<Symbol> symbols) {
    while (!symbols.empty()) {
      const std::shared_ptr<const SymbolNode> node = std::move(symbols.back().node_);
      symbols.pop_back();
      if (node.use_count() != 1) continue;
      symbols.insert(symbols.end(), node->inputs.begin(), node->inputs.end());
      node->inputs.clear();
    }
  }

 private:
  Link link_to(const Symbol& symbol) {
    // A loop, for the same reason. A call waits on the stack until its inputs have been added, the first one first.
    for (std::vector<const SymbolNode*> waiting{&held_by(symbol.node_, "a Symbol")}; !waiting.empty();) {
      const SymbolNode& node = *waiting.back();
      const std::size_t height = waiting.size();
      for (auto input = node.inputs.rbegin(); input != node.inputs.rend(); ++input) {
        if (!calls_.contains(input->node_.get())) waiting.push_back(input->node_.get());
      }
      if (waiting.size() > height) continue;
      waiting.pop_back();
      if (!calls_.contains(&node)) add(node);
    }
    return {calls_[symbol.node_.get()], symbol.index_};
  }

  void add(const SymbolNode& node) {
    LayerCall call;
    for (const Symbol& input : node.inputs) call.inputs.push_back({calls_[input.node_.get()], input.index_});
    call.layer = index_of(*node.layer);
    calls_[&node] = add_call(model_, std::move(call));
  }

  int index_of(const LayerDef& layer) {
    if (layers_.contains(&layer)) return layers_[&layer];
    if (!layer.name.empty() && !names_.emplace(layer.name, &layer).second) {
      throw invalid_argument("two layers are named {}", layer.name);
    }
    return layers_[&layer] = add_layer(model_, layer);
  }

  LayerDef model_{.kind = "Model"};
  std::map<const SymbolNode*, int> calls_;
  std::map<const LayerDef*, int> layers_;
  std::map<std::string, const LayerDef*> names_;
};

SymbolNode::~SymbolNode() { LayerAssembler::drop(std::move(inputs)); }

Symbol::Symbol(const TensorSpec& input) {
  if (!input.shape) throw invalid_argument("the input {} has no shape", input.name);
  LayerSettings settings{{"batch_input_shape", input.shape->dims()}, {"dtype", std::string{to_string(input.dtype)}}};
  node_ = std::make_shared<SymbolNode>(
      std::make_shared<LayerDef>(named_layer("InputLayer", input.name, std::move(settings))));
}

Symbol Symbol::output(int index) const { return {node_, index}; }

Layer::Layer(std::string kind, LayerSettings settings, const std::vector<Layer>& inner) {
  std::string name;
  if (const auto given = settings.extract("name")) {
    const auto* text = std::get_if<std::string>(&given.mapped().value());
    if (text == nullptr) throw invalid_argument("{}: the name is no text", kind);
    name = *text;
  }
  const bool is_wrapper = kind == "Bidirectional" || kind == "TimeDistributed";
  if (kind == "RNN" ? inner.empty() : inner.size() != (is_wrapper ? 1U : 0U)) {
    throw invalid_argument("{}: there are {} inner layers, expected {}", kind, inner.size(),
                           kind == "RNN" ? "cells"
                           : is_wrapper  ? "1"
                                         : "none");
  }
  if (kind == "Model" || kind == "InputLayer") throw invalid_argument("{}: use Symbol and functional for it", kind);
  LayerDef def = named_layer(std::move(kind), name, std::move(settings));
  for (const Layer& part : inner) def.parts.push_back(held_by(part.def_, "a Layer"));
  if (def.kind == "Bidirectional") complete_bidirectional(def);
  if (wrapper_nesting(def) > kMaxLayerNesting) {
    throw resource_exhausted("wrappers are nested deeper than the limit of {} levels", kMaxLayerNesting);
  }
  def_ = std::make_shared<LayerDef>(std::move(def));
}

Symbol Layer::operator()(const std::vector<Symbol>& inputs) const {
  held_by(def_, "a Layer");
  int depth = 0;
  for (const Symbol& input : inputs) depth = std::max(depth, held_by(input.node_, "a Symbol").depth + 1);
  if (depth > kMaxSymbolDepth)
    throw resource_exhausted("a chain of layers is longer than the limit of {}", kMaxSymbolDepth);
  return {std::make_shared<SymbolNode>(def_, inputs, depth), 0};
}

Model functional(const Backend& backend, const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs) {
  return Executor::make_model(
      make_layers_graph(backend, LayerAssembler::assemble(inputs, outputs), nullptr, refuse_unused_settings));
}

Model sequential(const Backend& backend, const TensorSpec& input, const std::vector<Layer>& layers) {
  const Symbol first{input};
  Symbol last = first;
  for (const Layer& layer : layers) last = layer(last);
  return functional(backend, {first}, {last});
}

}  // namespace fragflow
