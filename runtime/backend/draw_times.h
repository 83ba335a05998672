#pragma once

#include <chrono>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace fragflow {

using Milliseconds = std::chrono::duration<double, std::milli>;

/// How long the pieces of one draw take. A small piece leaves a part of the device idle, so time is not in proportion
/// to size. But a piece takes no longer than a larger one, or than several smaller ones that add up to it.
class DrawTime {
 public:
  /// Whether it has been timed whole, or in pieces large enough.
  bool is_known() const { return is_known_; }
  /// The size of piece to time next, of a draw that has `strips` and is never cut finer than `least`.
  int piece_to_time(int least, int strips, Milliseconds budget) const;
  void add(int piece, Milliseconds time, int strips, Milliseconds budget);

  /// An upper bound on the time that a piece of this many strips takes.
  Milliseconds of(int piece) const;
  /// The largest piece of up to `most` strips that is sure to fit, or 0.
  int largest_within(Milliseconds time, int most) const;

 private:
  struct Sample {
    int piece;
    Milliseconds time;
  };

  /// The smallest first.
  std::vector<Sample> samples_;
  bool is_known_ = false;
};

/// The times of a backend's draws, by a hash of each one's program and size. When it is full, it forgets them all.
class DrawTimes {
 public:
  DrawTime& operator[](std::uint64_t key);

 private:
  std::unordered_map<std::uint64_t, DrawTime> times_;
};

}  // namespace fragflow
