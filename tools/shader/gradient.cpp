#include "tools/shader/gradient.h"

#include <algorithm>
#include <ostream>

#include "base/errors.h"
#include "fragflow/autodiff.h"

namespace fragflow::tools {
namespace {

/// Each element that is tried costs two runs, so a small input is tried everywhere and a large one at a few places.
int elements_to_try(std::int64_t input, std::int64_t output) {
  constexpr std::int64_t kWork = 1 << 20;
  const std::int64_t affordable = kWork / std::max({input, output, std::int64_t{1}});
  return static_cast<int>(std::min(input, std::clamp<std::int64_t>(affordable, GradientCheckOptions{}.samples, 512)));
}

}  // namespace

CheckResult check_gradient_shader(UserShader& forward, UserShader& gradient, const NamedTensors& inputs,
                                  const std::string& input, std::ostream& out) {
  const std::string title = fmt::format("{}, the gradient for {},", gradient.spec.name, input);
  if (!inputs.contains(input)) throw invalid_argument("{} is for no input: name one, as in NAME=FILE", title);
  if (inputs.contains("dy")) throw invalid_argument("{} reads dy, so no input may have that name", title);
  const Tensor& x = inputs.at(input);
  if (x.dtype() != DType::float32 || x.elements() == 0 || forward.spec.output.dtype != DType::float32) {
    throw invalid_argument("{} has an input of {}{} and an output of {}, expected values of float32", title, x.dtype(),
                           x.shape(), forward.spec.output.dtype);
  }
  gradient.spec.output.shape = x.shape();

  const auto with_input = [&](const Tensors& moved) {
    NamedTensors all = inputs;
    all[input] = moved[0];
    return all;
  };
  const auto run_forward = [&](const Tensors& moved) { return forward.run(x.backend(), with_input(moved)); };
  const auto run_backward = [&](const Tensor& dy, const Tensors& moved, const Tensor& y) {
    NamedTensors all = with_input(moved);
    all.insert({{"dy", dy}, {"y", y}});
    return gradient.run(x.backend(), all);
  };
  const int samples = elements_to_try(x.elements(), forward.spec.output.shape.elements());
  const CheckResult result =
      check_gradients([&](const Tensors& moved) { return custom_gradient(run_forward, moved, {run_backward}); }, {x},
                      {.samples = samples});
  // The only input has a name here, which the title gives.
  if (!result)
    return {fmt::format("{} is wrong {}", title, result.failure.substr(std::string_view{"input 0 "}.size()))};
  out << fmt::format("{} agrees with finite differences at {} of {} elements\n", title, samples, x.elements());
  return result;
}

}  // namespace fragflow::tools
