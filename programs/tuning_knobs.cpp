#include "programs/tuning_knobs.h"

#include <cmath>
#include <numeric>
#include <type_traits>
#include <utility>

namespace fragflow {
namespace {

/// The knob of the field that a chain of member pointers leads to.
template <auto... Path>
TuningKnob knob_at(std::string_view name, Bearing bearing, std::vector<int> values,
                   std::vector<std::string_view> labels = {}) {
  const auto get = [](const Tuning& tuning) { return static_cast<int>((tuning.*....*Path)); };
  const auto set = [](Tuning& tuning, int value) {
    auto& field = (tuning.*....*Path);
    field = static_cast<std::remove_reference_t<decltype(field)>>(value);
  };
  return {name, bearing, std::move(values), std::move(labels), get, set};
}

template <auto Kind>
TuningKnob stage_knob(std::string_view name, Bearing bearing) {
  return knob_at<Kind, &Blocking::stage>(name, bearing, {1, 2}, {"auto", "fragment", "compute"});
}

/// The work between two flushes, as a power of two. It follows from the device's speed.
TuningKnob submission_knob() {
  std::vector<int> bits(25);
  std::iota(bits.begin(), bits.end(), 20);
  const auto get = [](const Tuning& tuning) { return std::ilogb(static_cast<double>(tuning.work_per_submission)); };
  const auto set = [](Tuning& tuning, int value) { tuning.work_per_submission = std::int64_t{1} << value; };
  return {"submission_bits", Bearing::none, bits, {}, get, set};
}

}  // namespace

const std::vector<TuningKnob>& tuning_knobs() {
  using enum Bearing;
  static const std::vector<TuningKnob> knobs{
      stage_knob<&Tuning::products>("products.stage", products),
      stage_knob<&Tuning::windows>("windows.stage", windows),
      stage_knob<&Tuning::light>("light.stage", light),
      knob_at<&Tuning::fetch>("fetch", all, {0, 1, 2}, {"lod", "texel", "image"}),
      knob_at<&Tuning::products, &Blocking::block>("products.block", products, {1, 2, 4, 8}),
      knob_at<&Tuning::heavy_block>("heavy_block", products, {1, 2, 4, 8}),
      knob_at<&Tuning::sides>("sides", products, {1, 2}),
      knob_at<&Tuning::products, &Blocking::taps>("products.taps", products, {1, 3, 5, 7}),
      knob_at<&Tuning::windows, &Blocking::block>("windows.block", windows, {1, 2, 4, 8}),
      knob_at<&Tuning::windows, &Blocking::taps>("windows.taps", windows, {1, 3, 5, 7}),
      knob_at<&Tuning::light, &Blocking::block>("light.block", light, {1, 2, 4}),
      knob_at<&Tuning::fours>("fours", all, {0, 1}, {"off", "on"}),
      knob_at<&Tuning::winograd>("winograd", products, {0, 1}, {"off", "on"}),
      knob_at<&Tuning::columns>("columns", products, {1, 2, 4}),
      knob_at<&Tuning::aspect>("aspect", all, {1, 64, 4096}),
      knob_at<&Tuning::busy_fragments>("busy_fragments", all, {1024, 8192, 16'384, 32'768, 65'536, 262'144}),
      submission_knob()};
  return knobs;
}

}  // namespace fragflow
