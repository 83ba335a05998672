#include "runtime/backend/draw_queue.h"

#include <algorithm>

#include "base/shapes.h"

namespace fragflow {
namespace {

struct RecordingStopped {};

/// A smaller piece takes about as long to start as to draw.
constexpr std::int64_t kLeastPieceWork = 1 << 16;
/// Work with more shaders could lose them from the cache between its tries, and never end.
constexpr std::size_t kMostSpreadCompiles = ProgramCache::kCapacity / 2;

int least_piece(const DrawCall& call) {
  return static_cast<int>(std::min<std::int64_t>(ceil_div(kLeastPieceWork, call.work_per_strip()), call.strips()));
}

}  // namespace

DrawQueue::~DrawQueue() { drop_queued(); }

// From the back, each draw outlives those that read it, so no destructor calls a long chain of others.
void DrawQueue::drop_queued() {
  while (!queued_.empty()) queued_.pop_back();
}

void DrawQueue::begin_slice(Milliseconds budget) {
  start_ = std::chrono::steady_clock::now();
  budget_ = budget;
  is_fresh_ = true;
  given_ = {};
}

bool DrawQueue::drain() {
  for (; !queued_.empty(); queued_.pop_front()) {
    PendingDraw& draw = *queued_.front().draw;
    if (draw.strips_left() == 0) continue;
    // Another run may have left the repacking of a weight undone.
    for (const auto& source : draw.sources()) complete(*source);
    DrawTime& time = engine_.draw_times[queued_.front().key];
    while (draw.strips_left() > 0) {
      if (is_over() || !(time.is_known() ? draw_piece(draw, time) : time_piece(draw, time))) return false;
      is_fresh_ = false;
    }
  }
  return true;
}

bool DrawQueue::time_piece(PendingDraw& draw, DrawTime& time) {
  // Timing draws a piece twice, so it starts only in the first half of a slice.
  if (!is_fresh_ && 2 * (elapsed() + given_) > budget_) return false;
  const int strips = draw.call().strips();
  const int piece = time.piece_to_time(least_piece(draw.call()), strips, budget_);
  engine_.context.finish();
  outstanding_ = {};
  // The first time may include compiling, and the first touch of a texture's memory.
  Milliseconds shortest = Milliseconds::max();
  for (int round = 0; round < 2; ++round) {
    const Milliseconds before = elapsed();
    draw.try_strips(piece);
    engine_.context.finish();
    shortest = std::min(shortest, elapsed() - before);
  }
  time.add(piece, shortest, strips, budget_);
  return true;
}

bool DrawQueue::draw_piece(PendingDraw& draw, const DrawTime& time) {
  const int least = std::min(least_piece(draw.call()), draw.strips_left());
  // A driver that draws in the calling thread, or waits for an earlier draw, shows in the time that has passed.
  int piece = time.largest_within(budget_ - std::max(given_, elapsed()), draw.strips_left());
  if (piece < least && given_ > Milliseconds{}) return false;
  piece = std::max(piece, least);
  draw.draw_strips(piece);
  given_ += time.of(piece);
  outstanding_ += time.of(piece);
  return true;
}

bool DrawQueue::record(const std::function<void()>& work) {
  if (is_over()) return false;
  try {
    work();
  } catch (const RecordingStopped&) {
    // What outlives the try, such as a repacked weight, is still wanted.
    for (auto queued = queued_.rbegin(); queued != queued_.rend(); ++queued) {
      if (queued->draw->strips_left() == 0) queued->draw = nullptr;
    }
    std::erase_if(queued_, [](const Queued& queued) { return queued.draw == nullptr; });
    return false;
  } catch (...) {
    drop_queued();
    throw;
  }
  is_fresh_ = false;
  compiles_ = 0;
  return true;
}

void DrawQueue::before_compiling() {
  if (is_over() && compiles_ < kMostSpreadCompiles) throw RecordingStopped{};
  is_fresh_ = false;
  ++compiles_;
}

void DrawQueue::before_waiting_for(const gl::Program& program) const {
  if (compiles_ < kMostSpreadCompiles && engine_.context.is_still_linking(program)) throw RecordingStopped{};
}

void DrawQueue::before_reading() {
  // A wait of up to a quarter of the budget is accepted.
  if (fence_ == nullptr && 4 * outstanding_ > std::max(budget_, Milliseconds{}))
    fence_ = engine_.context.insert_fence();
  if (fence_ != nullptr && !engine_.context.has_passed(*fence_)) throw RecordingStopped{};
  fence_ = nullptr;
  outstanding_ = {};
}

void DrawQueue::add(DrawCall call, std::string_view program_key, const Storages& sources, const Storages& outputs) {
  constexpr std::uint64_t kOddFactor = 0x9e3779b97f4a7c15;
  std::uint64_t key = std::hash<std::string_view>{}(program_key);
  for (const std::int64_t size : {std::int64_t{call.strips()}, call.work_per_strip()}) key = (key ^ size) * kOddFactor;
  const auto draw = std::make_shared<PendingDraw>(engine_, std::move(call), sources, outputs);
  queued_.push_back({draw, key});
  for (const auto& output : outputs) output->pending = draw;
}

}  // namespace fragflow
