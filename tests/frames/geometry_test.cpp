#include <numbers>

#include "fragflow/fragflow.h"
#include "tests/support/frame_reference.h"

namespace fragflow::test {
namespace {

InputFrame uploaded_rgb(const BytePlane& plane, const Backend& backend = gpu()) {
  const Shape& shape = plane.values.shape;
  return InputFrame::upload(
      backend, {shape[2] == 1 ? FrameFormat::grey : FrameFormat::rgb, shape[1], shape[0], {{plane.bytes}}});
}

Tensor region_as_tensor(const FrameRegion& region, const Backend& backend = gpu()) {
  return backend.tensor({5}, {region.center_x, region.center_y, region.width, region.height, region.radians});
}

/// A seeded view of a frame of 23 x 17, whose region is in a tensor for odd seeds.
ViewReference seeded_view(unsigned seed, const Backend& backend = gpu()) {
  std::mt19937 random{seed};
  const auto real = [&](float low, float high) {
    return low + (high - low) * static_cast<float>(random() % 1000) / 1000;
  };
  const auto below = [&](unsigned count) { return static_cast<int>(random() % count); };
  const FrameRegion region{real(4, 19), real(3, 14), real(3, 30), real(3, 24), seed % 3 == 0 ? 0 : real(-7, 7)};
  FrameViewOptions options{.size = {3 + below(12), 3 + below(12)},
                           .region = region,
                           .flip = below(2) == 0,
                           .quarter_turns = below(11) - 5,
                           .mirror = below(2) == 0,
                           .fit = static_cast<FrameFit>(below(3))};
  if (seed % 2 == 1) options.region = region_as_tensor(region, backend);
  return {region, options};
}

TEST_CASE("turns are clockwise, and come between the flip and the mirror", "[frames]") {
  const std::vector<std::uint8_t> bytes{1, 2, 3, 4, 5, 6};
  const InputFrame frame = InputFrame::upload(gpu(), {FrameFormat::grey, 3, 2, {{bytes}}});
  const auto seen = [&](const FrameViewOptions& options) { return FrameView{frame, options}.pixels(as_bytes("r")); };
  CHECK(matches(seen({.size = {3, 2}, .quarter_turns = 1}), {1, 3, 2, 1}, {4, 1, 5, 2, 6, 3}));
  CHECK(matches(seen({.size = {3, 2}, .quarter_turns = -1}), {1, 3, 2, 1}, {3, 6, 2, 5, 1, 4}));
  CHECK(matches(seen({.size = {3, 2}, .quarter_turns = 1, .mirror = true}), {1, 3, 2, 1}, {1, 4, 2, 5, 3, 6}));
  CHECK(matches(seen({.size = {3, 2}, .flip = true, .quarter_turns = 1}), {1, 3, 2, 1}, {1, 4, 2, 5, 3, 6}));
  CHECK(
      matches(seen({.size = {4, 3}, .fit = FrameFit::letterbox}), {1, 4, 3, 1}, {0, 0, 0, 1, 2, 3, 4, 5, 6, 0, 0, 0}));
  CHECK(matches(seen({.size = {2, 1}, .fit = FrameFit::cover}), {1, 2, 1, 1}, {2, 5}));
  // The region's x axis points down the frame's middle column.
  const FrameRegion down{1.5F, 1, 2, 1, std::numbers::pi_v<float> / 2};
  CHECK(matches(seen({.size = {1, 2}, .region = down}), {1, 1, 2, 1}, {2, 5}, {.atol = 1e-4}));
}

TEST_CASE("a view's pixels, points and boxes agree with the host's geometry", "[frames][property]") {
  const Backend& backend = GENERATE(true, false) ? gpu() : small_gpu();
  const BytePlane picture{23, 17, 3, 1};
  const InputFrame frame = uploaded_rgb(picture, backend);
  const Tensor corners = random_floats({6, 4}, 2, -3, 15, backend);
  const Array given{corners};
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const ViewReference reference = seeded_view(seed, backend);
    const FrameView view{frame, reference.options};
    const Tensor pixels = view.pixels({.normalization = {{0}, {1}}, .fill = 114});
    CHECK(matches(pixels, reference.pixels(picture.values, 114, Array{pixels}), {.atol = 0.01}));

    Array points = given;
    Array boxes = given;
    for (int i = 0; i < 6; ++i) {
      const auto at = [&](int x, int y) { return reference.to_frame({given[{i, x}], given[{i, y}]}); };
      for (const int axis : {0, 1}) {
        points[{i, axis}] = at(0, 1)[axis];
        std::tie(boxes[{i, 1 - axis}], boxes[{i, 3 - axis}]) =
            std::minmax({at(1, 0)[axis], at(3, 0)[axis], at(1, 2)[axis], at(3, 2)[axis]});
      }
    }
    CHECK(matches(view.points_to_frame(corners), points, {.atol = 1e-3}));
    CHECK(matches(view.boxes_to_frame(corners), boxes, {.atol = 1e-3}));
  }
}

TEST_CASE("a mask lands where its points do, and is 0 elsewhere", "[frames][property]") {
  const InputFrame frame = uploaded_rgb({23, 17, 1, 1});
  int covered = 0;
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const ViewReference reference = seeded_view(seed);
    const int height = reference.options.size[0];
    const int width = reference.options.size[1];
    // At twice the view's size, it holds each pixel's own place in the view, and a 1.
    std::vector<float> places;
    for_each_index({2 * height, 2 * width}, [&](const std::vector<int>& at) {
      places.insert(places.end(), {static_cast<float>(at[1] + 0.5) / 2, static_cast<float>(at[0] + 0.5) / 2, 1});
    });
    const Array mask{
        FrameView{frame, reference.options}.mask_to_frame(gpu().tensor({2 * height, 2 * width, 3}, places))};
    REQUIRE(mask.shape == Shape{17, 23, 3});

    // The map is affine, so three points give its inverse.
    const double x0 = reference.to_frame({0, 0})[0];
    const double y0 = reference.to_frame({0, 0})[1];
    const Point a{reference.to_frame({1, 0})[0] - x0, reference.to_frame({1, 0})[1] - y0};
    const Point b{reference.to_frame({0, 1})[0] - x0, reference.to_frame({0, 1})[1] - y0};
    double worst = 0;
    for_each_index({17, 23}, [&](const std::vector<int>& at) {
      const auto [x, y, area] = std::tuple{at[1] + 0.5 - x0, at[0] + 0.5 - y0, a[0] * b[1] - a[1] * b[0]};
      const Point point{(x * b[1] - y * b[0]) / area, (y * a[0] - x * a[1]) / area};
      const auto [u, v] = reference.fractions(point);
      const double depth = std::min(
          {u, 1 - u, v, 1 - v, point[0] / width, 1 - point[0] / width, point[1] / height, 1 - point[1] / height});
      if (std::abs(depth) < 0.02) return;
      const std::array wanted{std::clamp(point[0], 0.25, width - 0.25), std::clamp(point[1], 0.25, height - 0.25), 1.0};
      for (int c = 0; c < 3; ++c)
        worst = std::max(worst, std::abs(mask[{at[0], at[1], c}] - (depth > 0 ? wanted[c] : 0)));
      covered += depth > 0 ? 1 : 0;
    });
    CHECK(worst < 1e-3);
  }
  CHECK(covered > 1000);
}

