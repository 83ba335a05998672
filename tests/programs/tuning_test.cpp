#include <algorithm>
#include <string>

#include "programs/tuning_knobs.h"
#include "programs/tuning_table.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/stored_tuning.h"
#include "runtime/backend/tuning_choice.h"
#include "runtime/files/file.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

const DeviceInfo kTunedMali{
    .vendor = "Mesa", .renderer = "Mali-G52 (Panfrost)", .version = "OpenGL ES 3.1 Mesa 25.0.7"};

std::filesystem::path tuning_of_version_1() { return source_dir() / "tests/programs/data/tuning_v1.json"; }

}  // namespace

TEST_CASE("the tuning table knows a GPU by its name, and is cautious with any other", "[tuning][no context]") {
  const auto [renderer, row] = GENERATE(table<std::string, std::string>({
      {"V3D 4.2.14.0", "videocore"},
      {"Mali-G52 (Panfrost)", "mali"},
      {"Mali-G715-Immortalis MC11", "mali"},
      {"Mali-T860 (Panfrost)", "cautious"},
      {"FD618", "adreno"},
      {"Adreno (TM) 740", "adreno"},
      {"FD307", "cautious"},
      {"Adreno (TM) 306", "cautious"},
      {"Mesa Intel(R) Xe Graphics (TGL GT2)", "intel"},
      {"AMD Radeon Graphics (radeonsi, renoir)", "amd"},
      {"NVIDIA H200/PCIe/SSE2", "nvidia"},
      {"ANGLE (NVIDIA, Vulkan 1.3 (NVIDIA GeForce RTX 3060))", "nvidia"},
      {"PowerVR Rogue GE8320", "cautious"},
  }));
  CHECK(row_for({.renderer = renderer}).name == row);
}

TEST_CASE("a tuning is fitted to what the device can do", "[tuning][no context]") {
  gl::Capabilities plain{.device = {.renderer = "llvmpipe (LLVM 15)", .is_software = true, .max_draw_buffers = 3}};
  const Tuning few = fitted_tuning(row_for(plain.device).tuning, plain, Stage::automatic);
  CHECK(few.products.block == 2);
  CHECK(few.sides == 1);
  CHECK((!few.fours && !few.winograd && !few.relays_uniforms && few.tiny_work == 0));
  CHECK(few.fetch == glsl::Fetch::lod);

  // SwiftShader has one `dFdx` for both rows of a 2 x 2 group, so pairs of fragments would add the wrong halves.
  plain.device.max_draw_buffers = 8;
  CHECK(fitted_tuning(row_named("llvmpipe").tuning, plain, Stage::automatic).sides == 2);
  plain.device.renderer = "ANGLE (Google, Vulkan 1.3.0 (SwiftShader Device))";
  CHECK(fitted_tuning(row_named("llvmpipe").tuning, plain, Stage::automatic).sides == 1);

  gl::Capabilities card{.device = {.max_draw_buffers = 8}, .has_compute = true, .compiles_in_parallel = true};
  const Tuning& nvidia = row_named("nvidia").tuning;
  CHECK(fitted_tuning(nvidia, card, Stage::automatic) == nvidia);
  CHECK(fitted_tuning(nvidia, card, Stage::fragment).sides == 1);
  CHECK(fitted_tuning(row_named("mali").tuning, card, Stage::compute).light.stage == Stage::compute);
  CHECK(fitted_tuning(row_named("mali").tuning, card, Stage::automatic).silent_watchdog_ms > 0);
  card.reports_resets = true;
  card.has_compute = false;
  CHECK(fitted_tuning(row_named("mali").tuning, card, Stage::automatic).silent_watchdog_ms == 0);
  CHECK(fitted_tuning(nvidia, card, Stage::automatic).products.stage == Stage::fragment);
}

TEST_CASE("every row is among its knobs' values, and shrinks to a block of one", "[tuning][no context]") {
  const TuningRow& row = GENERATE(from_range(tuning_table()));
  for (const TuningKnob& knob : tuning_knobs()) {
    CAPTURE(row.name, knob.name);
    CHECK(std::ranges::count(knob.values, knob.get(row.tuning)) == 1);
  }
  Tuning tuning = row.tuning;
  while (const std::optional<Tuning> smaller = smaller_tuning(tuning)) tuning = *smaller;
  CHECK(tuning.products.block * tuning.windows.block * tuning.light.block * tuning.products.taps == 1);
}

TEST_CASE("a stored tuning of version 1 opens", "[tuning][no context]") {
  const Tuning tuning = load_tuning(tuning_of_version_1(), kTunedMali).value_or(Tuning{});
  CHECK(tuning.products == Blocking{Stage::compute, 4, 3});
  CHECK(tuning.winograd);
  CHECK(tuning.work_per_submission == 1 << 26);
  CHECK(tuning.silent_watchdog_ms == row_named("mali").tuning.silent_watchdog_ms);
}

TEST_CASE("a stored tuning that is damaged or stale is ignored", "[tuning][no context]") {
  const TemporaryFolder folder;
  const std::string good = read_file(tuning_of_version_1());
  const auto loads_with = [&](const std::string& from, const std::string& to) {
    write_file(folder / "tuning.json", std::string{good}.replace(good.find(from), from.size(), to));
    return load_tuning(folder / "tuning.json", kTunedMali).has_value();
  };
  CHECK(loads_with("\"on\"", "\"off\""));
  CHECK(!loads_with("\"version\": 1", "\"version\": 2"));
  CHECK(!loads_with("25.0.7", "25.1.0"));
  CHECK(!loads_with("\"on\"", "\"maybe\""));
  CHECK(!loads_with("\"products.block\": \"4\"", "\"products.block\": \"3\""));
  CHECK(!loads_with("\"winograd\"", "\"other\""));
  CHECK(!loads_with("\"knobs\": {", "\"knobs\": {\"new\": \"1\","));
  CHECK(!loads_with(good.substr(good.size() / 2), ""));
  CHECK(!loads_with(good, "[]"));
  CHECK(!load_tuning(folder / "missing.json", kTunedMali));
}

TEST_CASE("a backend takes the stored tuning, unless the options say otherwise", "[tuning]") {
  const TemporaryFolder folder;
  Tuning stored = row_for(gpu().device()).tuning;
  stored.busy_fragments = 262'144;
  save_tuning(tuning_path({.cache_folder = folder.path()}, gpu().device()).value_or(""), gpu().device(), stored);
  const auto takes_it = [&](bool disk_cache, const std::string& row) {
    BackendOptions chosen = options();
    chosen.disk_cache = disk_cache;
    chosen.tuning = row;
    chosen.cache_folder = folder.path();
    return Engine::of(Backend{chosen}).tuning.busy_fragments == 262'144;
  };
  CHECK(takes_it(true, ""));
  CHECK(!takes_it(false, ""));
  CHECK(!takes_it(true, "mali"));
  CHECK(refuses([] { tuned_gpu("voodoo"); }, {"tuning is 'voodoo'", "videocore"}));
}

}  // namespace fragflow::test
