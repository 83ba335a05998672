#include <array>
#include <map>

#include "fragflow/model.h"
#include "runtime/executor/executor.h"

namespace fragflow {
namespace {

std::string describe_specs(std::string_view heading, const std::vector<TensorSpec>& specs, const NameMap& aliases) {
  std::string text = fmt::format("{}:\n", heading);
  for (const TensorSpec& spec : specs) {
    text += fmt::format("  {}  {} {}", spec.name, spec.dtype, spec.shape ? to_string(*spec.shape) : "(any shape)");
    for (const auto& [key, name] : aliases) {
      if (name == spec.name && split_edge_name(key).first != name) text += fmt::format("  (signature key {})", key);
    }
    text += '\n';
  }
  return text;
}

std::string describe_ops(const ModelGraph& model) {
  std::map<std::string_view, int> counts;
  for_each_node(model.graph, [&](const Node& node) {
    if (node.is(kConstant) || node.is(kWeight) || node.is(kArgument)) return;
    ++counts[node.is(kComposite) ? std::string_view{composite_of(node).name} : node.op->name];
  });
  counts.erase("");  // They only hold the names of nodes inside loops.
  std::string text = "Ops:\n";
  for (const auto& [op, count] : counts) text += fmt::format("  {:>5}  {}\n", count, op);
  return text;
}

/// What a file says besides its graph.
std::string describe_metadata(const Model& model) {
  std::string text;
  for (const TensorSpec& input : model.inputs()) {
    if (const auto pixels = model.normalization(input.name)) {
      text += fmt::format("Pixels of {}: (pixel - {:g}) / {:g}\n", input.name, fmt::join(pixels->mean, ","),
                          fmt::join(pixels->deviation, ","));
    }
  }
  for (const auto& [output, labels] : Executor::of(model).model().labels) {
    text += fmt::format("Labels of {}: {}\n", output, labels->size());
  }
  if (!model.signatures().empty()) text += fmt::format("Signatures: {}\n", fmt::join(model.signatures(), ", "));
  return text;
}

std::int64_t count_values(const std::vector<Variable>& variables) {
  std::int64_t count = 0;
  for (const Variable& variable : variables) count += variable.value().elements();
  return count;
}

}  // namespace

std::string Model::summary() const {
  const ModelGraph& model = Executor::of(*this).model();
  constexpr std::array kFormats{"graph", "layers", "ONNX", "TensorFlow Lite"};
  return fmt::format("Format: {} model\n{}{}{}{}Parameters: {} ({} trainable)\n", kFormats[static_cast<int>(format())],
                     describe_specs("Inputs", model.inputs, model.input_aliases),
                     describe_specs("Outputs", model.outputs, model.output_aliases), describe_metadata(*this),
                     model.architecture ? model.architecture->describe(model) : describe_ops(model),
                     count_values(variables()), count_values(trainable_variables()));
}

}  // namespace fragflow
