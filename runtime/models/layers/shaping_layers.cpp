#include <algorithm>

#include "runtime/models/layers/layer_writer.h"

// Layers that move values: reshaping, padding, cropping and upsampling.

namespace fragflow {
namespace {

/// The number of values in one example, or -1 if it varies.
int example_size(const Shape& shape) {
  const Shape example{std::vector<int>(shape.begin() + 1, shape.end())};
  if (std::count(example.begin(), example.end(), -1) > 0) return -1;
  return checked_length("an example", example.elements());
}

Flow reshape_examples(const LayerWriter& l, const Flow& x, const std::vector<int>& target) {
  std::vector<int> dims = target;
  dims.insert(dims.begin(), 1);
  const int size = example_size(x.shape);
  const auto open = std::find(dims.begin(), dims.end(), -1);
  if (open != dims.end()) *open = 1;
  const int fixed = example_size(dims);
  const bool fits = size < 0 || (open == dims.end() ? size == fixed : fixed > 0 && size % fixed == 0);
  if (fixed < 0 || !fits) throw invalid_argument("the input {} does not fit the shape {}", x.shape, Shape{target});
  if (open != dims.end()) *open = size < 0 ? -1 : size / fixed;

  dims[0] = -1;
  const Edge shape =
      size > 0 ? l.list(dims) : l.concat({l.lengths(x.edge, 0, 1), l.list({dims.begin() + 1, dims.end()})});
  return {l.reshape(x.edge, shape), with_length(dims, 0, x.shape[0]), x.dtype};
}

Flows lower_flatten(const LayerWriter& l) {
  Flow x = l.input();
  if (l.settings.channels_first() && x.rank() > 2) x.edge = l.move_axis(x.edge, x.rank(), 1, x.rank() - 1);
  l.portable_if(x.rank() > 2);
  return reshape_examples(l, x, {-1});
}

Flows lower_reshape(const LayerWriter& l) {
  return reshape_examples(l, l.input(), l.settings.integers("target_shape", -1));
}

Flows lower_permute(const LayerWriter& l) {
  std::vector<int> perm = l.settings.integers("dims", 1);
  const Flow& x = l.input(std::ssize(perm) + 1, std::ssize(perm) + 1);
  l.settings.axes("dims", x.rank());
  perm.insert(perm.begin(), 0);
  Shape shape = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = x.shape[perm[axis]];
  return Flow{l.transpose(x.edge, perm), shape, x.dtype};
}

Flows lower_repeat_vector(const LayerWriter& l) {
  const Flow& x = l.input(2, 2);
  const int times = l.settings.count("n");
  return Flow{
      l.op("Tile", {l.expand_dims(x.edge, 1), l.list({1, times, 1})}), {x.shape[0], times, x.shape[1]}, x.dtype};
}

int first_layer_spatial_axis(const LayerWriter& l) { return l.settings.channels_first() ? 2 : 1; }

/// Cells before and after each axis of the input, from one number, one for each spatial axis, or a pair for each.
std::vector<int> read_margins(const LayerWriter& l, std::string_view key, int axes, int fallback) {
  std::vector<int> given = l.settings.integers(key, 0, fallback);
  if (given.size() == 1) given.assign(axes, int{given[0]});
  const bool has_pairs = std::ssize(given) == 2 * axes;
  if (!has_pairs && std::ssize(given) != axes) {
    throw invalid_argument("{} is {}, expected 1, {} or {} numbers", key, Shape{given}, axes, 2 * axes);
  }
  std::vector<int> pairs;
  for (int i = 0; i < 2 * axes; ++i) pairs.push_back(given[has_pairs ? i : i / 2]);
  l.settings.note(key, pairs);
  pairs.insert(pairs.begin(), 2 * first_layer_spatial_axis(l), 0);
  pairs.resize(2 * (axes + 2), 0);
  return pairs;
}

Flows lower_zero_padding(int axes, const LayerWriter& l) {
  const Flow& x = l.input(axes + 2, axes + 2);
  const std::vector<int> margins = read_margins(l, "padding", axes, 1);
  l.portable_if(!l.settings.channels_first());
  Shape shape = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] < 0) continue;
    shape[axis] = checked_length("the result", std::int64_t{shape[axis]} + margins[2 * axis] + margins[2 * axis + 1]);
  }
  const Edge paddings = l.graph().constant({.dtype = DType::int32, .shape = {x.rank(), 2}, .ints = margins});
  return Flow{l.op("Pad", {x.edge, paddings}), shape, x.dtype};
}

