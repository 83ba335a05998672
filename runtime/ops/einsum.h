#pragma once

#include <string>
#include <vector>

#include "runtime/core/op_def.h"

namespace fragflow {

struct EinsumAttrs {
  std::string equation;
};
extern const OpDef kEinsum;

/// One lower-case letter for each axis of each operand, and last of the result. There are 26 at most.
std::vector<std::string> einsum_letters(const std::string& equation, const Tensors& operands);

}  // namespace fragflow
