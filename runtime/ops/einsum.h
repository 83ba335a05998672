#pragma once

#include <string>

#include "runtime/core/op_def.h"

namespace fragflow {

struct EinsumAttrs {
  std::string equation;
};
extern const OpDef kEinsum;

}  // namespace fragflow
