#include "gl/devices.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <optional>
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
  bool is_fallback = false;                        ///< It nearly always leads to a device that another route reaches.
  const platform::NativeDriver* driver = nullptr;  ///< If set, the route goes through it, and not through EGL.
};

/// Where to look for devices.
struct Drivers {
  std::optional<Egl> egl{};
  /// Why there is none.
  std::string egl_failure{};
  const platform::NativeDriver* native = nullptr;
};

Drivers drivers_for(const std::filesystem::path& egl_library) {
  Drivers drivers{.native = egl_library.empty() ? platform::native_driver() : nullptr};
  try {
    drivers.egl.emplace(egl_library);
  } catch (const Error& error) {
    if (drivers.native == nullptr) throw;
    drivers.egl_failure = error.what();
  }
  return drivers;
}

bool is_angle(const Egl& egl) { return egl.has_extension(EGL_NO_DISPLAY, "EGL_ANGLE_platform_angle"); }

constexpr const char* kSwiftShaderLabel = "SwiftShader";

std::vector<DisplayRoute> angle_routes(const Egl& egl) {
  // From ANGLE's eglext_angle.h: the Khronos registry, and so glad, lacks them.
  constexpr EGLenum kPlatform = 0x3202;
  constexpr EGLint kType = 0x3203, kVulkan = 0x3450, kGles = 0x320E, kDirect3D = 0x3208;
  constexpr EGLint kDeviceType = 0x3209, kSwiftShader = 0x3487, kEglDevice = 0x348E;
  constexpr EGLint kNativePlatform = 0x348F, kSurfaceless = EGL_PLATFORM_SURFACELESS_MESA;
  // ANGLE keys its displays by their attributes, but not by the device type. So the two routes through Vulkan share the
  // display of whichever opens first. They must: with two, ANGLE calls one driver's functions on the other's objects.
  std::vector<DisplayRoute> routes{
      {"Vulkan", kPlatform, nullptr, {kType, kVulkan, kNativePlatform, kSurfaceless, EGL_NONE}},
      {kSwiftShaderLabel,
       kPlatform,
       nullptr,
       {kType, kVulkan, kNativePlatform, kSurfaceless, kDeviceType, kSwiftShader, EGL_NONE}}};
  if (egl.has_extension(EGL_NO_DISPLAY, "EGL_ANGLE_platform_angle_d3d")) {
    routes.insert(routes.begin(), {"Direct3D 11", kPlatform, nullptr, {kType, kDirect3D, EGL_NONE}});
  } else {
    routes.push_back({"GLES", kPlatform, nullptr, {kType, kGles, kDeviceType, kEglDevice, EGL_NONE}});
  }
  return routes;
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
  for (EGLDeviceEXT device : devices) {
    constexpr EGLint kDrmFile = 0x3233;
    const bool has_file = lists_extension(egl.QueryDeviceStringEXT(device, EGL_EXTENSIONS), "EGL_EXT_device_drm");
    const char* file = has_file ? egl.QueryDeviceStringEXT(device, kDrmFile) : nullptr;
    routes.push_back({file != nullptr ? file : "EGL device", EGL_PLATFORM_DEVICE_EXT, device});
  }
  return routes;
}

