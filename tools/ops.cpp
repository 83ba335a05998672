#include <fmt/format.h>

#include <ostream>

#include "runtime/ops/registry.h"
#include "tools/commands.h"

namespace fragflow::tools {

void print_ops(std::ostream& out) {
  out << "| kernel | inputs | dtypes | gradient | runs on |\n| --- | --- | --- | --- | --- |\n";
  for (const auto& [name, op] : builtin_registry()) {
    out << fmt::format("| {} | {} | {} | {} | {} |\n", name, fmt::join(op->inputs, ", "), to_string(op->dtypes),
                       op->has_gradient() ? "yes" : "no", op->reads_back ? "host" : "GPU");
  }
}

}  // namespace fragflow::tools
