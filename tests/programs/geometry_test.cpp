#include <algorithm>
#include <random>
#include <set>
#include <vector>

#include "programs/conv.h"
#include "programs/filter_gradient.h"
#include "programs/index_map.h"
#include "programs/matmul.h"
#include "programs/pool.h"
#include "programs/tuning_table.h"
#include "tests/support/support.h"

// Nothing here needs a context.

namespace fragflow::test {
namespace {

std::vector<int> parameter_words(const ProgramSpec& spec, std::string_view name) {
  for (const auto* parameters : {&spec.constants, &spec.uniforms}) {
    for (const auto& [own, value] : *parameters) {
      if (own == name) return {value.words().begin(), value.words().end()};
    }
  }
  FAIL("there is no parameter " << name);
  return {};
}

/// The source's element for each of the output's, or -1 for the fill.
std::vector<int> mapped_elements(const IndexMap& map) {
  std::vector<int> elements;
  for_each_index(map.output_shape(), [&](const std::vector<int>& at) {
    int element = map.offset;
    for (std::size_t a = 0; a < at.size() && element >= 0; ++a) {
      const MappedAxis& axis = map.axes[a];
      const int position = axis.begin + at[a] * axis.step;
      element = position >= 0 && position < axis.size ? element + position * axis.stride : -1;
    }
    elements.push_back(element);
  });
  return elements;
}

}  // namespace

TEST_CASE("a window's geometry counts the places where it fits", "[programs][no context]") {
  for_each_index({9, 3, 3, 2, 3}, [](const std::vector<int>& at) {
    const int size = at[0] + 1, taps = at[1] + 1, stride = at[2] + 1, dilation = at[3] + 1, pad = at[4];
    const int span = (taps - 1) * dilation + 1;
    CAPTURE(at);
    int places = 0;
    for (int start = -pad; start + span <= size + pad; start += stride) ++places;
    const auto info = [&](const Padding& padding) {
      return compute_conv2d_info({2, size, size, 3}, {taps, stride, dilation, padding}, 5);
    };
    CHECK(info(Padding::uniform(pad)).out_shape == Shape{2, places, places, 5});

    const Conv2DInfo same = info(Padding::same());
    const int after = std::max((same.out_size[0] - 1) * stride + span - size - same.pad_before[0], 0);
    CHECK(same.out_size[0] == ceil_div(size, stride));
    CHECK((after == same.pad_before[0] || after == same.pad_before[0] + 1));
  });
  CHECK(refuses([] { compute_conv3d_info({1, 2, 3, 4}, {1}, 1); }, {"[1,2,3,4]", "rank 5"}));
  CHECK(refuses([] { compute_conv2d_info({1, 2, 3, 4}, {1, 1, {1, 0}}, 1); }, {"dilations is [1,0]"}));
  CHECK(refuses(
      [] {
        compute_conv2d_info({1, 2, 3, 4}, {1 << 20, 1, 1 << 20}, 1);
      },
      {"limit"}, ErrorCode::resource_exhausted));
}

TEST_CASE("a backward walk takes as many steps as windows can cover a cell", "[programs][no context]") {
  for_each_index({5, 6, 4}, [](const std::vector<int>& at) {
    const int taps = at[0] + 1, stride = at[1] + 1, dilation = at[2] + 1;
    CAPTURE(at);
    const Conv3DInfo conv = as_volume(compute_conv2d_info({1, 90, 90, 4}, {taps, stride, dilation}, 4));
    std::vector<int> covers(90);
    for_each_index({conv.out_size[1], taps}, [&](const auto& tap) { ++covers[tap[0] * stride + tap[1] * dilation]; });
    const ProgramSpec spec = WindowWalk{conv, Direction::backward, row_named("mali").tuning}.complete({});
    CHECK(parameter_words(spec, "steps")[1] == *std::max_element(covers.begin(), covers.end()));
    // From one step to the next, output and tap move so as to stay on the same cell.
    CHECK(parameter_words(spec, "source_step")[1] * stride + parameter_words(spec, "tap_step")[1] * dilation == 0);
    const int modulus = parameter_words(spec, "tap_step")[1];
    CHECK((parameter_words(spec, "inverse")[1] * (dilation / parameter_words(spec, "gcd")[1]) - 1) % modulus == 0);
  });
}

TEST_CASE("the texels of a block share the columns of a narrow window", "[programs][no context]") {
  const auto slots = [](int taps, int stride, Direction direction) {
    const Conv3DInfo conv = as_volume(compute_conv2d_info({1, 64, 64, 4}, {taps, stride}, 4));
    return parameter_words(WindowWalk{conv, direction, row_named("llvmpipe").tuning}.complete({}), "slots")[0];
  };
  CHECK(slots(3, 1, Direction::forward) == 10);
  CHECK(slots(3, 2, Direction::forward) == 17);
  CHECK(slots(3, 2, Direction::backward) == 5);
  CHECK(slots(9, 1, Direction::forward) == 8);
}

TEST_CASE("a band holds every texel that shares a group", "[programs][no context]") {
  for_each_index({9, 9, 9}, [](const std::vector<int>& at) {
    const ChannelGroups groups{at[0] + 1, at[1] + 1, at[2] + 1};
    std::vector<std::set<int>> bands(texels_for(groups.count * groups.target));
    for_each_index({groups.count, groups.source, groups.target}, [&](const std::vector<int>& c) {
      bands[(c[0] * groups.target + c[2]) / 4].insert((c[0] * groups.source + c[1]) / 4);
    });
    int widest = 0;
    for (const std::set<int>& band : bands) widest = std::max(widest, static_cast<int>(band.size()));
    CAPTURE(at);
    CHECK(groups.band() == widest);
  });
}

TEST_CASE("long sums are split to within the loop budget, on every device", "[programs][no context]") {
  const Tuning tuning = GENERATE(from_range(tuning_table())).tuning;
  const Conv3DInfo deep = as_volume(compute_conv2d_info({1, 3, 3, 400'000}, {3}, 2));
  const Conv3DInfo wide = as_volume(compute_conv2d_info({1, 900, 900, 1}, {800}, 1));
  const Conv3DInfo many = as_volume(compute_conv2d_info({8, 2000, 2000, 1}, {1}, 1));
  const std::vector<GPGPUProgram> programs{ConvProgram{{deep, Direction::forward, tuning}},
                                           ConvProgram{{wide, Direction::backward, tuning}},
                                           AvgPoolProgram{{wide, Direction::forward, tuning}},
                                           Conv3DDerFilterProgram{many, {1, 1, 1}, tuning},
                                           DepthwiseConv2DDerFilterProgram{many, tuning},
                                           MatMulPackedProgram{{.rows = 2, .inner = 3'000'000, .columns = 2}, tuning}};
  for (const GPGPUProgram& program : programs) {
    CAPTURE(program.spec().name);
    CHECK(program.spec().iterations > 0);
    CHECK(program.spec().iterations <= kLoopBudget);
    CHECK(program.spec().output.block <= std::max(tuning.products.block, tuning.windows.block));
  }
}

TEST_CASE("a split covers every step, with no empty part", "[programs][no context]") {
  const Tuning tuning = row_named("software").tuning;
  for (const int steps : {1, 63, 128, 4097, 1'000'003}) {
    for (const int fragments : {1, 1000, 1'000'000}) {
      const auto [parts, each] = split_steps(tuning, fragments, steps, 4096);
      CHECK(each <= 4096);
      CHECK(parts == ceil_div(steps, each));
    }
  }
  CHECK(split_steps(tuning, 1, 640, 4096).parts == 10);
  CHECK(split_steps(tuning, tuning.busy_fragments, 640, 4096).parts == 1);
}

TEST_CASE("a simplified index map reads the same elements", "[programs][no context]") {
  std::mt19937 random{1};
  const auto pick = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  for (int round = 0; round < 200; ++round) {
    IndexMap map{{pick(1, 3), pick(1, 3), pick(1, 3), pick(1, 3)}};
    MappedAxis& axis = map.axes[pick(0, 3)];
    if (round % 5 == 0) std::swap(axis, map.axes[pick(0, 3)]);
    if (round % 5 == 1) axis = {axis.size, axis.size, axis.stride, axis.size - 1, -1};
    if (round % 5 == 2) axis = {axis.size + 3, axis.size, axis.stride, -1};
    if (round % 5 == 3) axis = {1, axis.size, axis.stride, axis.size - 1};
    if (round % 5 == 4) map.axes.insert(map.axes.begin() + pick(0, 4), MappedAxis::broadcast(2));
    const std::vector<int> elements = mapped_elements(map);
    CAPTURE(round);
    CHECK(mapped_elements(map.simplified()) == elements);
    CHECK(map.simplified().is_reshape() == (elements == mapped_elements(IndexMap{map.source})));
  }
  CHECK(IndexMap{{2, 3, 1, 4, 5}}.simplified().output_shape() == Shape{24, 5});
  CHECK(mapped_elements(IndexMap{{2}}.over_pairs()) == std::vector{0, 1, 2, 3});
}

}  // namespace fragflow::test