Flows lower_cropping(int axes, const LayerWriter& l) {
  const Flow& x = l.input(axes + 2, axes + 2);
  const std::vector<int> margins = read_margins(l, "cropping", axes, axes == 2 ? 0 : 1);
  Shape shape = x.shape;
  std::vector<int> begin;
  std::vector<int> lost;
  for (int axis = 0; axis < x.rank(); ++axis) {
    begin.push_back(margins[2 * axis]);
    lost.push_back(checked_length("cropping", std::int64_t{begin[axis]} + margins[2 * axis + 1]));
    if (shape[axis] < 0 || lost[axis] == 0) continue;
    if (lost[axis] >= shape[axis]) throw invalid_argument("cropping leaves nothing of the input {}", x.shape);
    shape[axis] -= lost[axis];
  }
  // A size of -1 would mean all the rest.
  const Edge size = l.op("Maximum", {l.subtract(l.op("Shape", {x.edge}), l.list(lost)), l.integer(0)});
  return Flow{l.op("Slice", {x.edge, l.list(begin), size}), shape, x.dtype};
}

Edge write_repeat(const LayerWriter& l, Edge x, int axis, int times) {
  const Edge length = l.multiply(l.squeeze(l.lengths(x, axis, axis + 1), 0), l.integer(times));
  const Edge positions = l.op("Range", {l.integer(0), length, l.integer(1)}, {{"Tidx", DType::int32}});
  return l.op("GatherV2", {x, l.op("FloorDiv", {positions, l.integer(times)}), l.integer(axis)});
}

Flows lower_upsampling(int axes, const LayerWriter& l) {
  Flow y = l.input(axes + 2, axes + 2);
  const std::vector<int> factors = l.settings.extent("size", axes, 2);
  const int first = first_layer_spatial_axis(l);
  for (int axis = 0; axis < axes; ++axis) {
    int& length = y.shape[first + axis];
    if (length >= 0) length = checked_length("the result", std::int64_t{length} * factors[axis]);
    if (axes != 2) y.edge = write_repeat(l, y.edge, first + axis, factors[axis]);
  }
  if (axes != 2) return y;
  const bool is_nearest = l.settings.choice("interpolation", {"nearest", "bilinear"}) == "nearest";
  l.portable_if(is_nearest);
  const int channel_axis = first == 2 ? 1 : 3;
  const Edge images = l.move_axis(y.edge, 4, channel_axis, 3);
  const Edge resized =
      l.op(is_nearest ? "ResizeNearestNeighbor" : "ResizeBilinear",
           {images, l.multiply(l.lengths(images, 1, 3), l.list(factors))}, {{"half_pixel_centers", true}});
  return y.with(l.move_axis(resized, 4, 3, channel_axis));
}

}  // namespace

void add_shaping_layers(LayerTable& table) {
  table["Flatten"] = {.lower = lower_flatten, .takes_any_dtype = true};
  table["Reshape"] = {.lower = lower_reshape, .takes_any_dtype = true};
  table["Permute"] = {.lower = lower_permute, .takes_any_dtype = true};
  table["RepeatVector"] = {.lower = lower_repeat_vector, .takes_any_dtype = true};
  for (const int axes : {1, 2, 3}) {
    const auto add = [&](std::string_view name, Flows (*lower)(int, const LayerWriter&)) {
      table[fmt::format("{}{}D", name, axes)] = {.lower = std::bind_front(lower, axes), .portable = axes == 2};
    };
    add("ZeroPadding", lower_zero_padding);
    add("Cropping", lower_cropping);
    add("UpSampling", lower_upsampling);
  }
}

}  // namespace fragflow
