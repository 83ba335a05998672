#include "runtime/kernels/registry.h"

namespace fragflow {

// Each family is called by name: a static library would drop self-registering globals.
const Registry& builtin_registry() {
  static const Registry builtin = [] {
    Registry registry;
    return registry;
  }();
  return builtin;
}

}  // namespace fragflow
