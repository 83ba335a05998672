#include "runtime/formats/common/integers.h"

#include <algorithm>
#include <string>

#include "base/errors.h"
#include "fragflow/elementwise.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/core/recorder.h"
#include "runtime/graph/staging.h"
#include "runtime/ops/reduce.h"

namespace fragflow {

Tensor wrapped_integers(const Tensor& x, int bits, bool is_unsigned) {
  const int count = 1 << bits;
  return is_unsigned ? mod(x, count) : mod(x + count / 2, count) - count / 2;
}

Tensor checked_integers(const Tensor& x, const Tensor& fits, std::string_view type_name) {
  const auto check = [name = std::string{type_name}](const Tensor& verdict) {
    if (!is_true(verdict)) throw unimplemented("a value of type {} does not fit int32, in which it is held", name);
  };
  const Tensor verdict = fits.rank() == 0 ? fits : all(fits);
  if (tracing().recorder == nullptr) {
    check(verdict);
    return x;
  }
  if (is_on_host(verdict) && is_true(verdict)) return x;
  return with_effect(x, {verdict}, [check](const Tensors& operands, RunContext&) { check(operands[0]); });
}

Tensor truncated(const Tensor& x) { return where(x < 0, ceil(x), floor(x)); }

const Tensor& checked_divisor(const Tensor& b) {
  if (is_on_host(b) && std::ranges::count(host_values(b).ints, 0) > 0) {
    throw invalid_argument("the divisor has a 0, expected none in a division of integers");
  }
  return b;
}

Tensor truncated_quotient(const Tensor& a, const Tensor& b) {
  if (a.dtype() != DType::int32) return truncated(a / b);
  const Tensor below = floor_divide(a, checked_divisor(b));
  return below + cast(logical_and(below < 0, mod(a, b) != 0), DType::int32);
}

Tensor truncated_remainder(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::int32) return a - truncated_quotient(a, b) * b;
  return mod(abs(a), abs(b)) * sign(a);
}

// In two steps, since int32 does not hold 2^31.
Tensor shifted_right(const Tensor& x, const Tensor& count) {
  const Tensor first = floor_divide(count, 2);
  return floor_divide(floor_divide(x, pow(2, first)), pow(2, count - first));
}

// The sum may not fit, so this adds up quotients and remainders by the count. The mean of the remainders is guessed in
// floats, and put right by a sum that wraps round.
Tensor mean_in_dtype(const Tensor& x, const Axes& axes, bool keep_dims) {
  constexpr int kMostIntegers = 1 << 25;
  if (x.dtype() != DType::int32) return mean(x, axes, keep_dims);
  const int count = std::max(ReducedAxes{x.shape(), axes}.count(), 1);
  if (count > kMostIntegers) {
    throw resource_exhausted("a mean of {} integers is past the limit of {}", count, kMostIntegers);
  }
  const Tensor rest = mod(x, count);
  const Tensor guess = cast(sum(cast(rest, DType::float32), axes, keep_dims) / count, DType::int32);
  const Tensor left = sum(rest, axes, keep_dims) - guess * count;
  const Tensor below = sum(floor_divide(x, count), axes, keep_dims) + guess + floor_divide(left, count);
  return below + cast(logical_and(below < 0, mod(left, count) != 0), DType::int32);
}

}  // namespace fragflow
