#include <algorithm>
#include <set>

#include "tests/models/layer_kinds.h"

namespace fragflow::test::layer_kinds {
namespace {

Model augmenter(const Layer& layer, const Shape& shape) { return sequential(gpu(), {.shape = shape}, {layer}); }

/// The different results that some runs in training give.
std::set<std::vector<double>> outcomes_of(const Layer& layer, const Array& x) {
  const Model model = augmenter(layer, x.shape);
  gpu().set_seed(1);
  std::set<std::vector<double>> seen;
  for (int run = 0; run < 40; ++run) seen.insert(Array{model(uploaded(x), {.training = true})}.values);
  return seen;
}

}  // namespace

Rows augmentation_rows() {
  const Array x = counting({1, 3, 3, 1});
  Rows rows;
  // A range of one value leaves nothing to chance.
  const auto only = [](double value) { return std::vector{value, value}; };
  const auto add = [&](const Spec& layer, const std::vector<double>& y) {
    const Row trained = Row{layer, {x}, {array_of(x.shape, y)}}.in_training();
    rows.insert(rows.end(), {{layer, {x}, {x}}, trained.open({1, 2}, {1, 2}), trained.channels_first()});
  };
  add({"RandomRotation", {{"factor", only(0.25)}}}, {3, 6, 9, 2, 5, 8, 1, 4, 7});
  add({"RandomZoom", {{"height_factor", only(-0.5)}}}, {3, 3.5, 4, 4.5, 5, 5.5, 6, 6.5, 7});
  add({"RandomZoom", {{"height_factor", 0}, {"width_factor", {1, 1}}, {"fill_mode", "constant"}, {"fill_value", -1}}},
      {-1, 2, -1, -1, 5, -1, -1, 8, -1});
  add({"RandomTranslation",
       {{"height_factor", only(0.3)},
        {"width_factor", only(-0.3)},
        {"interpolation", "nearest"},
        {"fill_mode", "nearest"}}},
      {2, 3, 3, 2, 3, 3, 5, 6, 6});
  add({"RandomContrast", {{"factor", {-1, 1}}}}, {0, 0, 1, 3, 5, 7, 9, 11, 13});
  add({"RandomBrightness", {{"factor", only(0.25)}, {"value_range", {0, 8}}}}, {3, 4, 5, 6, 7, 8, 8, 8, 8});
  add({"RandomInvert", {{"factor", {1, 1}}, {"value_range", {0, 10}}}}, {9, 8, 7, 6, 5, 4, 3, 2, 1});
  const Array color = counting({1, 1, 1, 3});
  rows.push_back(Row{{"RandomGrayscale", {{"factor", 1}}}, {color}, {Array{color.shape, 1.8149}}}.in_training());
  const Row cropped{
      {"RandomCrop", {{"height", 2}, {"width", 2}}}, {counting({1, 2, 4, 1})}, {array_of({1, 2, 2, 1}, {2, 3, 6, 7})}};
  rows.insert(rows.end(), {cropped.open({1, 2}, {}), cropped.channels_first()});
  for (const char* kind : {"RandomFlip", "AugMix", "CutMix", "Equalization", "MixUp", "RandAugment",
                           "RandomColorDegeneration", "RandomColorJitter", "RandomElasticTransform", "RandomErasing",
                           "RandomGaussianBlur", "RandomHue", "RandomPerspective", "RandomPosterization",
                           "RandomSaturation", "RandomSharpness", "RandomShear", "Solarization"}) {
    rows.push_back({{kind}, {x}, {x}});
  }
  return rows;
}

TEST_CASE("augmentation passes images on at inference, and changes them in training", "[model][layer-kinds]") {
  check_rows(augmentation_rows());
}

TEST_CASE("random flips, crops and skips reach all their outcomes and no other", "[model][layer-kinds]") {
  using Outcomes = std::set<std::vector<double>>;
  const Array square = counting({1, 2, 2, 1});
  CHECK(outcomes_of(Layer{"RandomFlip"}, square) == Outcomes{{1, 2, 3, 4}, {2, 1, 4, 3}, {3, 4, 1, 2}, {4, 3, 2, 1}});
  CHECK(outcomes_of(Layer{"RandomFlip", {{"mode", "horizontal"}}}, counting({2, 1, 2, 1})) ==
        Outcomes{{1, 2, 3, 4}, {2, 1, 3, 4}, {1, 2, 4, 3}, {2, 1, 4, 3}});
  CHECK(outcomes_of(Layer{"RandomFlip", {{"mode", "vertical"}}}, square) == Outcomes{{1, 2, 3, 4}, {3, 4, 1, 2}});
  CHECK(outcomes_of(Layer{"RandomCrop", {{"height", 1}, {"width", 2}}}, counting({1, 2, 3, 1})) ==
        Outcomes{{1, 2}, {2, 3}, {4, 5}, {5, 6}});
  CHECK(outcomes_of(Layer{"StochasticDepth", {{"drop_path_rate", 0.5}}}, counting({2, 2})) ==
        Outcomes{{0, 0, 0, 0}, {2, 4, 0, 0}, {0, 0, 6, 8}, {2, 4, 6, 8}});
}

TEST_CASE("an augmentation that is not implemented is refused in training", "[model][layer-kinds]") {
  const Tensor x = uploaded(counting({1, 2, 2, 3}));
  const Model model = augmenter(Layer{"RandomHue", {{"factor", 0.5}}}, x.shape());
  CHECK_THROWS_WITH(model(x, {.training = true}), Catch::Contains("RandomHue") && Catch::Contains("in training"));
}

}  // namespace fragflow::test::layer_kinds
