#include <utility>

#include "fragflow/layers.h"
#include "fragflow/nn.h"
#include "fragflow/optimizers.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

template <typename Handle>
Handle moved_from(Handle handle) {
  const Handle taker = std::move(handle);
  return handle;  // NOLINT(bugprone-use-after-move)
}

Model small_model() { return sequential(gpu(), {.name = "x", .shape = Shape{-1, 2}}, {Layer{"ReLU"}}); }

TEST_CASE("a backend or a model that was moved from is an error", "[errors]") {
  const Backend backend = moved_from(gpu());
  CHECK(refuses([&] { backend.zeros({2}); }, {"a Backend was moved from"}));
  CHECK(refuses([&] { backend.tensor({1}, {1.0F}); }, {"a Backend was moved from"}));
  CHECK(refuses([&] { backend.device(); }, {"a Backend was moved from"}));
  CHECK(refuses([&] { backend.statistics(); }, {"a Backend was moved from"}));
  CHECK(refuses([&] { backend.set_seed(1); }, {"a Backend was moved from"}));
  CHECK(refuses([&] { backend.finish(); }, {"a Backend was moved from"}));

  const Model model = moved_from(small_model());
  CHECK(refuses([&] { model(gpu().ones({1, 2})); }, {"a Model was moved from"}));
  CHECK(refuses([&] { model.summary(); }, {"a Model was moved from"}));
  CHECK(refuses([&] { small_model().then(model); }, {"a Model was moved from"}));
}

TEST_CASE("a variable or an optimizer that was moved from is an error", "[errors]") {
  const Variable variable = moved_from(Variable{gpu().ones({2}), "w"});
  CHECK(variable.name().empty());
  CHECK(refuses([&] { variable.value(); }, {"a Variable was moved from"}));
  CHECK(refuses([&] { variable.assign(gpu().ones({2})); }, {"a Variable was moved from"}));

  const Optimizer optimizer = moved_from(Adam{});
  CHECK(optimizer.steps() == 0);
  CHECK(refuses([&] { optimizer.step({}); }, {"an Optimizer was moved from"}));
  CHECK(refuses([&] { optimizer.learning_rate(); }, {"an Optimizer was moved from"}));
}

TEST_CASE("a module, a layer or a symbol that was moved from is an error", "[errors]") {
  const nn::Module place = moved_from(nn::Module{gpu()});
  CHECK(refuses([&] { place.variables(); }, {"a Module was moved from"}));
  CHECK(refuses([&] { nn::BatchNorm(place / "norm", 2); }, {"a Module was moved from"}));

  const Symbol input{{.name = "x", .shape = Shape{-1, 2}}};
  const Layer layer{"ReLU"};
  CHECK(refuses([&] { moved_from(layer)(input); }, {"a Layer was moved from"}));
  CHECK(refuses([&] { Layer("TimeDistributed", {}, {moved_from(layer)}); }, {"a Layer was moved from"}));
  CHECK(refuses([&] { layer(moved_from(input)); }, {"a Symbol was moved from"}));
  CHECK(refuses([&] { functional(gpu(), {moved_from(input)}, {input}); }, {"a Symbol was moved from"}));
  CHECK(refuses([&] { functional(gpu(), {input}, {moved_from(input)}); }, {"a Symbol was moved from"}));
}

}  // namespace
}  // namespace fragflow::test
