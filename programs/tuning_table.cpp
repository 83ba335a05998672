#include "programs/tuning_table.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/errors.h"

namespace fragflow {
namespace {

constexpr Stage kFragment = Stage::fragment;
constexpr Stage kCompute = Stage::compute;

constexpr std::int64_t work_of(int bits) { return std::int64_t{1} << bits; }

constexpr std::array kTuningTable{
    // It fits the smallest GPU of any family.
    TuningRow{"cautious", {.products = {kFragment, 2}, .windows = {kFragment, 2}, .silent_watchdog_ms = 500}},
    TuningRow{"videocore",
              {.products = {kFragment, 2}, .windows = {kFragment, 2, 3}, .columns = 2, .silent_watchdog_ms = 500}},
    TuningRow{"mali",
              {.products = {kFragment, 4},
               .windows = {kFragment, 2, 3},
               .heavy_block = 2,
               .columns = 2,
               .work_per_submission = work_of(24),
               .silent_watchdog_ms = 500}},
    TuningRow{"adreno",
              {.products = {kFragment, 4},
               .windows = {kFragment, 4, 3},
               .columns = 2,
               .work_per_submission = work_of(25),
               .silent_watchdog_ms = 500,
               .compiles_ahead = true}},
    TuningRow{"intel",
              {.products = {kFragment, 4, 3},
               .windows = {kFragment, 4, 3},
               .columns = 2,
               .busy_fragments = 16'384,
               .aspect = 64,
               .work_per_submission = work_of(29),
               .compiles_ahead = true}},
    TuningRow{"amd",
              {.products = {kCompute, 4, 3},
               .windows = {kCompute, 4, 5},
               .light = {kCompute},
               .sides = 2,
               .columns = 2,
               .busy_fragments = 32'768,
               .min_split_steps = 64,
               .aspect = 64,
               .work_per_submission = work_of(31),
               .compiles_ahead = true}},
    // The fragment shaders of its data-centre cards run on a small part of the chip.
    TuningRow{"nvidia",
              {.products = {kCompute, 8, 3},
               .windows = {kCompute, 4, 5},
               .light = {kCompute},
               .heavy_block = 4,
               .sides = 2,
               .columns = 2,
               .busy_fragments = 65'536,
               .aspect = 64,
               .work_per_submission = work_of(32),
               .compiles_ahead = true}},
    // A fetch costs a software driver dozens of instructions, so blocks are as large as they can be.
    TuningRow{"software",
              {.products = {kFragment, 8, 7},
               .windows = {kFragment, 8, 7},
               .light = {kFragment, 4},
               .columns = 4,
               .winograd = true,
               .busy_fragments = 1024,
               .min_split_steps = 64,
               .fetch = glsl::Fetch::lod,
               .work_per_submission = work_of(44),
               .checks_first_draw = false,
               .compiles_ahead = true}},
    // It shares out tiles of 64 rows over its threads, and walks each in 4 x 4 groups. In a narrow texture that makes
    // many tiles, and goes through memory in order.
    TuningRow{"llvmpipe",
              {.products = {kFragment, 8, 7},
               .windows = {kFragment, 8, 7},
               .light = {kFragment, 4},
               .tiny_work = 16'384,
               .sides = 2,
               .columns = 4,
               .fours = true,
               .winograd = true,
               .busy_fragments = 1024,
               .min_split_steps = 64,
               .aspect = 4096,
               .band_rows = 64,
               .fetch = glsl::Fetch::image,
               .relays_uniforms = true,
               .work_per_submission = work_of(44),
               .flushes_each_draw = true,
               .checks_first_draw = false,
               .takes_helpers = true}},
};

/// Part of a GPU's name, and its row. The first that matches wins.
constexpr std::pair<std::string_view, std::string_view> kFamilies[] = {{"V3D", "videocore"},
                                                                       {"Mali-T", "cautious"},
                                                                       {"Mali", "mali"},
                                                                       {"Immortalis", "mali"},
                                                                       {"FD3", "cautious"},
                                                                       {"FD4", "cautious"},
                                                                       {"FD", "adreno"},
                                                                       {"Adreno (TM) 3", "cautious"},
                                                                       {"Adreno (TM) 4", "cautious"},
                                                                       {"Adreno", "adreno"},
                                                                       {"Intel", "intel"},
                                                                       {"AMD", "amd"},
                                                                       {"Radeon", "amd"},
                                                                       {"NVIDIA", "nvidia"},
                                                                       {"GeForce", "nvidia"},
                                                                       {"Quadro", "nvidia"},
                                                                       {"Tesla", "nvidia"}};

}  // namespace

std::span<const TuningRow> tuning_table() { return kTuningTable; }

const TuningRow& row_named(std::string_view name) {
  const auto row = std::ranges::find(kTuningTable, name, &TuningRow::name);
  if (row != kTuningTable.end()) return *row;
  std::string names;
  for (const TuningRow& known : kTuningTable) names.append(names.empty() ? "" : ", ").append(known.name);
  throw invalid_argument("tuning is '{}', expected one of {}", name, names);
}

bool is_llvmpipe(const DeviceInfo& device) { return device.is_software && device.renderer.starts_with("llvmpipe"); }

const TuningRow& row_for(const DeviceInfo& device) {
  if (device.is_software) return row_named(is_llvmpipe(device) ? "llvmpipe" : "software");
  for (const auto& [part, row] : kFamilies) {
    if (device.renderer.find(part) != std::string::npos) return row_named(row);
  }
  return row_named("cautious");
}

}  // namespace fragflow
