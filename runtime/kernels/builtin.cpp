#include "runtime/kernels/registry.h"

namespace fragflow {

void register_elementwise(Registry& registry);
void register_creation(Registry& registry);
void register_reductions(Registry& registry);
void register_scans(Registry& registry);
void register_softmax(Registry& registry);
void register_batch_norm(Registry& registry);
void register_local_response(Registry& registry);
void register_einsum(Registry& registry);
void register_conv(Registry& registry);
void register_pool(Registry& registry);
void register_morphology(Registry& registry);
void register_matmul(Registry& registry);
void register_fused(Registry& registry);
void register_shaping(Registry& registry);
void register_slicing(Registry& registry);
void register_joining(Registry& registry);
void register_block_moves(Registry& registry);
void register_random(Registry& registry);
void register_gather(Registry& registry);
void register_scatter(Registry& registry);
void register_sorting(Registry& registry);
void register_resize(Registry& registry);
void register_selection(Registry& registry);
void register_warp(Registry& registry);
void register_fft(Registry& registry);
void register_sparse(Registry& registry);
void register_ragged(Registry& registry);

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
