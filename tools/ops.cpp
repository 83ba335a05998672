#include <fmt/format.h>

#include <ostream>

#include "runtime/ops/registry.h"
#include "tools/commands.h"

namespace fragflow::tools {

void print_ops(std::ostream& out) {
  const Registry& registry = builtin_registry();
  out << "| kernel | inputs | dtypes | gradient | runs on |\n| --- | --- | --- | --- | --- |\n";
  for (const KernelConfig* kernel : registry.kernels()) {
    const bool has_gradient = kernel->composite || registry.gradient(kernel->name) != nullptr;
    out << fmt::format("| {} | {} | {} | {} | {} |\n", kernel->name, fmt::join(kernel->inputs, ", "),
                       to_string(kernel->dtypes), has_gradient ? "yes" : "no", kernel->on_host ? "host" : "GPU");
  }
}

}  // namespace fragflow::tools
