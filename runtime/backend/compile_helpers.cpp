#include "runtime/backend/compile_helpers.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <system_error>
#include <thread>

namespace fragflow {
namespace {

/// A helper takes as long to start as a shader does to compile.
constexpr std::size_t kDrawsForAHelper = 3;
constexpr std::size_t kMaxHelpers = 7;

/// Of a texture's size, only whether each side is a power of two changes the compiled shader.
gl::TextureSpec tiny_twin(gl::TextureSpec spec) {
  const auto shrunk = [](int side) { return std::has_single_bit(static_cast<unsigned>(side)) ? 8 : 9; };
  return {spec.format, shrunk(spec.width), shrunk(spec.height), shrunk(spec.layers)};
}

void draw_once(gl::Context& context, gl::Program& program, const FirstDraw& draw) {
  std::vector<std::shared_ptr<gl::Texture>> textures;
  const auto create = [&](const gl::TextureSpec& spec) {
    return textures.emplace_back(context.create_texture(tiny_twin(spec))).get();
  };
  std::vector<const gl::Texture*> inputs;
  std::vector<gl::Target> targets;
  for (const gl::TextureSpec& input : draw.inputs) inputs.push_back(create(input));
  for (const gl::TextureSpec& output : draw.outputs) targets.push_back({create(output), 0, draw.drawn_layers});
  context.draw({&program, inputs, {}, targets, {0, 0, 2, 1}});
  context.finish();
}

/// Whatever fails here is left for the backend's own draw to find.
void help(const BackendOptions& options, const std::function<const FirstDraw*()>& next) noexcept try {
  gl::Context context{{.device = options.device,
                       .egl_library = options.egl_library,
                       .disk_cache = false,
                       .on_notice = [](std::string_view) {}}};
  context.enter();
  const std::unique_ptr<gl::Context, void (*)(gl::Context*)> leave{&context, [](gl::Context* own) { own->leave(); }};
  while (const FirstDraw* draw = next()) {
    const std::shared_ptr<gl::Program> program = context.start_linking(draw->source);
    context.finish_linking(*program);
    draw_once(context, *program, *draw);
  }
} catch (const std::exception&) {
  return;
}

}  // namespace

void draw_with_helpers(gl::Context& context, const BackendOptions& options, const std::vector<FirstDraw>& draws,
                       const std::function<gl::Program*(std::size_t)>& own_program) {
  const std::size_t spare_cores = std::max(std::thread::hardware_concurrency(), 1U) - 1;
  const std::size_t count = std::min({spare_cores, draws.size() / kDrawsForAHelper, kMaxHelpers});
  if (count == 0) return;
  std::atomic<std::size_t> taken = 0;
  std::atomic<std::size_t> back = draws.size();
  const auto next_from_back = [&] { return taken++ < draws.size() ? &draws[--back] : nullptr; };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() < count) helpers.emplace_back(help, std::cref(options), next_from_back);
  } catch (const std::system_error&) {  // With fewer threads, it only takes longer.
  }
  for (std::size_t front = 0; taken++ < draws.size(); ++front) {
    if (gl::Program* program = own_program(front)) draw_once(context, *program, draws[front]);
  }
}

}  // namespace fragflow
