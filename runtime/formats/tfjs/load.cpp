#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>
#include <set>
#include <unordered_map>

#include "runtime/files/json.h"
#include "runtime/formats/json_models.h"
#include "runtime/formats/tfjs/attr_json.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/formats/tfjs/parameters.h"
#include "runtime/formats/tfjs/source_node.h"

// TensorFlow.js graph models: a GraphDef as JSON, with its constants in the weights manifest.

namespace fragflow {
namespace {

using nlohmann::json;

void check_arity(const NodeDef& node) {
  const auto def = op_table().find(node.op);
  if (def == op_table().end()) return;
  const auto [least, most] = def->second.inputs;
  const bool lacks = std::ssize(node.inputs) < least;
  if (!lacks && std::ssize(node.inputs) <= most) return;
  throw invalid_argument("{} has {} inputs, expected {}{}", node.label(), node.inputs.size(),
                         least == most ? ""
                         : lacks       ? "at least "
                                       : "at most ",
                         lacks ? least : most);
}

/// Gives integers that do not fit int32 its nearest value, and says whether there were any. A converter cuts them to
/// their low bits in the manifest, so they show only where the node still lists its values, or the type has no sign.
bool saturate_wide_integers(HostTensor& value, const json& declared, const std::optional<HeldType>& type) {
  constexpr int kLeast = std::numeric_limits<int>::min();
  constexpr int kMost = std::numeric_limits<int>::max();
  if (!type || type->bits < 32) return false;
  const json& listed = proto_member(declared, type->is_unsigned ? "uint64Val" : "int64Val");
  bool found = false;
  for (std::size_t i = 0; i < value.ints.size(); ++i) {
    double exact = type->is_unsigned ? static_cast<double>(static_cast<std::uint32_t>(value.ints[i])) : value.ints[i];
    if (!listed.empty()) {
      // The last value stands for all that follow.
      const json& item = listed.at(std::min(i, listed.size() - 1));
      exact = (item.is_string() ? json::parse(item.get<std::string>()) : item).get<double>();
    }
    if (exact >= kLeast && exact <= kMost) continue;
    value.ints[i] = exact < 0 ? kLeast : kMost;
    found = true;
  }
  return found;
}

/// The weights of a file, and what they have become. Const nodes of one name in several functions share one value.
struct GraphConstants {
  struct Held {
    int weight = -1;  ///< As in `NodeDef`.
    Tensor constant{};
    bool is_saturated = false;
  };

  WeightTable stored;
  std::unordered_map<std::string, Held> held{};
};

/// Reads the nodes of the graph or of one function.
class FunctionReader {
 public:
  FunctionReader(ModelGraph& model, GraphConstants& constants) : model_{model}, constants_{constants} {}

  FunctionDef function;

  void add_argument(const json& argument) {
    NodeDef node{.name = argument.at("name").get<std::string>(), .op = "Placeholder"};
    if (const auto dtype = dtype_from_proto(proto_member(argument, "type"))) node.attrs["dtype"] = *dtype;
    function.arguments.push_back(add(std::move(node)));
  }

  void add_nodes(const json& definitions) {
    const std::size_t first = function.nodes.size();
    for (const json& definition : definitions) {
      add({.name = definition.at("name").get<std::string>(), .op = definition.at("op").get<std::string>()});
    }
    // Nodes come in any order, and an edge's place among the results of its node may depend on that node's attributes.
    for (const auto step : {&FunctionReader::read_attributes, &FunctionReader::read_edges}) {
      for (std::size_t index = first; const json& definition : definitions) {
        NodeDef& node = function.nodes[index++];
        try {
          (this->*step)(node, definition);
        } catch (const Error& error) {
          throw within("node " + node.name, error);
        } catch (const json::exception& error) {
          throw within("node " + node.name, malformed_model(error));
        }
      }
    }
    std::ranges::for_each(function.nodes, check_arity);
    for (NodeDef& node : function.nodes) {
      settle_batch_norm_mode(node);
      refuse_saturated_inputs(node);
    }
  }

  bool has_node(const std::string& edge) const {
    return indices_.contains(edge) || indices_.contains(std::string{split_edge_name(edge).first});
  }

  /// `node`, `node:index` or, inside a function, `node:output_name:index`.
  Edge find(std::string_view name) const {
    if (const auto whole = indices_.find(std::string{name}); whole != indices_.end()) return {whole->second};
    const auto [stem, output] = split_edge_name(name);
    if (const auto node = indices_.find(std::string{stem}); node != indices_.end()) return {node->second, output};
    const std::size_t colon = stem.rfind(':');
    const auto node = indices_.find(std::string{stem.substr(0, colon)});
    if (node == indices_.end()) throw invalid_argument("there is no node {}", name);
    const NodeDef& from = function.nodes[node->second];
    return {node->second, first_result_of(from.op, from.attrs, stem.substr(colon + 1)) + output};
  }

