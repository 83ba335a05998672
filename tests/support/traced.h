#pragma once

#include "fragflow/fragflow.h"
#include "runtime/training/fused_backward.h"
#include "tests/support/support.h"

namespace fragflow::test {

/// A loss to which every element matters in its own way.
inline Tensor probing_loss(const Tensors& outputs) {
  Tensors terms;
  for (const Tensor& y : outputs) terms.push_back(sum(y * random_floats(y.shape(), 77, -1, 1, y.backend())));
  return add_n(terms);
}

/// The gradients of that loss as `fit` gets them, if it can fuse the model's backward pass.
inline std::optional<ValueAndGrad> fused_gradients(const Model& model, const Tensors& inputs) {
  const Backend::Scope scope{model.backend()};
  RunContext context{.training = true};
  return FusedBackward{model.trainable_variables()}.run(
      Executor::of(model).make_call({inputs}, {}, context), context,
      [](const Tensors& results, const Tensors& /*penalties*/) { return probing_loss(results); });
}

inline CheckResult same_gradients(const ValueAndGrad& actual, const ValueAndGrad& expected) {
  const Tolerance tolerance{.rtol = 1e-4, .atol = 1e-4};
  CheckResult result = all_close(actual.value, expected.value, tolerance);
  REQUIRE(actual.gradients.size() == expected.gradients.size());
  for (std::size_t i = 0; result && i < expected.gradients.size(); ++i) {
    result = all_close(actual.gradients[i].value, expected.gradients[i].value, tolerance);
    if (!result) result.failure.insert(0, "the gradient of " + expected.gradients[i].variable.name() + ": ");
  }
  return result;
}

/// Holds a traced model to the function that it was made from, in training mode: on a tape, and fused if it should.
inline void check_against_eager(const Model& model, const Tensors& inputs, const std::function<Tensors()>& eager,
                                bool fuses = true) {
  const std::vector<Variable> variables = model.trainable_variables();
  const auto seeded = [&](const auto& work) {
    model.backend().set_seed(5);
    return work();
  };
  const auto differentiated = [&](const std::function<Tensors()>& outputs) {
    return seeded([&] { return value_and_grad([&] { return probing_loss(outputs()); }, variables); });
  };
  const ValueAndGrad expected = differentiated(eager);
  CHECK(same_gradients(differentiated([&] { return model.run(inputs, {.training = true}); }), expected));
  const std::optional<ValueAndGrad> fused = seeded([&] { return fused_gradients(model, inputs); });
  CHECK(fused.has_value() == fuses);
  if (fused) CHECK(same_gradients(*fused, expected));
}

inline Model saved_and_reloaded(const Model& model) {
  const TemporaryFolder folder;
  model.save(folder / "model");
  return Model::load(model.backend(), folder / "model");
}

}  // namespace fragflow::test