TEST_CASE("antialias shrinks with a triangle filter", "[frames]") {
  const BytePlane picture{61, 40, 3, 3};
  const InputFrame frame = uploaded_rgb(picture);
  PixelOptions options = as_bytes();
  options.antialias = true;
  const ViewReference turned{{30.5F, 20, 61, 40}, {.size = {9, 50}, .quarter_turns = 1}};
  const Tensor pixels = FrameView{frame, turned.options}.pixels(options);
  CHECK(matches(pixels, turned.pixels(picture.values, 0, Array{pixels}, {61.0 / 9, 1}), {.atol = 0.01}));

  const FrameRegion slanted{30, 20, 32, 24, 0.5F};
  const ViewReference cropped{slanted, {.size = {6, 8}, .region = region_as_tensor(slanted)}};
  const Tensor crop = FrameView{frame, cropped.options}.pixels(options);
  CHECK(matches(crop, cropped.pixels(picture.values, 0, Array{crop}, {4, 4}), {.atol = 0.01}));

  // Stripes of one pixel alias at full strength without it, and at any scale become grey with it.
  BytePlane stripes{600, 5, 1, 0};
  for (std::size_t i = 0; i < stripes.bytes.size(); ++i) stripes.bytes[i] = i % 2 * 255;
  const auto largest_miss = [&](int width, const PixelOptions& with) {
    const Tensor row = FrameView{uploaded_rgb(stripes), {.size = {1, width}}}.pixels(with);
    // At both ends the frame's edge cuts the filter off.
    return max(abs(slice(row, {0, 0, 1}, {1, 1, width - 2}) - 127.5F)).item();
  };
  CHECK(largest_miss(120, as_bytes()) > 127);
  for (const int width : {120, 37, 25, 12, 7, 3}) {
    CAPTURE(width);
    CHECK(largest_miss(width, options) < 6);
  }
}

