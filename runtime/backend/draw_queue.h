#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <string_view>

#include "runtime/backend/pending_draw.h"

namespace fragflow {

/// Spreads work over slices of time. Ops that are recorded only queue their draws, which are then given to the GPU in
/// pieces that fit. What a piece takes is known from the first time that it ran, so only that first time waits.
///
/// All but the destructor needs a scope, with `Engine::queue` pointing here.
class DrawQueue {
 public:
  explicit DrawQueue(Engine& engine) : engine_{engine} {}
  ~DrawQueue();
  DrawQueue(const DrawQueue&) = delete;
  DrawQueue& operator=(const DrawQueue&) = delete;

  /// Whatever the budget, the first thing that a slice is asked to do is done.
  void begin_slice(Milliseconds budget);

  /// Gives queued draws to the GPU while the budget lasts. False if some are left for the next slice.
  bool drain();
  /// Calls `work`, which queues draws. Where `work` would have to wait, an exception stops it, the draws that nobody
  /// needs are dropped, and the result is false: record the same work again in the next slice.
  bool record(const std::function<void()>& work);

  /// During `record`, these three stop the work: if there is no time for a further shader, if the driver is still
  /// compiling one, or if a read-back would wait for much of what the GPU was given.
  void before_compiling();
  void before_waiting_for(const gl::Program& program) const;
  void before_reading();

  /// Queues a draw. Draws with the same `program_key` and size share their timings.
  void add(DrawCall call, std::string_view program_key, const Storages& sources, const Storages& outputs);

 private:
  struct Queued {
    std::shared_ptr<PendingDraw> draw;
    /// Its key in `Engine::draw_times`.
    std::uint64_t key;
  };

  Milliseconds elapsed() const { return std::chrono::steady_clock::now() - start_; }
  bool is_over() const { return !is_fresh_ && elapsed() >= budget_; }
  /// Each of these two gives false, and does nothing, if the slice has no room for it.
  bool time_piece(PendingDraw& draw, DrawTime& time);
  bool draw_piece(PendingDraw& draw, const DrawTime& time);
  void drop_queued();

  Engine& engine_;
  std::deque<Queued> queued_;
  std::chrono::steady_clock::time_point start_;
  Milliseconds budget_{};
  /// Whether this slice has done nothing yet.
  bool is_fresh_ = true;
  /// The expected GPU time of the pieces that this slice has drawn.
  Milliseconds given_{};
  /// The same for all pieces since the GPU was last known to be idle.
  Milliseconds outstanding_{};
  /// Set while a read-back is put off until the GPU has caught up.
  std::shared_ptr<gl::Fence> fence_;
  /// The shaders that the work being recorded has started, in all its tries.
  std::size_t compiles_ = 0;
};

}  // namespace fragflow
