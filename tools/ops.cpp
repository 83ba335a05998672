#include <fmt/format.h>

#include <ostream>

#include "runtime/formats/keras/layers/table.h"
#include "runtime/formats/onnx/onnx.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/formats/tflite/tflite.h"
#include "runtime/ops/registry.h"
#include "tools/commands.h"

namespace fragflow::tools {
namespace {

struct ForeignOps {
  std::string_view key;
  std::string_view heading;
  std::vector<std::string> names;
};

template <typename Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  for (const auto& [name, row] : table) names.emplace_back(name);
  return names;
}

std::string_view gradient_column(GradientKind kind) {
  return kind == GradientKind::full ? "yes" : kind == GradientKind::zero ? "zero" : "no";
}

void print_kernels(std::ostream& out) {
  out << "| kernel | inputs | dtypes | gradient | runs on |\n| --- | --- | --- | --- | --- |\n";
  for (const auto& [name, op] : builtin_registry()) {
    out << fmt::format("| {} | {} | {} | {} | {} |\n", name, fmt::join(op->inputs, ", "), to_string(op->dtypes),
                       gradient_column(op->gradient_kind()), op->reads_back ? "host" : "GPU");
  }
}

}  // namespace

void print_ops(const std::string& only, std::ostream& out) {
  if (only.empty() || only == "kernels") print_kernels(out);
  const ForeignOps formats[] = {{"onnx", "ONNX ops", onnx_ops()},
                                {"tflite", "TensorFlow Lite ops", tflite_ops()},
                                {"tensorflow", "TensorFlow ops", names_in(op_table())},
                                {"keras", "Keras layers", names_in(layer_table())}};
  for (const auto& [key, heading, names] : formats) {
    if (only.empty()) out << fmt::format("\n{} that load: {}\n", heading, fmt::join(names, ", "));
    if (only == key) out << fmt::format("{}\n", fmt::join(names, "\n"));
  }
}

}  // namespace fragflow::tools
