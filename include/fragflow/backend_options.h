/// @file
/// Choosing a device, and the options that a `Backend` is opened with.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/api.h"
#include "fragflow/file_path.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// How float32 tensors are stored. Arithmetic is always in 32 bits.
enum class Precision {
  automatic,  ///< `full`, or `half` with a notice on a device that renders only to half floats.
  full,       ///< 32 bits.
  half,       ///< 16 bits, except for variables, optimizer state, sums along axes and losses.
};

/// The kind of shader that a program runs as. It does not change what the program computes.
enum class Stage {
  automatic,  ///< What the device's tuning picks.
  fragment,   ///< A fragment shader, which every device has.
  compute,    ///< A compute shader, which takes ES 3.1 or GL 4.3.
};

/// Looks up a GL function by name, as `glfwGetProcAddress` does.
using GlLoader = std::function<void (*(const char* name))()>;

/// Where and how a `Backend` runs.
struct BackendOptions {
  /// A device, by its index in `list_devices` or part of its name. By default the best GPU, else a software driver.
  std::string device{};
  /// The EGL library to load in place of the system's.
  FilePath egl_library{};
  /// If set, the backend works in the application's current ES 3.0 or GL 3.3 context instead of making one.
  GlLoader adopt_context{};
  /// How float32 tensors are stored.
  Precision precision = Precision::automatic;
  /// The most bytes of textures, idle ones included. 0 leaves the limit to the device.
  std::int64_t memory_limit = 0;
  /// Lowers the device's largest texture side, to act as a smaller device. 0 keeps it.
  int max_texture_size = 0;
  /// Lowers the device's number of draw buffers, to act as a smaller device. 0 keeps it.
  int max_draw_buffers = 0;
  /// Slow and strict: an out-of-range read gives NaN, a new texture starts as NaN, and a shader that loops more often
  /// than it declared is an error. So is a shader of yours that leaves an element unset, or leaks a global.
  bool checked = false;
  /// Slow: the first op that makes a NaN out of inputs without one is an error.
  bool find_nan = false;
  /// Keeps compiled programs in `cache_folder`, so that later processes start sooner, and reads the tuning that is
  /// stored there.
  bool disk_cache = true;
  /// A folder that receives the source of each shader.
  FilePath dump_shaders{};
  /// Receives one-line notices, such as that of a software driver. By default they go to standard error.
  std::function<void(std::string_view)> on_notice{};
  /// Runs every program in one stage. `compute` is an error on a device that lacks it.
  Stage stage = Stage::automatic;
  /// A row of the tuning table, such as "mali". By default what `fragflow tune` has stored, or else the device's row.
  std::string tuning{};
  /// The folder of the disk cache. By default `fragflow` in the user's cache folder, and no cache if the user has none.
  FilePath cache_folder{};
};

/// What a backend runs on. The limits are those in force, after `BackendOptions` has lowered them.
struct DeviceInfo {
  std::string vendor;                     ///< `GL_VENDOR`.
  std::string renderer;                   ///< `GL_RENDERER`.
  std::string version;                    ///< `GL_VERSION`.
  bool is_software = false;               ///< Whether the driver draws on the CPU.
  int max_texture_size = 0;               ///< The longest side of a texture.
  int max_texture_layers = 0;             ///< The most layers of an array texture.
  int max_draw_buffers = 0;               ///< The most targets of one draw.
  int max_samplers = 0;                   ///< The most tensors that one program reads.
  Precision precision = Precision::full;  ///< `full` or `half`.
};

/// The devices that fragflow can run on, best first. `BackendOptions::device` takes an index into this list.
std::vector<DeviceInfo> list_devices(const FilePath& egl_library = {});

}  // namespace fragflow
FRAGFLOW_API_END
