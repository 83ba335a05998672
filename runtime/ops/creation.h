#pragma once

#include "runtime/core/op_def.h"

namespace fragflow {

struct FillAttrs {
  Shape shape;
  double value = 0;
  DType dtype = DType::float32;
};
void fields(AttrReader& in, FillAttrs& attrs);
extern const OpDef kFill;

struct RangeAttrs {
  double start = 0;
  double stop = 0;
  double step = 1;
  DType dtype = DType::float32;
};
void fields(AttrReader& in, RangeAttrs& attrs);
extern const OpDef kRange;

extern const OpDef kZerosLike;
extern const OpDef kOnesLike;

}  // namespace fragflow
