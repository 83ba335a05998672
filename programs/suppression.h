#pragma once

#include "fragflow/gpgpu_program.h"
#include "fragflow/image.h"

// Non-max suppression in rounds. Each round keeps the best box that is left in each list, and then lowers the others.
// Scores are held as ordered ints, the keys, so that comparing them is exact on every driver.

namespace fragflow {

/// Takes scores `[lists, boxes]` to keys. A score that does not count gets the lowest.
class ScoreKeysProgram final : public GPGPUProgram {
 public:
  ScoreKeysProgram(const Shape& scores, float threshold);
};

/// The best of each part of a list, as `[lists, parts, 2]`: its key and its index. Of equals, the first wins.
class BestKeysProgram final : public GPGPUProgram {
 public:
  BestKeysProgram(const Shape& keys, int texels_per_part);
};

/// Takes the parts' best and the winners so far, `[lists, rounds, 2]`, and fills in one more round.
class KeepWinnerProgram final : public GPGPUProgram {
 public:
  KeepWinnerProgram(const Shape& parts, const Shape& winners, int round);
};

/// Takes the keys, the winners and the boxes, and gives the keys after a round's winner has suppressed its neighbours.
/// The boxes are `[images, boxes, sets, 4]`. An image has several lists, which share one set or have one each.
class SuppressProgram final : public GPGPUProgram {
 public:
  SuppressProgram(const Shape& keys, const Shape& boxes, int round, const NonMaxSuppressionOptions& options,
                  bool drops_at_threshold);
};

/// Takes the winners to `[lists, count]`: their indices and then -1, or for float32 their scores and then 0.
class ListWinnersProgram final : public GPGPUProgram {
 public:
  ListWinnersProgram(const Shape& winners, int count, DType dtype);
};

}  // namespace fragflow
