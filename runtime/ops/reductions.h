#pragma once

#include "fragflow/reduce.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct ReduceAttrs {
  Axes axes = Axes::all();
  bool keep_dims = false;
};
extern const OpDef kSum;
extern const OpDef kMean;
extern const OpDef kProd;
extern const OpDef kMax;
extern const OpDef kMin;
extern const OpDef kAll;
extern const OpDef kAny;

struct ArgReduceAttrs {
  int axis = 0;
};
extern const OpDef kArgMax;
extern const OpDef kArgMin;

struct ScanAttrs {
  int axis = 0;
  ScanOptions options{};
};
extern const OpDef kCumsum;
extern const OpDef kCumprod;

}  // namespace fragflow
