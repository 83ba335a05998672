#include "runtime/formats/tflite/survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "runtime/formats/tflite/ops/op_table.h"

namespace fragflow::tflite {
namespace {

/// Each call gets a copy of its subgraph. All copies together may have this many more tensors and operands than the
/// file has bytes.
constexpr std::int64_t kMaxCopiedItems = 1 << 20;

class Surveyor {
 public:
  /// What one copy of a subgraph takes, with all that it calls.
  struct Extent {
    /// In floating point, so that it cannot overflow.
    double items = 0;
    double subgraphs = 1;
    int depth = 0;
  };

  Surveyor(const File& file, Survey& survey) : file_{file}, survey_{survey} {}

  /// A cycle ends at the limit on nesting.
  Extent visit(const Subgraph& graph, int depth) {
    const auto seen = extents_.find(&graph);
    if (depth + (seen == extents_.end() ? 0 : seen->second.depth) > kMaxControlNesting) {
      throw resource_exhausted("subgraphs call themselves, or nest deeper than the limit of {}", kMaxControlNesting);
    }
    if (seen != extents_.end()) return seen->second;
    Extent extent{static_cast<double>(graph.inputs.size() + graph.outputs.size())};
    for (const Operator& op : graph.operators) {
      extent.items += static_cast<double>(1 + op.inputs.size() + op.outputs.size());
      if (find_row(op) == nullptr) missing.insert(op.is_custom ? op.name + " (custom)" : op.name);
      for (const Subgraph* callee : callees(file_, op)) {
        const Extent inner = visit(*callee, depth + 1);
        extent = {extent.items + inner.items, extent.subgraphs + inner.subgraphs,
                  std::max(extent.depth, inner.depth + 1)};
        if (op.name == "CALL_ONCE" && initializers_.insert(callee).second) survey_.initializers.push_back(callee);
      }
      if (!op.is_custom) note_state(op);
    }
    for (const TensorInfo& tensor : graph.tensors) {
      constexpr double kBytesOfItem = 64;
      extent.items += 1 + static_cast<double>(tensor.name.size()) / kBytesOfItem;
      if (!tensor.is_variable) continue;
      survey_.slot_of[&tensor] = static_cast<int>(survey_.slots.size());
      survey_.slots.push_back({std::string{tensor.name}, &tensor});
    }
    return extents_[&graph] = extent;
  }

  std::set<std::string> missing;

 private:
  void note_state(const Operator& op) {
    if (op.name == "VAR_HANDLE" && !op.outputs.empty()) {
      const Table options = op.options(OptionsKind::var_handle);
      const auto [found, is_new] = variables_.try_emplace({options.bytes(0), options.bytes(1)}, survey_.slots.size());
      if (is_new) survey_.slots.push_back({std::string{found->first.second}});
      survey_.slot_of[op.outputs[0]] = found->second;
    }
    const TensorInfo* value = op.name == "ASSIGN_VARIABLE" ? op.input(1) : nullptr;
    if (op.name == "READ_VARIABLE" && !op.outputs.empty()) value = op.outputs[0];
    const auto slot = survey_.slot_of.find(op.input(0));
    if (value != nullptr && slot != survey_.slot_of.end() && survey_.slots[slot->second].like == nullptr) {
      survey_.slots[slot->second].like = value;
    }
  }

  const File& file_;
  Survey& survey_;
  std::map<const Subgraph*, Extent> extents_;
  std::set<const Subgraph*> initializers_;
  /// The slots by container and name.
  std::map<std::pair<std::string_view, std::string_view>, int> variables_;
};

}  // namespace

Survey::Survey(const File& file) {
  Surveyor surveyor{file, *this};
  Surveyor::Extent all = surveyor.visit(file.subgraphs[0], 0);
  for (const Signature& signature : file.signatures) {
    const Surveyor::Extent extent = surveyor.visit(*signature.subgraph, 0);
    all = {all.items + extent.items, all.subgraphs + extent.subgraphs};
  }
  if (!surveyor.missing.empty()) throw unimplemented("fragflow lacks these ops: {}", fmt::join(surveyor.missing, ", "));
  // Every subgraph is handed all the state.
  const double items = all.items + all.subgraphs * static_cast<double>(slots.size());
  if (const auto limit = static_cast<double>(file.size + kMaxCopiedItems); items > limit) {
    throw resource_exhausted("the calls expand to {:.0f} tensors and operands, past the limit of {:.0f}", items, limit);
  }
}

std::vector<const Subgraph*> callees(const File& file, const Operator& op) {
  const auto at = [&](OptionsKind kind, int slot) { return &file.subgraph(op.options(kind).scalar<int>(slot)); };
  if (op.is_custom) return {};
  if (op.name == "IF") return {at(OptionsKind::branch, 0), at(OptionsKind::branch, 1)};
  if (op.name == "WHILE") return {at(OptionsKind::loop, 0), at(OptionsKind::loop, 1)};
  if (op.name == "CALL_ONCE") return {at(OptionsKind::call_once, 0)};
  if (op.name == "STABLEHLO_COMPOSITE") return {at(OptionsKind::composite, 1)};
  return {};
}

}  // namespace fragflow::tflite
