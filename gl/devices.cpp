#include "gl/devices.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <string>
#include <vector>

#include "base/errors.h"
#include "gl/capabilities.h"

namespace fragflow::gl {
namespace {

/// One way to get a display. Only opening it tells whether it works, and what it draws on.
struct DisplayRoute {
  std::string label;
  EGLenum platform = EGL_NONE;  ///< `EGL_NONE` stands for the default display.
  void* native = nullptr;
  std::vector<EGLint> attributes = {EGL_NONE};
  bool is_fallback = false;  ///< It leads to a device that other routes also reach, if there are any.
};

std::vector<DisplayRoute> angle_routes() {
  // From ANGLE's eglext_angle.h: the Khronos registry, and so glad, lacks them.
  constexpr EGLenum kPlatform = 0x3202;
  constexpr EGLint kType = 0x3203, kVulkan = 0x3450, kGles = 0x320E;
  constexpr EGLint kDeviceType = 0x3209, kSwiftShader = 0x3487, kEglDevice = 0x348E;
  constexpr EGLint kNativePlatform = 0x348F;
  return {{"Vulkan", kPlatform, nullptr, {kType, kVulkan, kNativePlatform, EGL_PLATFORM_SURFACELESS_MESA, EGL_NONE}},
          {"SwiftShader", kPlatform, nullptr, {kType, kVulkan, kDeviceType, kSwiftShader, EGL_NONE}},
          {"GLES", kPlatform, nullptr, {kType, kGles, kDeviceType, kEglDevice, EGL_NONE}}};
}

std::vector<DisplayRoute> device_routes(const Egl& egl) {
  EGLint count = 0;
  egl.QueryDevicesEXT(0, nullptr, &count);
  std::vector<EGLDeviceEXT> devices(count);
  if (count > 0) egl.QueryDevicesEXT(count, devices.data(), &count);
  // NVIDIA's come first: Mesa lists the same cards, and complains on standard error when it cannot drive them.
  std::stable_partition(devices.begin(), devices.end(), [&](EGLDeviceEXT device) {
    return lists_extension(egl.QueryDeviceStringEXT(device, EGL_EXTENSIONS), "EGL_NV_device_cuda");
  });
  std::vector<DisplayRoute> routes;
  routes.reserve(devices.size());
  for (EGLDeviceEXT device : devices) routes.push_back({"EGL device", EGL_PLATFORM_DEVICE_EXT, device});
  return routes;
}

std::vector<DisplayRoute> display_routes(const Egl& egl) {
  const auto offers = [&](std::string_view name) { return egl.has_extension(EGL_NO_DISPLAY, name); };
  std::vector<DisplayRoute> routes;
  if (offers("EGL_ANGLE_platform_angle")) {
    routes = angle_routes();
  } else if (offers("EGL_EXT_platform_device") && egl.QueryDevicesEXT != nullptr) {
    routes = device_routes(egl);
  }
  if (offers("EGL_MESA_platform_surfaceless")) {
    routes.push_back({.label = "surfaceless", .platform = EGL_PLATFORM_SURFACELESS_MESA, .is_fallback = true});
  }
  if (offers("EGL_KHR_platform_gbm")) {
    routes.push_back({.label = "GBM", .platform = EGL_PLATFORM_GBM_KHR, .is_fallback = true});
  }
  routes.push_back({.label = "default display", .is_fallback = true});
  return routes;
}

struct OpenDevice {
  std::unique_ptr<EglContext> context;
  std::string label;
  DeviceInfo info;

  /// Lower is better. Next to another GPU, Intel's is nearly always the integrated one.
  int rank() const { return info.is_software ? 2 : static_cast<int>(mentions(info.vendor, "intel")); }
  bool answers_to(std::string_view name) const {
    return mentions(label, name) || mentions(info.vendor, name) || mentions(info.renderer, name);
  }
};

OpenDevice open_route(const Egl& egl, const DisplayRoute& route) {
  EGLDisplay display = route.platform == EGL_NONE
                           ? egl.GetDisplay(EGL_DEFAULT_DISPLAY)
                           : egl.GetPlatformDisplayEXT(route.platform, route.native, route.attributes.data());
  OpenDevice device{std::make_unique<EglContext>(egl, display), route.label};
  const EglContext::Current current{*device.context};
  device.info = probe_capabilities(Functions{egl.loader()}, {}).device;
  return device;
}

/// Opens devices until one is `enough`, and gives that one alone; otherwise all that work, best first.
std::vector<OpenDevice> open_routes(const Egl& egl, const std::vector<DisplayRoute>& routes,
                                    const std::function<bool(const OpenDevice&)>& enough) {
  std::vector<OpenDevice> devices;
  std::string failures;
  for (const DisplayRoute& route : routes) {
    if (route.is_fallback && !devices.empty()) break;
    try {
      OpenDevice device = open_route(egl, route);
      const bool is_enough = enough(device);
      if (is_enough) devices.clear();
      devices.push_back(std::move(device));
      if (is_enough) break;
    } catch (const Error& error) {
      failures += fmt::format("\n  {}: {}", route.label, error.what());
    }
  }
  if (devices.empty()) {
    throw device_error("no usable device. Install a GPU driver, or Debian's libegl-mesa0 and libgl1-mesa-dri. Tried:{}",
                       failures);
  }
  std::stable_sort(devices.begin(), devices.end(), [](const auto& a, const auto& b) { return a.rank() < b.rank(); });
  return devices;
}

std::vector<OpenDevice> open_all_routes(const Egl& egl) {
  return open_routes(egl, display_routes(egl), [](const OpenDevice&) { return false; });
}

}  // namespace

std::unique_ptr<EglContext> open_device(const BackendOptions& options) {
  const Egl egl{options.egl_library};
  const std::string& name = options.device;
  std::vector<DisplayRoute> routes = display_routes(egl);
  if (name.empty()) {
    return std::move(open_routes(egl, routes, [](const OpenDevice& device) { return device.rank() == 0; })[0].context);
  }

  std::size_t index = 0;
  const auto [end, problem] = std::from_chars(name.data(), name.data() + name.size(), index);
  const bool is_index = problem == std::errc{} && end == name.data() + name.size();
  if (!is_index) {
    std::stable_partition(routes.begin(), routes.end(), [&](const auto& route) { return mentions(route.label, name); });
    const auto is_named = [&](const OpenDevice& device) { return device.answers_to(name); };
    if (auto found = open_routes(egl, routes, is_named); is_named(found[0])) return std::move(found[0].context);
  }
  std::vector<OpenDevice> devices = open_all_routes(egl);
  if (is_index && index < devices.size()) return std::move(devices[index].context);
  std::string choices;
  for (std::size_t n = 0; n < devices.size(); ++n) choices += fmt::format("\n  {}: {}", n, devices[n].info.renderer);
  throw invalid_argument("device is \"{}\", expected an index or part of a name among:{}", name, choices);
}

}  // namespace fragflow::gl

std::vector<fragflow::DeviceInfo> fragflow::list_devices(const std::filesystem::path& egl_library) {
  std::vector<DeviceInfo> found;
  for (const gl::OpenDevice& device : gl::open_all_routes(gl::Egl{egl_library})) found.push_back(device.info);
  return found;
}