 private:
  int add(NodeDef node) {
    const int index = static_cast<int>(function.nodes.size());
    if (!indices_.emplace(node.name, index).second) throw invalid_argument("two nodes are named {}", node.name);
    function.nodes.push_back(std::move(node));
    return index;
  }

  void read_attributes(NodeDef& node, const json& definition) {
    const json& attrs = proto_member(definition, "attr");
    try {
      node.attrs = attrs_from_proto(attrs);
    } catch (const Error& error) {
      node.fault = error;
    }
    if (node.op == "Const") take_weight(node, attrs);
  }

  void read_edges(NodeDef& node, const json& definition) {
    for (const json& input : proto_member(definition, "input")) {
      const std::string_view name = input.get_ref<const std::string&>();
      if (name.starts_with('^')) {
        node.controls.push_back(find(name.substr(1)).node);
      } else {
        node.inputs.push_back(find(name));
      }
    }
    // Their further inputs are for messages.
    if ((node.op == "Assert" || node.op == "Print") && node.inputs.size() > 1) node.inputs.resize(1);
  }

  void take_weight(NodeDef& node, const json& attrs) {
    constexpr int kStringType = 7;
    if (const json& type = proto_member(proto_member(attrs, "dtype"), "type");
        type == "DT_STRING" || type == kStringType) {
      node.fault = unimplemented("holds strings, which no op takes");
      return;
    }
    const auto found = constants_.stored.find(node.name);
    if (found == constants_.stored.end()) throw invalid_argument("the manifest has no weight of that name");
    const HostTensor& value = found->second;
    const json& declared = proto_member(proto_member(attrs, "value"), "tensor");
    if (const auto shape = shape_from_proto(proto_member(declared, "tensorShape")); shape && *shape != value.shape) {
      throw invalid_argument("the weight has shape {} in the manifest, expected {}", value.shape, *shape);
    }
    const auto [held, is_new] = constants_.held.try_emplace(node.name);
    if (is_new) held->second = hold(node, value, declared);
    node.weight = held->second.weight;
    node.constant = held->second.constant;
    if (held->second.is_saturated) saturated_.insert(&node);
  }

  /// An array of floats becomes a variable, and anything else stays on the host.
  GraphConstants::Held hold(const NodeDef& node, const HostTensor& value, const json& declared) {
    if (value.dtype == DType::float32 && value.shape.rank() > 0) {
      model_.weights.push_back(
          {node.name, Variable{value.upload(model_.backend), node.name}, Weight::Role::state, true});
      return {.weight = static_cast<int>(model_.weights.size()) - 1};
    }
    HostTensor copy = value;
    const bool is_saturated = saturate_wide_integers(copy, declared, node.attrs.held_type("dtype"));
    return {.constant = host_tensor(std::move(copy), model_.backend), .is_saturated = is_saturated};
  }

  /// TensorFlow's default for `is_training` is true, which a graph that has moving statistics cannot mean.
  void settle_batch_norm_mode(NodeDef& node) const {
    if (!node.op.starts_with("FusedBatchNorm") || !op_table().contains(node.op)) return;
    const int mean = function.nodes[node.inputs[3].node].weight;
    node.attrs.try_emplace("is_training", mean >= 0 && model_.weights[mean].variable.value().elements() == 0);
  }

  /// Only for the bounds of a slice is the nearest int32 as good as the value.
  void refuse_saturated_inputs(NodeDef& node) const {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const NodeDef& from = function.nodes[node.inputs[i].node];
      if (!saturated_.contains(&from) || (node.op == "StridedSlice" && i > 0)) continue;
      node.fault = unimplemented("the constant {} does not fit int32, in which all integers are held", from.name);
    }
  }

