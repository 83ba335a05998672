#pragma once

#include "tests/support/support.h"
#include "tools/selftest/twin_ops.h"

namespace fragflow::test {

/// A tensor of the test's choosing, as an operand of the self-test's references. It has no gradient.
inline twin::Twin twin_of(const Tensor& tensor) {
  const Array array{tensor};
  return {tensor, array.shape, {array.values.begin(), array.values.end()}};
}

inline Array host_half(const twin::Twin& result) {
  Array array{result.shape};
  for (std::size_t i = 0; i < array.values.size(); ++i) array.values[i] = result.values[i].value;
  return array;
}

inline CheckResult halves_match(const twin::Twin& result) { return matches(result.tensor, host_half(result)); }

}  // namespace fragflow::test
