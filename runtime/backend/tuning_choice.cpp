#include "runtime/backend/tuning_choice.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/paths.h"
#include "programs/tuning_table.h"
#include "runtime/backend/stored_tuning.h"

namespace fragflow {

ChosenTuning choose_tuning(const BackendOptions& options, const gl::Capabilities& capabilities) {
  const TuningRow& row = options.tuning.empty() ? row_for(capabilities.device) : row_named(options.tuning);
  ChosenTuning chosen{row.tuning, fmt::format("the {} row", row.name)};
  if (const auto path = tuning_path(options, capabilities.device);
      path && options.tuning.empty() && options.disk_cache) {
    if (const std::optional<Tuning> stored = load_tuning(*path, capabilities.device)) {
      chosen = {*stored, "measured, from " + to_utf8(*path)};
    }
  }
  chosen.tuning = fitted_tuning(chosen.tuning, capabilities, options.stage);
  return chosen;
}

Tuning fitted_tuning(Tuning tuning, const gl::Capabilities& capabilities, Stage stage) {
  const bool pairs_fragments = tuning.products.stage == Stage::fragment;
  const auto targets = static_cast<int>(std::bit_floor(static_cast<unsigned>(capabilities.device.max_draw_buffers)));
  for (Blocking* kind : {&tuning.products, &tuning.windows, &tuning.light}) {
    if (stage != Stage::automatic) kind->stage = stage;
    if (!capabilities.has_compute) kind->stage = Stage::fragment;
    kind->block = std::min(kind->block, targets);
  }
  // Only llvmpipe is known to have the `dFdx` that a pair of fragments needs, and in a small block it does not pay.
  const bool can_pair = pairs_fragments && is_llvmpipe(capabilities.device) && tuning.products.block >= 4;
  if (tuning.products.stage == Stage::fragment && !can_pair) tuning.sides = 1;
  if (!capabilities.has_compute) tuning.tiny_work = 0;
  tuning.heavy_block = std::min(tuning.heavy_block, tuning.products.block);
  tuning.fours = tuning.fours && targets >= 4;
  tuning.winograd = tuning.winograd && tuning.windows.block >= 4;
  if (capabilities.fragment_images == 0 && tuning.fetch == glsl::Fetch::image) tuning.fetch = glsl::Fetch::lod;
  tuning.relays_uniforms = tuning.relays_uniforms && capabilities.has_compute && capabilities.device.is_software;
  tuning.compiles_ahead = tuning.compiles_ahead && capabilities.compiles_in_parallel;
  if (capabilities.reports_resets) tuning.silent_watchdog_ms = 0;
  return tuning;
}

}  // namespace fragflow
