#include "gl/context.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/errors.h"
#include "gl/capabilities.h"
#include "gl/devices.h"
#include "gl/state.h"
#include "platform/process.h"

namespace fragflow::gl {
namespace {

ChosenDevice own_device_for(const BackendOptions& options) {
  platform::refuse_forked_child();
  if (!options.adopt_context) return open_device(options.egl_library, options.device);
  if (!options.device.empty() || !options.egl_library.empty()) {
    throw invalid_argument("adopt_context is set, so device and egl_library must be empty: the context has its device");
  }
  return {};
}

Functions functions_of(platform::OwnContext& context) {
  const platform::OwnContext::Current current{context};
  return Functions{context.loader()};
}

}  // namespace

Context::State::State(const BackendOptions& options, ChosenDevice device)
    : own{std::move(device.context)},
      rejected_devices{std::move(device.rejections)},
      gl{own ? functions_of(*own) : Functions{options.adopt_context}} {
  if (own) return;
  host.emplace(gl);
  host_marker.emplace(gl);
}

Context::Context(const BackendOptions& options) : state_{std::make_unique<State>(options, own_device_for(options))} {
  State& state = *state_;
  enter();
  try {
    state.select_unit(0);
    state.capabilities = probe_capabilities(state.gl, options);
  } catch (...) {
    leave();
    throw;
  }
  state.vertex_array = state.generate(ObjectKind::vertex_array, state.gl.GenVertexArrays);
  state.gl.BindVertexArray(state.vertex_array.id());
  if (state.own) {
    state.gl.Disable(GL_DITHER);
    state.gl.Enable(GL_SCISSOR_TEST);
  }
  if (options.disk_cache) state.open_binary_cache(options);
  leave();
  give_notices(state.capabilities, options, state.rejected_devices);
}

Context::~Context() {
  // Our own context takes its objects with it. An adopted one that is not current keeps them until it ends.
  State& state = *state_;
  if (state.own || !platform::may_release_to_driver() || !state.host_marker->is_current()) return;
  for (Handle* handle :
       {&state.vertex_array, &state.host_framebuffer, &state.host_sampler, &state.mixed_framebuffer, &state.relay}) {
    *handle = {};
  }
  state.vertex_shaders.clear();
  state.delete_dropped();
}

const Capabilities& Context::capabilities() const { return state_->capabilities; }

void Context::enter() {
  State& state = *state_;
  if (state.own) {
    state.own->make_current();
  } else {
    if (!state.host_marker->is_current()) {
      throw device_error("the adopted GL context is not current on this thread, or was lost");
    }
    // The application's errors must not pass for ours.
    if (state.gl.take_error() == GL_CONTEXT_LOST) state.failure = GL_CONTEXT_LOST;
    state.host->save();
    state.bound = {};
    state.gl.BindVertexArray(state.vertex_array.id());
  }
  state.delete_dropped();
}

void Context::leave() noexcept {
  if (platform::is_forked_child()) return;
  State& state = *state_;
  state.delete_dropped();
  if (state.own) return state.own->restore_previous();
  state.poll();  // Nor may the application take ours.
  state.host->restore();
}

void Context::flush() { state_->gl.Flush(); }

void Context::finish() {
  state_->gl.Finish();
  state_->check();
}

void Context::settle() noexcept try {
  if (!state_->own) return;
  const platform::OwnContext::Current current{*state_->own};
  state_->gl.Finish();
} catch (const Error&) {
  return;  // A lost context has no work left.
}

Handle Context::State::generate(ObjectKind kind, PFNGLGENTEXTURESPROC gen) {
  GLuint id = 0;
  gen(1, &id);
  return {dropped, kind, id};
}

void Context::State::delete_dropped() noexcept {
  // GL hands a deleted name out again, so `bound` must forget it.
  for (const auto& [kind, name] : dropped.take()) {
    const auto id = static_cast<GLuint>(name);
    switch (kind) {
      case ObjectKind::texture:
        std::replace(bound.textures.begin(), bound.textures.end(), id, GLuint{0});
        for (auto& image : bound.images) {
          if (image.first == id) image = {};
        }
        // An attachment would keep its memory.
        if (std::any_of(mixed_attachments.begin(), mixed_attachments.end(), [&](auto a) { return a.texture == id; })) {
          const GLuint framebuffer = mixed_framebuffer.release();
          gl.DeleteFramebuffers(1, &framebuffer);
          mixed_attachments = {};
          bound.framebuffer = 0;
        }
        gl.DeleteTextures(1, &id);
        break;
      case ObjectKind::framebuffer:
        if (bound.framebuffer == id) bound.framebuffer = 0;
        gl.DeleteFramebuffers(1, &id);
        break;
      case ObjectKind::program:
        if (bound.program == id) bound.program = 0;
        gl.DeleteProgram(id);
        break;
      case ObjectKind::pipeline:
        gl.DeleteProgramPipelines(1, &id);
        break;
      case ObjectKind::shader:
        gl.DeleteShader(id);
        break;
      case ObjectKind::buffer:
        gl.DeleteBuffers(1, &id);
        break;
      case ObjectKind::sampler:
        gl.DeleteSamplers(1, &id);
        break;
      case ObjectKind::vertex_array:
        gl.DeleteVertexArrays(1, &id);
        break;
      case ObjectKind::fence:
        gl.DeleteSync(std::bit_cast<GLsync>(name));
        break;
      case ObjectKind::query:
        gl.DeleteQueries(1, &id);
        break;
    }
  }
}

void Context::State::poll() noexcept {
  if (failure == GL_NO_ERROR) failure = gl.take_error();
  if (failure != GL_CONTEXT_LOST && gl.was_reset()) failure = GL_CONTEXT_LOST;
}

void Context::State::throw_if_failed() const {
  if (failure == GL_NO_ERROR) return;
  const std::string cause = failure == GL_CONTEXT_LOST    ? "the GL context was lost"
                            : failure == GL_OUT_OF_MEMORY ? "the driver ran out of memory while drawing"
                                                          : fmt::format("a GL call failed with error {:#x}", failure);
  throw device_error("{}, and this backend's tensors with it; make a new backend", cause);
}

void Context::State::check() {
  poll();
  throw_if_failed();
}

bool Context::State::was_refused() {
  poll();
  const bool refused = failure != GL_NO_ERROR;
  if (failure != GL_CONTEXT_LOST) failure = GL_NO_ERROR;
  throw_if_failed();
  return refused;
}

void Context::State::allocate(std::string_view object, std::int64_t bytes, const std::function<void()>& request) {
  if (bytes > capabilities.max_allocation) {
    throw resource_exhausted("{} of {} bytes is past the driver's limit of {}", object, bytes,
                             capabilities.max_allocation);
  }
  check();
  request();
  // GL has no query for the most bytes of one object, and drivers differ in the error that they give beyond it.
  if (was_refused()) {
    throw resource_exhausted("the driver has no memory for {} of {} bytes, or allows none so large", object, bytes);
  }
}

bool Context::State::ran_out_of_memory() {
  poll();
  const bool ran_out = failure == GL_OUT_OF_MEMORY;
  if (ran_out) failure = GL_NO_ERROR;
  throw_if_failed();
  return ran_out;
}

}  // namespace fragflow::gl
