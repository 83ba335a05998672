#pragma once

#include <vector>

#include "fragflow/shaping.h"
#include "programs/index_map.h"
#include "runtime/core/op_def.h"

namespace fragflow {

/// Both lists may be shorter than the rank. A size of -1, or none, means "to the end".
struct SliceAttrs {
  std::vector<int> begin;
  std::vector<int> size;
};
void fields(AttrReader& in, SliceAttrs& attrs);
extern const OpDef kSlice;

struct StridedSliceAttrs : StridedSliceOptions {};
void fields(AttrReader& in, StridedSliceAttrs& attrs);
extern const OpDef kStridedSlice;

struct ConstantPadAttrs {
  Paddings paddings;
  double value = 0;
};
void fields(AttrReader& in, ConstantPadAttrs& attrs);
extern const OpDef kPad;

struct MirrorPadAttrs {
  Paddings paddings;
  MirrorMode mode = MirrorMode::reflect;

  /// The positions at each end that have no mirror image.
  int skipped() const { return mode == MirrorMode::reflect ? 1 : 0; }
};
void fields(AttrReader& in, MirrorPadAttrs& attrs);
extern const OpDef kMirrorPad;

/// Checks the paddings, and gives the map that adds them. Lengths may be unknown.
IndexMap padding_map(const Shape& shape, const Paddings& paddings);

}  // namespace fragflow
