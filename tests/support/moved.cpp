#include "tests/support/moved.h"

#include "fragflow/autodiff.h"

namespace fragflow::test {

Array moved(const Tensor& x, const Shape& shape, double fill, const std::function<Index(const Index&)>& source) {
  const Array values{x};
  Array result{shape, fill};
  for_each_index(shape, [&](const Index& at) {
    const Index from = source(at);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (from[axis] < 0 || from[axis] >= values.shape[axis]) return;
    }
    result[at] = values[from];
  });
  return result;
}

CheckResult has_two_gradients(const std::function<Tensor(const Tensor&)>& op, const Tensor& x) {
  const GradientCheckOptions options{.samples = 8};
  const auto backward = [&](const Tensors& dy) {
    return vjp([&](const Tensors& in) { return Tensors{op(in[0])}; }, {x}, dy)[0];
  };
  const CheckResult first = check_gradients([&](const Tensors& in) { return op(in[0]); }, {x}, options);
  return first ? check_gradients(backward, {random_floats(op(x).shape(), 99, -1, 1, x.backend())}, options) : first;
}

}  // namespace fragflow::test
