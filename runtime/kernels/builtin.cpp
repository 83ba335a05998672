#include "runtime/kernels/registry.h"

namespace fragflow {

void register_shaping(Registry& registry);
void register_slicing(Registry& registry);
void register_joining(Registry& registry);
void register_block_moves(Registry& registry);
void register_random(Registry& registry);

// Each family is called by name: a static library would drop self-registering globals.
const Registry& builtin_registry() {
  static const Registry builtin = [] {
    Registry registry;
    register_shaping(registry);
    register_slicing(registry);
    register_joining(registry);
    register_block_moves(registry);
    register_random(registry);
    return registry;
  }();
  return builtin;
}

}  // namespace fragflow
