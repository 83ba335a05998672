#include "runtime/ops/registry.h"

#include "base/errors.h"

namespace fragflow {

void Registry::add(std::initializer_list<const OpDef*> ops) {
  for (const OpDef* op : ops) {
    if (!emplace(op->name, op).second) throw invalid_argument("op {} is registered twice", op->name);
  }
}

const OpDef& Registry::op(std::string_view name) const {
  const auto found = find(name);
  if (found == end()) throw unimplemented("there is no kernel {}; `fragflow ops` lists them", name);
  return *found->second;
}

const Registry& builtin_registry() {
  static const Registry builtin = [] {
    Registry registry;
    for (const auto add :
         {register_elementwise, register_creation,       register_reductions,  register_scans,      register_softmax,
          register_batch_norm,  register_local_response, register_einsum,      register_conv,       register_pool,
          register_morphology,  register_matmul,         register_fused,       register_views,      register_shaping,
          register_slicing,     register_joining,        register_block_moves, register_random,     register_gather,
          register_scatter,     register_sorting,        register_resize,      register_selection,  register_warp,
          register_fft,         register_sparse,         register_ragged,      register_suppression}) {
      add(registry);
    }
    return registry;
  }();
  return builtin;
}

}  // namespace fragflow
