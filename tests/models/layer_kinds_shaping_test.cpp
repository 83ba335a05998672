#include <algorithm>

#include "tests/models/layer_kinds.h"

// Layers that move or resample values.

namespace fragflow::test::layer_kinds {
namespace {

/// `x` read from `begin` on along its spatial axes, which is before its start for padding.
Row shifted_row(const Spec& layer, const Array& x, const Shape& shape, const Index& begin) {
  const Array y = picked(x, shape, [&](Index& at) {
    for (std::size_t axis = 0; axis < begin.size(); ++axis) at[axis + 1] += begin[axis];
  });
  return Row{layer, {x}, {y}}.open({1}, {1});
}

Row repeated_row(const Spec& layer, const Array& x, const Shape& shape) {
  const Array y = picked(x, shape, [&](Index& at) {
    for (int axis = 0; axis < shape.rank(); ++axis) at[axis] /= shape[axis] / x.shape[axis];
  });
  return Row{layer, {x}, {y}}.open({1}, {1});
}

Rows resizing_rows() {
  const Array square = counting({1, 2, 2, 1});
  const Array wide = counting({1, 2, 4, 1});
  const Array enlarged =
      array_of({1, 4, 4, 1}, {1, 1.25, 1.75, 2, 1.5, 1.75, 2.25, 2.5, 2.5, 2.75, 3.25, 3.5, 3, 3.25, 3.75, 4});
  const auto sized = [](const char* kind, const Array& x, const Array& y, LayerSettings settings = {}) {
    settings.insert({{"height", y.shape[1]}, {"width", y.shape[2]}});
    return Row{{kind, settings}, {x}, {y}}.open({1, 2}, {});
  };
  return {Row{{"UpSampling2D", {{"interpolation", "bilinear"}}}, {square}, {enlarged}}.open({1, 2}, {1, 2}),
          sized("Resizing", square, enlarged), sized("Resizing", wide, array_of({1, 1, 2, 1}, {3.5, 5.5})),
          sized("Resizing", wide, array_of({1, 1, 2, 1}, {6, 8}), {{"interpolation", "nearest"}}),
          sized("Resizing", wide, array_of({1, 2, 2, 1}, {2, 3, 6, 7}), {{"crop_to_aspect_ratio", true}}),
          sized("Resizing", array_of({1, 1, 3, 1}, {1, 2, 3}), array_of({1, 3, 3, 1}, {9, 9, 9, 1, 2, 3, 9, 9, 9}),
                {{"pad_to_aspect_ratio", true}, {"fill_value", 9}}),
          // The triangle's weights are 3, 3 and 1 sevenths.
          sized("Resizing", wide, array_of({1, 1, 2, 1}, {26.0 / 7, 37.0 / 7}), {{"antialias", true}}),
          sized("Resizing", wide, array_of({1, 1, 1, 1}, {4.5}), {{"interpolation", "area"}}),
          // Keys' cubic is 111, 29 and -9 in 128ths at 1/4, 3/4 and 5/4.
          Row{{"UpSampling2D", {{"interpolation", "bicubic"}, {"size", {1, 2}}}},
              {array_of({1, 1, 2, 1}, {0, 1})},
              {array_of({1, 1, 4, 1}, {-9.0 / 102, 29.0 / 140, 111.0 / 140, 111.0 / 102})}}
              .open({1, 2}, {1, 2}),
          sized("CenterCrop", wide, array_of({1, 1, 2, 1}, {2, 3})),
          // An image that is too small is enlarged.
          sized("CenterCrop", square, enlarged)};
}

}  // namespace

Rows shaping_rows() {
  const Array line = counting({2, 3, 2});
  const Array image = counting({1, 3, 4, 2});
  const Array volume = counting({1, 3, 4, 3, 2});
  const Array turned = picked(image, {1, 4, 2, 3}, [](Index& at) { at = {at[0], at[3], at[1], at[2]}; });
  const Array square = counting({1, 2, 2, 1});
  Rows rows{
      Row{{"Flatten"}, {line}, {counting({2, 6})}}.open({1}, {1}),
      {{"Flatten"}, {counting({2, 6})}, {counting({2, 6})}},
      {{"Flatten", {{"data_format", "channels_first"}}}, {image}, {array_of({1, 24}, turned.values)}},
      Row{{"Reshape", {{"target_shape", {2, 3}}}}, {line}, {counting({2, 2, 3})}}.open({1}, {}),
      Row{{"Reshape", {{"target_shape", {-1, 1, 3}}}}, {line}, {counting({2, 2, 1, 3})}}.open({1}, {1}),
      Row{{"Reshape", {{"target_shape", {6}}}}, {line}, {counting({2, 6})}}.with_int_inputs(),
      Row{{"Permute", {{"dims", {2, 3, 1}}}}, {image}, {turned}}.open({1}, {3}),
      {{"RepeatVector", {{"n", 3}}}, {counting({2, 2})}, {array_of({2, 3, 2}, {1, 2, 1, 2, 1, 2, 3, 4, 3, 4, 3, 4})}},
      shifted_row({"ZeroPadding1D"}, line, {2, 5, 2}, {-1}),
      shifted_row({"ZeroPadding1D", {{"padding", {2, 0}}}}, line, {2, 5, 2}, {-2}),
      shifted_row({"ZeroPadding2D", {{"padding", {1, 2}}}}, image, {1, 5, 8, 2}, {-1, -2}),
      shifted_row({"ZeroPadding3D"}, volume, {1, 5, 6, 5, 2}, {-1, -1, -1}),
      shifted_row({"Cropping1D"}, line, {2, 1, 2}, {1}),
      shifted_row({"Cropping1D", {{"cropping", {2, 0}}}}, line, {2, 1, 2}, {2}),
      shifted_row({"Cropping2D", {{"cropping", {0, 1}}}}, image, {1, 3, 2, 2}, {0, 1}),
      shifted_row({"Cropping3D"}, volume, {1, 1, 2, 1, 2}, {1, 1, 1}),
      repeated_row({"UpSampling1D", {{"size", 3}}}, line, {2, 9, 2})};
  for (const int axis : {1, 2}) {
    const Row stretch{{axis == 1 ? "RandomHeight" : "RandomWidth", {{"factor", 0.5}}}, {square}, {square}};
    rows.push_back(stretch.open({}, {axis}));
  }

  Rows either_order = resizing_rows();
  either_order.insert(
      either_order.end(),
      {shifted_row({"ZeroPadding2D", {{"padding", {2, 0, 1, 3}}}}, image, {1, 5, 8, 2}, {-2, -1}),
       shifted_row({"ZeroPadding3D", {{"padding", {2, 0, 1, 1, 0, 2}}}}, volume, {1, 5, 6, 5, 2}, {-2, -1, 0}),
       shifted_row({"Cropping2D", {{"cropping", {1, 0, 0, 2}}}}, image, {1, 2, 2, 2}, {1, 0}),
       shifted_row({"Cropping3D", {{"cropping", {2, 0, 1, 1, 0, 2}}}}, volume, {1, 1, 2, 1, 2}, {2, 1, 0}),
       repeated_row({"UpSampling2D", {{"size", {3, 2}}}}, image, {1, 9, 8, 2}),
       repeated_row({"UpSampling3D", {{"size", {2, 1, 3}}}}, volume, {1, 6, 4, 9, 2})});
  for (const Row& row : either_order) rows.insert(rows.end(), {row, row.channels_first()});
  return rows;
}

TEST_CASE("shaping layers give their known values", "[model][layer-kinds]") { check_rows(shaping_rows()); }

}  // namespace fragflow::test::layer_kinds
