#include "runtime/backend/draw_times.h"

#include <algorithm>

namespace fragflow {
namespace {

/// The share of a budget that the largest timed piece should take: twice it still fits.
constexpr double kTimedShare = 0.4;
constexpr double kMostGrowth = 8;
constexpr std::size_t kMaxTimedDraws = 16'384;

}  // namespace

int DrawTime::piece_to_time(int least, int strips, Milliseconds budget) const {
  if (samples_.empty()) return least;
  const auto [piece, time] = samples_.back();
  return static_cast<int>(std::min<double>(strips, piece * std::clamp(budget * kTimedShare / time, 2.0, kMostGrowth)));
}

void DrawTime::add(int piece, Milliseconds time, int strips, Milliseconds budget) {
  constexpr Milliseconds kTick{0.001};
  samples_.push_back({piece, std::max(time, kTick)});
  is_known_ = piece == strips || 2 * time >= budget * kTimedShare;
}

Milliseconds DrawTime::of(int piece) const {
  Milliseconds least = Milliseconds::max();
  for (const Sample& sample : samples_)
    least = std::min(least, sample.time * std::max(1.0, 1.0 * piece / sample.piece));
  return least;
}

int DrawTime::largest_within(Milliseconds time, int most) const {
  double largest = 0;
  for (const Sample& sample : samples_) {
    if (sample.time <= time) largest = std::max(largest, sample.piece * (time / sample.time));
  }
  return static_cast<int>(std::min<double>(largest, most));
}

DrawTime& DrawTimes::operator[](std::uint64_t key) {
  if (times_.size() == kMaxTimedDraws && !times_.contains(key)) times_.clear();
  return times_[key];
}

}  // namespace fragflow
