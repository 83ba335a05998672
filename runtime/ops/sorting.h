#pragma once

#include "runtime/core/op_def.h"

namespace fragflow {

struct TopKAttrs {
  int k = 1;
};
void fields(AttrReader& in, TopKAttrs& attrs);
/// Gives the values, and their indices.
extern const OpDef kTopK;

}  // namespace fragflow