  ModelGraph& model_;
  GraphConstants& constants_;
  std::unordered_map<std::string, int> indices_;
  std::set<const NodeDef*> saturated_;
};

FunctionDef read_library_function(ModelGraph& model, GraphConstants& constants, const json& definition) {
  const json& signature = definition.at("signature");
  FunctionReader reader{model, constants};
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

struct SignatureEntry {
  Edge edge;
  TensorSpec spec;
};

std::string edge_display_name(const FunctionDef& function, const Edge& edge) {
  const std::string& node = function.nodes[edge.node].name;
  return edge.output == 0 ? node : fmt::format("{}:{}", node, edge.output);
}

SignatureEntry read_signature_entry(const FunctionReader& reader, const std::string& key, const json& entry) {
  const Edge edge = reader.find(entry.value("name", key));
  const DType dtype = dtype_from_proto(proto_member(entry, "dtype")).value_or(DType::float32);
  return {edge,
          {edge_display_name(reader.function, edge), dtype, shape_from_proto(proto_member(entry, "tensorShape"))}};
}

/// Whether an empty shape is a scalar's. Early versions of TensorFlow wrote an unknown shape in the same way.
bool tells_scalars_apart(const json& document) {
  constexpr int kLastEarlyVersion = 21;
  const json& producer = proto_member(proto_member(document.at("modelTopology"), "versions"), "producer");
  return proto_member(document, "generatedBy") == "fragflow" || (producer.is_number() && producer > kLastEarlyVersion);
}

/// Those of the signature, then any other Placeholder. A node knows better than the signature which sizes may vary.
void declare_inputs(ModelGraph& model, FunctionReader& reader, const json& entries, bool has_scalars) {
  FunctionDef& main = reader.function;
  std::vector<bool> declared(main.nodes.size());
  const auto declare = [&](int index, TensorSpec spec) {
    NodeDef& node = main.nodes[index];
    if (declared[index]) return;
    declared[index] = true;
    spec.dtype = node.attrs.get("dtype", spec.dtype);
    if (node.attrs.contains("shape")) spec.shape = node.attrs.get<Shape>("shape");
    if (spec.shape == Shape{} && !has_scalars) spec.shape.reset();
    node = {.name = node.name, .op = "Placeholder"};
    main.arguments.push_back(index);
    model.inputs.push_back(std::move(spec));
  };
  for (const auto& [key, entry] : entries.items()) {
    // A converter removes the inputs that nothing reads, and those that it froze, but leaves them in the signature.
    if (const std::string name = entry.value("name", key); !reader.has_node(name)) {
      model.removed_inputs.insert({key, name, std::string{split_edge_name(name).first}});
      continue;
    }
    const auto [edge, spec] = read_signature_entry(reader, key, entry);
    declare(edge.node, spec);
    model.input_aliases[key] = spec.name;
  }
  for (int index = 0; index < std::ssize(main.nodes); ++index) {
    if (main.nodes[index].op == "Placeholder") declare(index, {main.nodes[index].name});
  }
}

/// Those of the signature or, without one, the nodes that nothing reads.
void declare_outputs(ModelGraph& model, FunctionReader& reader, const json& entries) {
  FunctionDef& main = reader.function;
  for (const auto& [key, entry] : entries.items()) {
    const auto [edge, spec] = read_signature_entry(reader, key, entry);
    main.results.push_back(edge);
    model.outputs.push_back(spec);
    model.output_aliases[key] = spec.name;
  }
  if (!model.outputs.empty()) return;
  std::vector<bool> read(main.nodes.size());
  for (const NodeDef& node : main.nodes) {
    for (const Edge& edge : node.inputs) read[edge.node] = true;
    for (const int control : node.controls) read[control] = true;
  }
  for (int index = 0; index < std::ssize(read); ++index) {
    const NodeDef& node = main.nodes[index];
    const bool is_report = node.op == "Assert" || node.op == "PrintV2" || node.op.ends_with("Summary");
    if (node.inputs.empty() || is_report || node.op == "Switch" || read[index]) continue;
    main.results.push_back({index});
    model.outputs.push_back({node.name});
  }
}

}  // namespace

ModelGraph load_graph_model(const Backend& backend, const json& document, WeightTable weights) {
  const json& topology = document.at("modelTopology");
  const json& functions = proto_member(proto_member(topology, "library"), "function");
  std::size_t nodes = topology.at("node").size();
  for (const json& function : functions) nodes += proto_member(function, "nodeDef").size();
  if (nodes > kMaxGraphNodes) {
    throw resource_exhausted("the graph has {} nodes, more than the limit of {}", nodes, kMaxGraphNodes);
  }

  ModelGraph model{backend};
  GraphDef def;
  GraphConstants constants{std::move(weights)};
  FunctionReader reader{model, constants};
  reader.add_nodes(topology.at("node"));
  for (const json& function : functions) def.library.push_back(read_library_function(model, constants, function));

  json metadata = proto_member(document, "userDefinedMetadata");
  const json& signature = proto_member(proto_member(document, "signature").empty() ? metadata : document, "signature");
  declare_inputs(model, reader, proto_member(signature, "inputs"), tells_scalars_apart(document));
  declare_outputs(model, reader, proto_member(signature, "outputs"));
  if (metadata.is_object()) {
    metadata.erase("signature");
    model.metadata = dump_json(metadata);
  }
  def.main = std::move(reader.function);
  mark_parameters(def, model.weights);
  lower_graph_def(def, model);
  return model;
}

}  // namespace fragflow
