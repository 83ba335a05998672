#pragma once

#include <optional>
#include <vector>

#include "runtime/core/op_def.h"

namespace fragflow {

/// In a model that is traced with unknown lengths, any number of lengths may be -1.
struct TargetShapeAttrs {
  Shape shape;
};
void fields(AttrReader& in, TargetShapeAttrs& attrs);
extern const OpDef kReshape;
extern const OpDef kBroadcastTo;

struct ExpandDimsAttrs {
  int dim = 0;
};
void fields(AttrReader& in, ExpandDimsAttrs& attrs);
extern const OpDef kExpandDims;

struct SqueezeAttrs {
  std::vector<int> axes;  ///< All of length 1 if empty.
};
extern const OpDef kSqueeze;

struct TransposeAttrs {
  std::vector<int> perm;  ///< The axes reversed if empty. Entries may be negative.
};
void fields(AttrReader& in, TransposeAttrs& attrs);
extern const OpDef kTranspose;

struct TileAttrs {
  std::vector<int> reps;
};
void fields(AttrReader& in, TileAttrs& attrs);
extern const OpDef kTile;

struct ReverseAttrs {
  std::optional<std::vector<int>> dims;  ///< All axes if absent.
};
void fields(AttrReader& in, ReverseAttrs& attrs);
extern const OpDef kReverse;

/// Moves the elements on each of `axes` ahead by its shift, and those that pass the end to the start. A shift may be
/// negative, and those of a repeated axis add up.
Tensor roll(const Tensor& x, const std::vector<int>& shifts, const std::vector<int>& axes);

}  // namespace fragflow