TEST_CASE("pixels are normalised by channel, put first, or rounded, in the same draw", "[frames]") {
  const BytePlane picture{7, 5, 3, 4};
  const InputFrame frame = uploaded_rgb(picture);
  const std::vector<float> means{100, 110, 120};
  const std::vector<float> deviations{50, -60, 70};
  Array expected{{1, 3, 5, 7}};
  for_each_index(expected.shape, [&](const std::vector<int>& at) {
    expected[at] = (picture.values[{at[2], at[3], 2 - at[1]}] - means[at[1]]) / deviations[at[1]];
  });
  Tensor pixels;
  const auto draws = draws_by_program([&] {
    pixels = pixels_of(frame, {"bgr", {means, deviations}, 0, DataFormat::channels_first});
  });
  CHECK(draws == std::map<std::string, int>{{"FramePixelsProgram", 1}});
  CHECK(matches(pixels, expected));

  const std::vector<std::uint8_t> bytes{0, 0, 0, 255, 0, 0};
  const InputFrame red = InputFrame::upload(gpu(), {FrameFormat::rgb, 2, 1, {{bytes}}});
  CHECK(matches(pixels_of(red, {.channels = "ya"}), {1, 1, 2, 2}, {0, 1, 0.299, 1}));
  const Tensor quantised = pixels_of(red, {.channels = "y", .normalization = {{128}, {1}}, .dtype = DType::int32});
  CHECK(quantised.to_vector<int>() == std::vector{-128, -52});
}

TEST_CASE("regions in a tensor make a batch, and a useless one has a defined result", "[frames]") {
  const BytePlane picture{23, 17, 3, 5};
  const InputFrame frame = uploaded_rgb(picture);
  const FrameRegion good{11, 8, 10, 6, 0.3F};
  std::vector<FrameRegion> regions{good,
                                   {NAN, NAN, NAN, NAN, NAN},
                                   {11, 8, 0, 6},
                                   {11, 8, -4, 6},
                                   {11, 8, 10, 6, INFINITY},
                                   {500, -500, 10, 6},
                                   {11, 8, 3e38F, 3e38F, 1},
                                   {3e38F, 8, 1e-38F, 1e-38F}};
  Tensors rows;
  for (const FrameRegion& region : regions) rows.push_back(region_as_tensor(region));
  const FrameView view{frame, {.size = 4, .region = stack(rows)}};
  const FrameView alone{frame, {.size = 4, .region = good}};
  const PixelOptions options{.fill = 51, .antialias = true};

  const std::int64_t readbacks = gpu().statistics().readbacks;
  const Tensor pixels = view.pixels(options);
  const Tensor points = view.points_to_frame(gpu().ones({8, 2}));
  const Tensor boxes = view.boxes_to_frame(gpu().ones({8, 1, 4}));
  const Tensor masks = view.mask_to_frame(gpu().ones({8, 2, 2, 1}));
  CHECK(gpu().statistics().readbacks == readbacks);
  CHECK(all_close(slice(pixels, {0}, {1}), alone.pixels(options)));
  CHECK(matches(slice(pixels, {1}), Array{{7, 4, 4, 3}, 0.2}));
  CHECK(all_close(slice(points, {0}, {1}), alone.points_to_frame(gpu().ones({1, 2}))));
  CHECK(matches(slice(points, {1}, {4}), Array{{4, 2}, NAN}));
  CHECK(matches(slice(boxes, {1}, {4}), Array{{4, 1, 4}, NAN}));
  CHECK(matches(slice(masks, {1}, {5}), Array{{5, 17, 23, 1}, 0}));
  CHECK(FrameView{frame, {.size = 4, .region = gpu().zeros({0, 5})}}.pixels().shape() == Shape{0, 4, 4, 3});
}

