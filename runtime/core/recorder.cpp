#include "runtime/core/recorder.h"

#include <algorithm>

#include "base/shapes.h"
#include "runtime/backend/storage.h"

namespace fragflow {

Tracing& tracing() {
  thread_local Tracing state;
  return state;
}

Tensor make_symbol(const TensorType& type, const std::optional<Backend>& backend) {
  check_elements("a tensor's shape", type.shape);  // Ops work out a symbol's strides as ints, as for any tensor.
  return TensorData::make({backend ? Engine::of(*backend).shared_from_this() : nullptr, type.shape, type.dtype,
                           type.width, TensorData::Place::graph});
}

bool is_symbol(const Tensor& tensor) {
  return tensor.defined() && TensorData::of(tensor).place == TensorData::Place::graph;
}

bool is_watched(const Tensor& tensor) {
  Engine* engine = tensor.defined() ? TensorData::of(tensor).engine.get() : nullptr;
  if (engine == nullptr) return false;
  const std::lock_guard lock{engine->mutex};
  return std::ranges::any_of(engine->tapes, [&](const Recorder* tape) { return tape->is_watching(tensor); });
}

}  // namespace fragflow
