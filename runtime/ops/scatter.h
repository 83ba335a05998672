#pragma once

#include "runtime/core/op_def.h"

namespace fragflow {

struct BincountAttrs {
  int size = 0;
  bool binary_output = false;
};
void fields(AttrReader& in, BincountAttrs& attrs);
extern const OpDef kDenseBincount;

}  // namespace fragflow
