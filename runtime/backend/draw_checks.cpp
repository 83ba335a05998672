#include "runtime/backend/draw_checks.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "base/errors.h"
#include "base/scoped_value.h"
#include "base/shapes.h"

namespace fragflow {
namespace {

/// Draws trials of a strict shader, and reads what they write.
class ElementTrials {
 public:
  ElementTrials(const ProgramSpec& spec, BoundDraw& draw, Storage& output)
      : spec_{spec}, draw_{draw}, output_{output} {}

  void expect_all_written() {
    const std::vector<std::int32_t> reports = words_after({.reports_writes = true});
    const auto first = std::ranges::find_if(reports, [&](std::int32_t word) { return word != one(); });
    if (first == reports.end()) return;
    const std::int64_t index = first - reports.begin();
    const std::string_view writer = spec_.output.block == 0 ? "set_output" : "store";
    // A fragment that is discarded reports nothing at all.
    if (*first != 0) {
      throw invalid_argument("{}: `discard` is reached for element {}, expected a call of {} for every element",
                             spec_.name, place_of(discarding_element(index)), writer);
    }
    throw invalid_argument("{}: no {} is reached for {} of {} elements, the first at {}", spec_.name, writer,
                           std::ranges::count(reports, 0), reports.size(), place_of(index));
  }

  /// One run of a shader calls `main` for four elements, and GLSL sets a global only before the first. So each of the
  /// others is computed once more, alone.
  void expect_independent() {
    const int lanes = std::min(output_.placement().layout.row_length, 4);
    if (spec_.output.block != 0 || lanes == 1) return;
    const std::vector<std::int32_t> together = words_after({});
    std::int64_t first = std::ssize(together);
    std::int32_t first_alone = 0;
    for (int lane = 1; lane < lanes; ++lane) {
      const std::vector<std::int32_t> alone = words_after({.skipped_lanes = kAllLanes & ~(1 << lane)});
      for (std::int64_t index = 0; index < first; ++index) {
        if (alone[index] == together[index] || lane_of(index) != lane) continue;
        first = index;
        first_alone = alone[index];
      }
    }
    if (first == std::ssize(together)) return;
    throw invalid_argument(
        "{}: a global, or a variable with no initial value, leaks from one element to the next: element {} is {} after "
        "its neighbours, but {} alone. Assign it in main before reading it",
        spec_.name, place_of(first), text_of(together[first]), text_of(first_alone));
  }

 private:
  static constexpr int kAllLanes = 0b1111;

  std::vector<std::int32_t> words_after(const glsl::Trial& trial) {
    draw_.poison_outputs();
    draw_.run_trial(trial);
    std::vector<std::int32_t> words(spec_.output.shape.elements());
    output_.download(words.data());
    return words;
  }

  /// A `discard` loses a whole texel, which starts at `index`.
  std::int64_t discarding_element(std::int64_t index) {
    if (spec_.output.block != 0) return index;
    int lane = 0;
    while (lane < 3) {
      const std::int32_t word = words_after({.skipped_lanes = kAllLanes & -(2 << lane), .reports_writes = true})[index];
      if (word != 0 && word != one()) break;
      ++lane;
    }
    return index + lane;
  }

  bool is_float() const { return spec_.output.dtype == DType::float32; }
  std::int32_t one() const { return is_float() ? std::bit_cast<std::int32_t>(1.0F) : 1; }
  int lane_of(std::int64_t index) const { return static_cast<int>(index % output_.placement().layout.row_length % 4); }
  Shape place_of(std::int64_t index) const { return coordinates_of(index, spec_.output.shape); }
  std::string text_of(std::int32_t word) const {
    return is_float() ? fmt::to_string(std::bit_cast<float>(word)) : fmt::to_string(word);
  }

  const ProgramSpec& spec_;
  BoundDraw& draw_;
  Storage& output_;
};

}  // namespace

void expect_declared_loops(const ProgramSpec& spec, BoundDraw& draw) {
  auto too_few = static_cast<int>(spec.iterations);
  if (!draw.loops_more_than(too_few)) return;
  const std::string fault = fmt::format("{} loops more often than its declared {} iterations", spec.name, too_few);
  const int budget = glsl::loop_budget(spec.output);
  if (draw.loops_more_than(budget)) throw LoopOverrun{fmt::format("{}, and past the limit of {}", fault, budget), 0};
  int enough = budget;
  while (enough - too_few > 1) {
    const int middle = std::min((too_few + enough) / 2, 2 * too_few + 2);  // Most loops are short.
    (draw.loops_more_than(middle) ? too_few : enough) = middle;
  }
  throw LoopOverrun{fmt::format("{}: it needs {}", fault, enough), enough};
}

void expect_sound_elements(Engine& engine, const ProgramSpec& spec, BoundDraw& draw, Storage& output) {
  const ScopedValue uncounted{engine.counts.readbacks, engine.counts.readbacks};
  ElementTrials trials{spec, draw, output};
  trials.expect_all_written();
  trials.expect_independent();
}

}  // namespace fragflow
