#include "gl/capabilities.h"

#include <algorithm>
#include <cctype>
#include <cstdio>

#include "base/errors.h"
#include "gl/formats.h"

namespace fragflow::gl {
namespace {

/// How many targets of this format one draw can write, up to `most`. Extension lists do not tell: some promise no
/// particular format, and some GPUs cap the bytes of all targets together.
int renderable_targets(const Functions& gl, Format format, int most) {
  GLuint texture = 0;
  GLuint framebuffer = 0;
  gl.GenTextures(1, &texture);
  gl.BindTexture(GL_TEXTURE_2D_ARRAY, texture);
  allocate_storage(gl, {.format = format, .width = 1, .height = 1, .layers = most});
  gl.GenFramebuffers(1, &framebuffer);
  gl.BindFramebuffer(GL_FRAMEBUFFER, framebuffer);
  int count = 0;
  for (; count < most; ++count) {
    gl.FramebufferTextureLayer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0 + count, texture, 0, count);
    if (gl.CheckFramebufferStatus(GL_FRAMEBUFFER) != GL_FRAMEBUFFER_COMPLETE) break;
  }
  gl.DeleteFramebuffers(1, &framebuffer);
  gl.DeleteTextures(1, &texture);
  gl.take_error();
  return count;
}

int lowered_limit(int limit, int wish) { return wish == 0 ? limit : std::min(limit, wish); }

bool is_software_renderer(std::string_view renderer) {
  constexpr std::string_view kNames[] = {"llvmpipe", "softpipe", "swiftshader", "software", "basic render"};
  return std::any_of(std::begin(kNames), std::end(kNames), [&](auto name) { return mentions(renderer, name); });
}

}  // namespace

Capabilities probe_capabilities(const Functions& gl, const BackendOptions& options) {
  DeviceInfo device{.vendor = gl.text(GL_VENDOR), .renderer = gl.text(GL_RENDERER), .version = gl.text(GL_VERSION)};
  device.is_software = is_software_renderer(device.renderer);
  device.max_texture_layers = gl.integer(GL_MAX_ARRAY_TEXTURE_LAYERS);
  device.max_samplers = std::min(gl.integer(GL_MAX_TEXTURE_IMAGE_UNITS), kMaxTextureUnits);
  GLint viewport[2] = {};
  gl.GetIntegerv(GL_MAX_VIEWPORT_DIMS, viewport);
  const int side = std::min({gl.integer(GL_MAX_TEXTURE_SIZE), viewport[0], viewport[1]});
  device.max_texture_size = lowered_limit(side, options.max_texture_size);

  const int listed = std::min({gl.integer(GL_MAX_DRAW_BUFFERS), gl.integer(GL_MAX_COLOR_ATTACHMENTS), kMaxTargets});
  const int targets = lowered_limit(listed, options.max_draw_buffers);
  const int float32_targets = renderable_targets(gl, Format::float32, targets);
  const bool renders_float32 = float32_targets > 0;
  const bool is_half = options.precision == Precision::half || !renders_float32;
  if (is_half && renderable_targets(gl, Format::float16, 1) == 0) {
    throw device_error(
        "{} cannot render to {}float textures: it lacks GL_EXT_color_buffer_float and GL_EXT_color_buffer_half_float",
        device.renderer, renders_float32 ? "half-" : "");
  }
  if (!renders_float32 && options.precision == Precision::full) {
    throw device_error("{} cannot render to 32-bit floats (it lacks GL_EXT_color_buffer_float); use half precision",
                       device.renderer);
  }
  device.precision = is_half ? Precision::half : Precision::full;
  device.max_draw_buffers = renders_float32 ? float32_targets : renderable_targets(gl, Format::float_bits, targets);
  Capabilities capabilities{.device = device,
                            .renders_float32 = renders_float32,
                            .is_desktop = gl.is_desktop,
                            .has_compute = gl.has_compute,
                            .reports_resets = gl.reports_resets(),
                            .compiles_in_parallel = gl.KHR_parallel_shader_compile != 0,
                            .max_viewport = std::min(viewport[0], viewport[1])};
  if (gl.has_compute) {
    const int units = std::min(gl.integer(GL_MAX_IMAGE_UNITS), kMaxImageUnits);
    capabilities.compute_images = std::min(gl.integer(GL_MAX_COMPUTE_IMAGE_UNIFORMS), units);
    // Images and render targets count together.
    const int beside_targets = gl.integer(GL_MAX_COMBINED_SHADER_OUTPUT_RESOURCES) - device.max_draw_buffers;
    capabilities.fragment_images =
        std::clamp(beside_targets, 0, std::min(gl.integer(GL_MAX_FRAGMENT_IMAGE_UNIFORMS), units));
  } else if (options.stage == Stage::compute) {
    throw device_error("stage is compute, but {} has \"{}\", expected OpenGL ES 3.1, OpenGL 4.3 or later",
                       device.renderer, device.version);
  }
  // Its limit of 1 GiB counts its padding too. ANGLE allocates at the first use, and loses the context if that fails.
  if (mentions(device.renderer, "swiftshader")) capabilities.max_allocation = std::int64_t{1016} << 20;
  return capabilities;
}

std::string driver_key(const DeviceInfo& device) {
  return fmt::format("{}\n{}\n{}", device.vendor, device.renderer, device.version);
}

void give_notice(const BackendOptions& options, const std::string& line) {
  if (options.on_notice) return options.on_notice(line);
  std::fprintf(stderr, "fragflow: %s\n", line.c_str());
}

void give_notices(const Capabilities& capabilities, const BackendOptions& options, std::string_view rejected_devices) {
  const DeviceInfo& device = capabilities.device;
  if (device.is_software && options.device.empty() && !options.adopt_context) {
    give_notice(options, fmt::format("no GPU found; running on the software driver {}{}{}", device.renderer,
                                     rejected_devices.empty() ? "" : ". Not usable: ", rejected_devices));
  }
  if (device.precision == Precision::half && options.precision == Precision::automatic) {
    give_notice(options, fmt::format("{} renders only to half floats; running in half precision", device.renderer));
  }
}

bool mentions(std::string_view text, std::string_view part) {
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  return std::search(text.begin(), text.end(), part.begin(), part.end(), same_letter) != text.end();
}

}  // namespace fragflow::gl