std::vector<DisplayRoute> display_routes(const Egl& egl) {
  const auto offers = [&](std::string_view name) { return egl.has_extension(EGL_NO_DISPLAY, name); };
  std::vector<DisplayRoute> routes;
  if (is_angle(egl)) {
    routes = angle_routes(egl);
  } else if (offers("EGL_EXT_platform_device") &&
             (offers("EGL_EXT_device_enumeration") || offers("EGL_EXT_device_base")) &&
             egl.QueryDevicesEXT != nullptr && egl.QueryDeviceStringEXT != nullptr) {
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

std::vector<DisplayRoute> routes_of(const Drivers& drivers) {
  std::vector<DisplayRoute> routes;
  if (drivers.egl) routes = display_routes(*drivers.egl);
  if (drivers.native != nullptr)
    routes.push_back({.label = std::string{drivers.native->name}, .driver = drivers.native});
  return routes;
}

struct OpenDevice {
  std::unique_ptr<platform::OwnContext> context;
  EGLDisplay display;
  std::string label;
  DeviceInfo info;

  /// Lower is better. Next to another GPU, Intel's is nearly always the integrated one.
  int rank() const { return info.is_software ? 2 : static_cast<int>(mentions(info.vendor, "intel")); }
  bool answers_to(std::string_view name) const {
    return mentions(label, name) || mentions(info.vendor, name) || mentions(info.renderer, name);
  }
};

/// What a search found, and a "route: reason" for each route that failed.
struct DeviceSearch {
  std::vector<OpenDevice> devices;
  std::vector<std::string> failures;
  /// The failures but those of fallbacks without a display, which are usual and hide no device.
  std::vector<std::string> rejections;

  bool has_gpu() const {
    return std::any_of(devices.begin(), devices.end(), [](const OpenDevice& found) { return !found.info.is_software; });
  }
  /// Routes may share a display, and a fallback that finds no GPU has led to a software driver again.
  bool is_new(const OpenDevice& device, const DisplayRoute& route) const {
    return std::none_of(devices.begin(), devices.end(), [&](const OpenDevice& found) {
      return (route.is_fallback && device.info.is_software) ||
             (found.display == device.display && found.info.renderer == device.info.renderer);
    });
  }
  ChosenDevice take(std::size_t index) {
    return {std::move(devices[index].context), fmt::format("{}", fmt::join(rejections, "; "))};
  }
};

EGLDisplay open_display(const Egl& egl, const DisplayRoute& route) {
  EGLDisplay display = route.platform == EGL_NONE
                           ? egl.GetDisplay(EGL_DEFAULT_DISPLAY)
                           : egl.platform_display(route.platform, route.native, route.attributes);
  if (display == EGL_NO_DISPLAY || egl.Initialize(display, nullptr, nullptr) == EGL_FALSE) {
    throw device_error("its display does not open (EGL error {:#x})", egl.GetError());
  }
  return display;
}

OpenDevice probe_device(std::unique_ptr<platform::OwnContext> context, EGLDisplay display, const std::string& label) {
  OpenDevice device{std::move(context), display, label};
  const platform::OwnContext::Current current{*device.context};
  device.info = probe_capabilities(Functions{device.context->loader()}, {}).device;
  if (label == kSwiftShaderLabel && !mentions(device.info.renderer, label)) {
    throw device_error("ANGLE has one Vulkan display in a process, and that is open on {}", device.info.renderer);
  }
  return device;
}

/// Opens devices until one is `enough`, and gives that one alone; otherwise all that work, best first.
DeviceSearch open_routes(const Drivers& drivers, const std::vector<DisplayRoute>& routes,
                         const std::function<bool(const OpenDevice&)>& enough) {
  DeviceSearch search;
  std::vector<OpenDevice>& devices = search.devices;
  const Egl* egl = drivers.egl ? &*drivers.egl : nullptr;
  if (egl == nullptr) search.failures = search.rejections = {drivers.egl_failure};
  for (const DisplayRoute& route : routes) {
    // On ANGLE, a fallback may open a second Vulkan display.
    if (route.is_fallback && (is_angle(*egl) ? !devices.empty() : search.has_gpu())) continue;
    EGLDisplay display = EGL_NO_DISPLAY;
    try {
      if (route.driver == nullptr) display = open_display(*egl, route);
      OpenDevice device =
          probe_device(route.driver != nullptr ? route.driver->open() : std::make_unique<EglContext>(*egl, display),
                       display, route.label);
      const bool is_enough = enough(device);
      if (is_enough) devices.clear();
      if (search.is_new(device, route)) devices.push_back(std::move(device));
      if (is_enough) break;
    } catch (const Error& error) {
      search.failures.emplace_back(within(route.label, error).what());
      if (!route.is_fallback || display != EGL_NO_DISPLAY) search.rejections.push_back(search.failures.back());
    }
  }
  if (devices.empty()) {
    throw device_error("no usable device. {}. Tried:\n  {}", platform::driver_advice(),
                       fmt::join(search.failures, "\n  "));
  }
  std::stable_sort(devices.begin(), devices.end(), [](const auto& a, const auto& b) { return a.rank() < b.rank(); });
  return search;
}

DeviceSearch open_all_routes(const Drivers& drivers) {
  return open_routes(drivers, routes_of(drivers), [](const OpenDevice&) { return false; });
}

ChosenDevice choose_device(const Drivers& drivers, const std::string& name) {
  std::vector<DisplayRoute> routes = routes_of(drivers);
  if (name.empty())
    return open_routes(drivers, routes, [](const OpenDevice& device) { return device.rank() == 0; }).take(0);

  std::size_t index = 0;
  const auto [end, problem] = std::from_chars(name.data(), name.data() + name.size(), index);
  const bool is_index = problem == std::errc{} && end == name.data() + name.size();
  if (!is_index) {
    std::stable_partition(routes.begin(), routes.end(), [&](const auto& route) { return mentions(route.label, name); });
    const auto is_named = [&](const OpenDevice& device) { return device.answers_to(name); };
    if (DeviceSearch named = open_routes(drivers, routes, is_named); is_named(named.devices[0])) return named.take(0);
  }
  DeviceSearch all = open_all_routes(drivers);
  if (is_index && index < all.devices.size()) return all.take(index);
  std::string choices;
  for (std::size_t n = 0; n < all.devices.size(); ++n) {
    choices += fmt::format("\n  {}: {}", n, all.devices[n].info.renderer);
  }
  if (!all.failures.empty()) choices += fmt::format("\nNot usable:\n  {}", fmt::join(all.failures, "\n  "));
  throw invalid_argument("device is \"{}\", expected an index or part of a name among:{}", name, choices);
}

}  // namespace

ChosenDevice open_device(const Egl& egl, const std::string& name) { return choose_device({.egl = egl}, name); }

ChosenDevice open_device(const std::filesystem::path& egl_library, const std::string& name) {
  return choose_device(drivers_for(egl_library), name);
}

}  // namespace fragflow::gl

std::vector<fragflow::DeviceInfo> fragflow::list_devices(const FilePath& egl_library) {
  std::vector<DeviceInfo> found;
  for (const gl::OpenDevice& device : gl::open_all_routes(gl::drivers_for(egl_library)).devices)
    found.push_back(device.info);
  return found;
}
