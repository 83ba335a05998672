#pragma once

#include <algorithm>

#include "fragflow/gpgpu_program.h"
#include "programs/tuning.h"

// Windowed programs see an image as a volume of depth 1, and a volume as lines: `[batch * depth * height, width, C]`.

namespace fragflow {

/// The geometry of an image op as that of a volume op. The shapes keep their rank.
Conv3DInfo as_volume(const Conv2DInfo& conv);

inline int taps_of(const Conv3DInfo& conv) { return conv.filter_size[0] * conv.filter_size[1] * conv.filter_size[2]; }

/// Whether every axis has this number.
inline bool is_all(const Extent3& extent, int value) { return std::count(extent.begin(), extent.end(), value) == 3; }

/// An image or volume as `[lines, width, channels]`.
Shape as_lines(const Shape& shape);

enum class Direction {
  forward,   ///< An output gathers the inputs in its window.
  backward,  ///< An input gathers the outputs whose windows cover it.
};

/// How a fragment visits the taps that reach its block of neighbouring columns.
///
/// Each step fetches some columns of one line of the source, into slots. A narrow window takes a whole line of taps in
/// a step, so that neighbouring outputs share slots; any other takes one tap. A long walk is split into parts, whose
/// results follow each other in the output.
///
/// The GLSL that it gives a program:
///   Walk begin_walk()               the fragment's place, and its steps from `first` up to `last`
///   Step take_step(Walk, int)       a step's source line, first column and first tap
///   slot_column(Step, q), slot_inside(Step, q), slot_row(x, Step, q)
///   REACHES(n, j), SLOT(n, j)       whether tap j of the step reaches texel n of the block, and from which slot
///   $slots, $taps                   how many of each a step has
class WindowWalk {
 public:
  /// The walk of a program of the kind `Tuning::windows`.
  WindowWalk(const Conv3DInfo& conv, Direction direction, const Tuning& tuning)
      : WindowWalk{conv, direction, tuning, tuning.windows} {}
  /// `step_iterations` is what the program loops within a step, and `copies` how often it repeats the parts itself.
  WindowWalk(const Conv3DInfo& conv, Direction direction, const Tuning& tuning, const Blocking& kind,
             int step_iterations = 0, int copies = 1);

  const Conv3DInfo& conv() const { return conv_; }
  bool is_backward() const { return direction_ == Direction::backward; }
  /// The shapes of the tensor that is gathered from, and of the one that is made.
  const Shape& source_shape() const { return is_backward() ? conv_.out_shape : conv_.in_shape; }
  const Shape& target_shape() const { return is_backward() ? conv_.in_shape : conv_.out_shape; }
  /// The number of results to combine, copies included.
  int parts() const { return split_.parts * copies_; }
  /// The fragments that one part takes.
  std::int64_t fragments() const;

  /// An input of the source's shape, for `slot_row`.
  ProgramInput source(std::string name) const;

  /// Completes a program: adds the stage, the output, the work, and the walk's code and parameters.
  ProgramSpec complete(ProgramSpec spec) const;

 private:
  /// Step i of an axis reads source cell `origin + i * source_step` through tap `first tap + i * tap_step`.
  struct Axis {
    int steps = 1;
    int source_step = 1;
    int tap_step = 1;
    /// Backward: gcd(stride, dilation), and the inverse of `dilation / gcd` modulo `tap_step`.
    int gcd = 1;
    int inverse = 0;
  };

  Axis plan_axis(int axis) const;
  void plan_columns(const Blocking& kind);

  Conv3DInfo conv_;
  Direction direction_;
  Stage stage_;
  int step_iterations_;
  int copies_;
  std::array<Axis, 3> axes_;
  int block_ = 1;
  int taps_ = 1;
  int slots_ = 1;
  /// Tap j reaches texel n if `n * reach[0] + j * reach[1] + reach[2]` is a multiple of `reach[3]`: the slot's.
  std::array<int, 4> reach_{1, 0, 0, 1};
  int slot_spacing_ = 1;
  /// Backward, in blocks: the first slot's column less `first column / stride`.
  int column_offset_ = 0;
  /// Whether the first slot's column is always the same modulo four, and which it is then.
  bool has_phase_ = false;
  int phase_ = 0;
  Split split_;
};

}  // namespace fragflow
