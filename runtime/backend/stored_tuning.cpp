#include "runtime/backend/stored_tuning.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "gl/binary_cache.h"
#include "gl/capabilities.h"
#include "programs/tuning_knobs.h"
#include "programs/tuning_table.h"
#include "runtime/files/file.h"
#include "runtime/files/json.h"

namespace fragflow {
namespace {

constexpr int kTuningFileVersion = 1;
constexpr std::int64_t kMaxTuningFileBytes = 1 << 16;

nlohmann::json tuning_document(const DeviceInfo& device, const Tuning& tuning) {
  nlohmann::json document{{"version", kTuningFileVersion}, {"driver", gl::driver_key(device)}};
  for (const TuningKnob& knob : tuning_knobs()) document["knobs"][std::string{knob.name}] = knob.label_in(tuning);
  return document;
}

}  // namespace

std::optional<std::filesystem::path> tuning_path(const BackendOptions& options, const DeviceInfo& device) {
  const std::optional<std::filesystem::path> folder = gl::cache_folder_of(options);
  if (!folder) return {};
  return *folder / "tunings" / fmt::format("{:016x}.json", gl::stable_hash(gl::driver_key(device)));
}

std::optional<Tuning> load_tuning(const std::filesystem::path& path, const DeviceInfo& device) try {
  const nlohmann::json stored = parse_json(read_file(path, kMaxTuningFileBytes));
  Tuning tuning = row_for(device).tuning;
  for (const TuningKnob& knob : tuning_knobs()) {
    for (const int value : knob.values) {
      if (stored.at("knobs").at(std::string{knob.name}) == knob.label_of(value)) knob.set(tuning, value);
    }
  }
  // Whatever was not understood, or belongs to another driver or version, makes a difference here.
  return tuning_document(device, tuning) == stored ? std::optional{tuning} : std::nullopt;
} catch (const Error&) {
  return {};
} catch (const nlohmann::json::exception&) {
  return {};
}

void save_tuning(const std::filesystem::path& path, const DeviceInfo& device, const Tuning& tuning) {
  write_file(path, tuning_document(device, tuning).dump(2) + '\n');
}

}  // namespace fragflow
