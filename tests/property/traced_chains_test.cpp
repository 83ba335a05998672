#include <numeric>
#include <random>

#include "tests/support/traced.h"

namespace fragflow::test {
namespace {

using SequenceLink = std::function<Tensor(const Tensor&, nn::Mode)>;

/// Each takes `[batch, 6, 8]` to the same.
std::vector<std::pair<std::string, std::function<SequenceLink(const nn::Module&)>>> sequence_links() {
  using namespace indexing;
  using nn::Mode;
  using Place = const nn::Module&;
  const auto plain = [](auto block) -> SequenceLink { return [=](const Tensor& x, Mode) { return block(x); }; };
  const auto with_variable = [](Place place, const Shape& shape, auto use) -> SequenceLink {
    return [=, w = place.variable("w", random_floats(shape, 9))](const Tensor& x, Mode) { return use(x, w); };
  };
  return {
      {"dense",
       [=](Place at) {
         return plain([dense = nn::Dense{at, 8, 8}](const Tensor& x) { return x + gelu(dense(x)); });
       }},
      {"conv",
       [=](Place at) {
         return plain(nn::Conv1D{at, 8, 8, 3, {.pad = Padding::same(), .groups = 2}});
       }},
      {"layer",
       [=](Place at) {
         return plain(nn::LayerNorm{at, 8});
       }},
      {"rms",
       [=](Place at) {
         return plain(nn::RMSNorm{at, 8});
       }},
      {"group",
       [=](Place at) {
         return plain(nn::GroupNorm{at, 2, 8});
       }},
      {"batch",
       [](Place at) -> SequenceLink {
         return nn::BatchNorm{at, 8};
       }},
      {"dropout", [](Place) -> SequenceLink { return nn::Dropout{0.3F}; }},
      {"attention",
       [=](Place at) {
         return plain([heads = nn::MultiHeadAttention{at, 8, 2, {true}}](const Tensor& x) {
           return heads(x, {.is_causal = true});
         });
       }},
      {"gate",
       [=](Place at) {
         return with_variable(at, {6, 1}, [](const Tensor& x, const Tensor& w) { return x * sigmoid(x * w) - w; });
       }},
      {"flat",
       [=](Place at) {
         return with_variable(at, {48}, [](const Tensor& x, const Tensor& w) {
           return reshape(softmax(reshape(x, {x.shape()[0], -1}) + w), x.shape());
         });
       }},
      {"shift",
       [=](Place) {
         return plain([](const Tensor& x) {
           return concat({x[{ellipsis, Slice{3}}], x[{Slice{}, Slice{.step = -1}, Slice{0, 3}}]}, 2);
         });
       }},
      {"centre", [=](Place) { return plain([](const Tensor& x) { return x - max(x, 1, {.keep_dims = true}); }); }},
  };
}

TEST_CASE("traced and eager, a chain of blocks has the same values and gradients, and saves", "[property][trace]") {
  // Each link comes twice in all.
  const auto links = sequence_links();
  const unsigned seed = GENERATE(range(0U, 6U));
  std::vector<std::size_t> order(links.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random{seed / 3};
  for (std::size_t i = order.size() - 1; i > 0; --i) std::swap(order[i], order[random() % (i + 1)]);

  gpu().set_seed(seed);
  const nn::Module net{gpu()};
  std::vector<SequenceLink> chain;
  std::string names;
  for (const std::size_t index : std::span{order}.subspan(std::size_t{4} * (seed % 3), 4)) {
    chain.push_back(links[index].second(net / links[index].first));
    names += ' ' + links[index].first;
  }
  CAPTURE(seed, names);
  for (const Variable& variable : net.trainable_variables())
    variable += random_floats(variable.value().shape(), seed, -0.3F, 0.3F);
  const auto function = [&](Tensor x, nn::Mode mode) {
    for (const SequenceLink& link : chain) x = link(x, mode);
    return x;
  };
  const Model model = trace_model(gpu(), {.shape = Shape{-1, 6, 8}}, function);
  const Tensor x = random_floats({2 + static_cast<int>(seed % 2), 6, 8}, seed);
  check_against_eager(model, {x}, [&] { return Tensors{function(x, nn::Mode::training)}; });
  const Tensor y = function(x, nn::Mode::inference);
  CHECK(all_close(model(x), y, {.atol = 1e-4}));
  CHECK(all_close(saved_and_reloaded(model)(x), y, {.atol = 1e-4}));
}

}  // namespace
}  // namespace fragflow::test