TEST_CASE("a view refuses bad options and tensors", "[frames][errors]") {
  const InputFrame frame = uploaded_rgb({4, 4, 3, 1});
  const auto viewing = [&](const FrameViewOptions& options) { return [=] { FrameView{frame, options}.pixels(); }; };
  CHECK(refuses(viewing({.size = {0, 4}}), {"FrameView", "size is [0,4]"}));
  CHECK(refuses(viewing({.size = 1 << 16}), {"FrameView::pixels"}, ErrorCode::resource_exhausted));
  CHECK(refuses(viewing({.size = 4, .region = FrameRegion{1, NAN, 2, 2}}), {"region is [1,nan,2,2,0]", "finite"}));
  CHECK(refuses(viewing({.size = 4, .region = FrameRegion{1, 1, 0, 2}}), {"above 0"}));
  CHECK(refuses(viewing({.size = 4, .region = Tensor{}}), {"region is an undefined tensor"}));
  CHECK(refuses(viewing({.size = 4, .region = gpu().zeros({2, 4})}), {"region has shape [2,4]", "[regions,5]"}));
  CHECK(refuses(viewing({.size = 4, .region = gpu().zeros({5}, DType::int32)}), {"region", "int32"}));
  CHECK(refuses(viewing({.size = 4, .region = small_gpu().zeros({5})}), {"another backend"}));

  const FrameView view{frame, {.size = 4, .region = gpu().ones({2, 5})}};
  CHECK(refuses([&] { view.pixels({.channels = "rgx"}); }, {"FrameView::pixels", "\"rgx\""}));
  CHECK(refuses([&] { view.pixels({.normalization = {{1, 2}, {1}}}); }, {"mean is [1,2]", "3 channels"}));
  CHECK(refuses([&] { view.pixels({.normalization = {{0}, {1, 0, 1}}}); }, {"deviation is [1,0,1]"}));
  CHECK(refuses([&] { view.pixels({.fill = NAN}); }, {"fill is nan"}));
  CHECK(refuses([&] { view.pixels({.dtype = DType::boolean}); }, {"dtype is bool"}));
  CHECK(refuses([&] { view.points_to_frame(gpu().ones({2, 1})); }, {"points_to_frame", "[2,1]"}));
  CHECK(refuses([&] { view.points_to_frame(gpu().ones({3, 2})); }, {"[3,2]", "2 regions"}));
  CHECK(refuses([&] { view.boxes_to_frame(gpu().ones({2, 5})); }, {"boxes_to_frame", "[2,5]"}));
  CHECK(refuses([&] { view.mask_to_frame(gpu().ones({4, 4})); }, {"mask_to_frame", "[2,height,width,channels]"}));
  const Variable points{gpu().ones({2, 2})};
  CHECK(refuses([&] { value_and_grad([&] { return sum(view.points_to_frame(points)); }, {points}); },
                {"points_to_frame"}, ErrorCode::unimplemented));
}

}  // namespace
}  // namespace fragflow::test
