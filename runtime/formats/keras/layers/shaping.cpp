#include "fragflow/shaping.h"

#include <algorithm>

#include "runtime/formats/keras/layers/resizing.h"
#include "runtime/formats/keras/layers/sequences.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/lengths.h"
#include "runtime/ops/windows.h"

// Layers that move values: reshaping, padding, cropping and upsampling.

namespace fragflow {
namespace {

/// One length of `target` may be -1, for the rest.
Tensor reshape_examples(const Tensor& x, const std::vector<int>& target) {
  Length size = 1;
  for (const Length& length : lengths_of(x, 1)) size = size * length;
  int fixed = 1;
  for (const int length : target) fixed = checked_length("an example", std::int64_t{fixed} * std::abs(length));
  const auto open = std::ranges::count(target, -1);
  const bool fits =
      open == 0 ? lengths_match(size.known(), fixed) : open == 1 && fixed > 0 && std::max(size.known(), 0) % fixed == 0;
  if (!fits) throw invalid_argument("the input {} does not fit the shape {}", x.shape(), Shape{target});
  Lengths lengths{{x, 0}};
  for (const int length : target) lengths.push_back(length == -1 ? size / fixed : length);
  return reshape_to(x, lengths);
}

Flows lower_flatten(const LayerContext& l) {
  const Tensor& x = l.input();
  const DataFormat format = l.settings.data_format();
  return reshape_examples(x.rank() > 2 ? to_channels_last(x, format) : x, {-1});
}

Flows lower_reshape(const LayerContext& l) {
  return reshape_examples(l.input(), l.settings.integers("target_shape", -1));
}

Flows lower_permute(const LayerContext& l) {
  std::vector<int> perm = l.settings.integers("dims", 1);
  const Tensor& x = l.input(std::ssize(perm) + 1, std::ssize(perm) + 1);
  l.settings.axes("dims", x.rank());
  perm.insert(perm.begin(), 0);
  return transpose(x, perm);
}

Flows lower_repeat_vector(const LayerContext& l) {
  return tile(expand_dims(l.input(2, 2), 1), {1, l.settings.count("n"), 1});
}

int first_layer_spatial_axis(const LayerContext& l) { return l.settings.channels_first() ? 2 : 1; }

/// Cells before and after each axis of the input, from one number, one for each spatial axis, or a pair for each.
Paddings read_margins(const LayerContext& l, std::string_view key, int axes, int fallback) {
  std::vector<int> given = l.settings.integers(key, 0, fallback);
  if (given.size() == 1) given.assign(axes, int{given[0]});
  const bool has_pairs = std::ssize(given) == 2 * axes;
  if (!has_pairs && std::ssize(given) != axes) {
    throw invalid_argument("{} is {}, expected 1, {} or {} numbers", key, Shape{given}, axes, 2 * axes);
  }
  std::vector<int> pairs;
  Paddings margins(axes + 2);
  for (int i = 0; i < 2 * axes; ++i) {
    pairs.push_back(margins[first_layer_spatial_axis(l) + i / 2][i % 2] = given[has_pairs ? i : i / 2]);
  }
  l.settings.note(key, pairs);
  return margins;
}

Flows lower_zero_padding(int axes, const LayerContext& l) {
  const Tensor& x = l.input(axes + 2, axes + 2);
  return pad(x, read_margins(l, "padding", axes, 1));
}

Flows lower_cropping(int axes, const LayerContext& l) {
  const Tensor& x = l.input(axes + 2, axes + 2);
  StridedSliceOptions part;
  for (const auto& [before, after] : read_margins(l, "cropping", axes, axes == 2 ? 0 : 1)) {
    if (after == 0) part.end_mask |= 1 << part.end.size();
    part.begin.push_back(before);
    part.end.push_back(-after);
  }
  const Tensor y = strided_slice(x, part);
  if (std::ranges::count(y.shape(), 0) > std::ranges::count(x.shape(), 0)) {
    throw invalid_argument("cropping leaves nothing of the input {}", x.shape());
  }
  return y;
}

Flows lower_upsampling(int axes, const LayerContext& l) {
  Tensor x = to_channels_last(l.input(axes + 2, axes + 2), l.settings.data_format());
  const std::vector<int> factors = l.settings.extent("size", axes, 2);
  if (axes == 2) {
    x = Resizer::read(l.settings, "nearest")(x, Length{x, 1} * factors[0], Length{x, 2} * factors[1]);
  } else {
    for (int axis = 0; axis < axes; ++axis) x = repeat_positions(x, axis + 1, factors[axis]);
  }
  return from_channels_last(x, l.settings.data_format());
}

}  // namespace

void add_shaping_layers(LayerTable& table) {
  table["Flatten"] = {.lower = lower_flatten, .takes_any_dtype = true};
  table["Reshape"] = {.lower = lower_reshape, .takes_any_dtype = true};
  table["Permute"] = {.lower = lower_permute, .takes_any_dtype = true};
  table["RepeatVector"] = {.lower = lower_repeat_vector, .takes_any_dtype = true};
  for (const int axes : {1, 2, 3}) {
    table[fmt::format("ZeroPadding{}D", axes)] = {std::bind_front(lower_zero_padding, axes)};
    table[fmt::format("Cropping{}D", axes)] = {std::bind_front(lower_cropping, axes)};
    table[fmt::format("UpSampling{}D", axes)] = {std::bind_front(lower_upsampling, axes)};
  }
}

}  // namespace fragflow
