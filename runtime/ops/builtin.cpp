#include "runtime/ops/registry.h"

namespace fragflow {

// Each family is called by name: a static library would drop self-registering globals.
const Registry& builtin_registry() {
  static const Registry builtin = [] {
    Registry registry;
    register_elementwise(registry);
    register_creation(registry);
    register_reductions(registry);
    register_scans(registry);
    register_softmax(registry);
    register_batch_norm(registry);
    register_local_response(registry);
    register_einsum(registry);
    register_conv(registry);
    register_pool(registry);
    register_morphology(registry);
    register_matmul(registry);
    register_fused(registry);
    register_shaping(registry);
    register_slicing(registry);
    register_joining(registry);
    register_block_moves(registry);
    register_random(registry);
    register_gather(registry);
    register_scatter(registry);
    register_sorting(registry);
    register_resize(registry);
    register_selection(registry);
    register_warp(registry);
    register_fft(registry);
    register_sparse(registry);
    register_ragged(registry);
    return registry;
  }();
  return builtin;
}

}  // namespace fragflow
