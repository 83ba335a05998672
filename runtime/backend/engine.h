#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/handles.h"
#include "fragflow/backend.h"
#include "gl/context.h"
#include "platform/process.h"
#include "programs/tuning.h"
#include "runtime/backend/draw_times.h"
#include "runtime/backend/program_cache.h"
#include "runtime/backend/texture_pool.h"

namespace fragflow {

class DrawQueue;
class Recorder;
class Rehearsal;

/// The state behind a `Backend`. All that is not const may be touched only inside a `Backend::Scope`.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  explicit Engine(const BackendOptions& options);

  static Engine& of(const Backend& backend) { return held_by(backend.engine_, "a Backend"); }
  Backend backend() { return Backend{shared_from_this()}; }

  /// The two ends of a scope. Scopes nest, also those of different backends.
  void enter();
  void leave() noexcept;

  const BackendOptions options;
  gl::Context context;
  /// Where the tuning comes from, in words.
  std::string tuning_source;
  /// Another may be put here between ops: programs read any layout.
  Tuning tuning;
  TexturePool pool;
  ProgramCache programs;

  /// Held by each scope. Alone, it guards what needs no GL.
  platform::ForkAwareMutex mutex;
  /// The counts of draws and transfers.
  Statistics counts;
  /// The work drawn since the last flush, in the units of `Tuning::work_per_submission`.
  std::int64_t unflushed_work = 0;
  /// Set under `rehearse`.
  Rehearsal* rehearsal = nullptr;
  /// Set while a run that is spread over frames advances.
  DrawQueue* queue = nullptr;
  DrawTimes draw_times;
  /// Set under `Backend::profile`.
  std::vector<ProgramTime>* profile = nullptr;
  /// The layer or node that a model is running, for the profile. Empty outside a model.
  std::string_view draw_label;
  std::uint64_t seed = 0;
  /// The tapes that are recording, outermost first.
  std::vector<Recorder*> tapes;

 private:
  void finish_before_exit() noexcept;

  int scope_depth_ = 0;
  platform::ExitHook exit_hook_{[this] { finish_before_exit(); }};
};

}  // namespace fragflow
