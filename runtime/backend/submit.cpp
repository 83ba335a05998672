#include "runtime/backend/submit.h"

#include <chrono>

#include "base/errors.h"
#include "base/shapes.h"

namespace fragflow {
namespace {

/// With this many times less work than the budget, a submission is too short to need timing.
constexpr int kUntimedShare = 8;

void draw_queued(Engine& engine, const Submission& submission, const gl::Area& area, std::int64_t work,
                 std::int64_t budget) {
  if (engine.unflushed_work + work > budget) {
    engine.context.flush();
    engine.unflushed_work = 0;
  }
  submission.draw(area);
  engine.unflushed_work += work;
  if (engine.tuning.flushes_each_draw) engine.context.flush();
}

/// Whether the draw ended well before the watchdog could have struck.
bool draw_in_time(Engine& engine, const Submission& submission, const gl::Area& area) {
  engine.context.finish();
  engine.unflushed_work = 0;
  submission.draw(area);
  engine.context.flush();  // What the driver still had to compile does not count.
  const auto start = std::chrono::steady_clock::now();
  engine.context.finish();
  return std::chrono::steady_clock::now() - start < std::chrono::milliseconds{engine.tuning.silent_watchdog_ms * 3 / 4};
}

}  // namespace

void submit(Engine& engine, const Submission& submission, const gl::Area& area) {
  Tuning& tuning = engine.tuning;
  const int grain = submission.grain;
  const std::int64_t work = submission.work_per_cell * area.width * area.height;
  const bool can_split = area.height > grain || area.width > grain;
  if (work <= tuning.work_per_submission || !can_split) {
    const std::int64_t untimed = tuning.work_per_submission / (tuning.silent_watchdog_ms == 0 ? 1 : kUntimedShare);
    if (tuning.silent_watchdog_ms == 0 || work <= untimed) return draw_queued(engine, submission, area, work, untimed);
    if (draw_in_time(engine, submission, area)) return;
    if (!can_split) {
      throw device_error("the smallest part of a draw takes the {} ms after which this GPU's watchdog kills it",
                         tuning.silent_watchdog_ms);
    }
    tuning.work_per_submission = std::min(tuning.work_per_submission, work / 4);
  }
  const bool splits_rows = area.height > grain;
  int gl::Area::*const start = splits_rows ? &gl::Area::y : &gl::Area::x;
  int gl::Area::*const length = splits_rows ? &gl::Area::height : &gl::Area::width;
  gl::Area first = area;
  gl::Area second = area;
  first.*length = ceil_div(area.*length, 2 * grain) * grain;
  second.*start += first.*length;
  second.*length -= first.*length;
  submit(engine, submission, first);
  submit(engine, submission, second);
}

}  // namespace fragflow
