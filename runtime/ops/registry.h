#pragma once

#include <initializer_list>
#include <map>
#include <string_view>

#include "runtime/core/op_def.h"

namespace fragflow {

/// The ops by name, for callers that have only a name: the batch protocol and `fragflow ops`.
class Registry : public std::map<std::string_view, const OpDef*> {
 public:
  void add(std::initializer_list<const OpDef*> ops);
  /// Throws `unimplemented` if there is none.
  const OpDef& op(std::string_view name) const;
};

const Registry& builtin_registry();

// Each family is called by name: a static library would drop self-registering globals.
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
void register_views(Registry& registry);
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
void register_suppression(Registry& registry);
void register_warp(Registry& registry);
void register_fft(Registry& registry);
void register_sparse(Registry& registry);
void register_ragged(Registry& registry);

}  // namespace fragflow
