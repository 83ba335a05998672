#include "runtime/backend/engine.h"

#include <utility>

#include "base/errors.h"
#include "runtime/backend/storage.h"
#include "runtime/backend/tuning_choice.h"

namespace fragflow {
namespace {

/// The engine whose context this thread has entered. Another engine's scope takes over until this one's next.
thread_local Engine* entered_engine = nullptr;

const BackendOptions& checked_options(const BackendOptions& options) {
  if (options.memory_limit < 0) throw invalid_argument("memory_limit is {}, expected 0 or more", options.memory_limit);
  if (options.max_texture_size != 0 && options.max_texture_size < kLeastTextureWidth) {
    throw invalid_argument("max_texture_size is {}, expected 0, or {} or more", options.max_texture_size,
                           kLeastTextureWidth);
  }
  if (options.max_draw_buffers < 0) {
    throw invalid_argument("max_draw_buffers is {}, expected 0 or more", options.max_draw_buffers);
  }
  return options;
}

}  // namespace

Engine::Engine(const BackendOptions& options)
    : options{checked_options(options)},
      context{options},
      pool{context, options.memory_limit},
      programs{context, options.dump_shaders} {
  ChosenTuning chosen = choose_tuning(options, context.capabilities());
  tuning = chosen.tuning;
  tuning_source = std::move(chosen.source);
}

void Engine::enter() {
  std::unique_lock lock{mutex};
  if (entered_engine != this) {
    if (Engine* other = std::exchange(entered_engine, nullptr)) other->context.leave();
    context.enter();
    entered_engine = this;
  }
  ++scope_depth_;
  lock.release();
}

void Engine::leave() noexcept {
  if (--scope_depth_ == 0 && entered_engine == this) {
    context.leave();
    entered_engine = nullptr;
  }
  mutex.unlock();
}

// A driver's threads crash if they still draw or compile while the exit destroys its static objects.
void Engine::finish_before_exit() noexcept {
  // An exit from within a scope may be a signal's, in the middle of a GL call.
  if (entered_engine != nullptr) return;
  const std::unique_lock lock{mutex, std::try_to_lock};
  if (lock) context.settle();
}

}  // namespace fragflow
