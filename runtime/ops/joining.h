#pragma once

#include <optional>
#include <vector>

#include "runtime/core/op_def.h"

namespace fragflow {

struct JoinAttrs {
  int axis = 0;
};
void fields(AttrReader& in, JoinAttrs& attrs);
extern const OpDef kConcat;
extern const OpDef kPack;
extern const OpDef kUnpack;

struct SplitAttrs {
  std::optional<int> count;  ///< Of equal parts, in place of `sizes`.
  std::vector<int> sizes;
  int axis = 0;
};
void fields(AttrReader& in, SplitAttrs& attrs);
extern const OpDef kSplit;

}  // namespace fragflow
