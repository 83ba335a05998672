#include <cstring>

#include "base/errors.h"
#include "gl/state.h"

namespace fragflow::gl {

std::shared_ptr<Download> Context::start_download(const Texture& texture, int first_row, std::span<const int> rows) {
  State& state = *state_;
  const Functions& gl = state.gl;
  state.check();
  auto download = std::make_shared<Download>();
  download->layers.reserve(rows.size());
  const FormatEnums enums = enums_of(texture.spec.format);
  for (std::size_t layer = 0; layer < rows.size(); ++layer) {
    state.bind_target({&texture, static_cast<int>(layer)});
    const GLsizeiptr bytes = GLsizeiptr{16} * texture.spec.width * rows[layer];
    download->layers.push_back({state.generate(ObjectKind::buffer, gl.GenBuffers), bytes});
    const GLuint buffer = download->layers.back().buffer.id();
    state.allocate("a read-back", bytes, [&] {
      gl.BindBuffer(GL_PIXEL_PACK_BUFFER, buffer);
      gl.BufferData(GL_PIXEL_PACK_BUFFER, bytes, nullptr, GL_STREAM_READ);
      gl.BindBuffer(GL_PIXEL_PACK_BUFFER, 0);
    });
    gl.BindBuffer(GL_PIXEL_PACK_BUFFER, buffer);
    gl.ReadPixels(0, first_row, texture.spec.width, rows[layer], enums.layout, enums.type, nullptr);
    gl.BindBuffer(GL_PIXEL_PACK_BUFFER, 0);
    if (state.ran_out_of_memory()) throw resource_exhausted("the driver has no memory to read back {} bytes", bytes);
  }
  download->fence = insert_fence();
  return download;
}

bool Context::has_arrived(const Download& download) { return has_passed(*download.fence); }

std::shared_ptr<Fence> Context::insert_fence() {
  auto fence = std::make_shared<Fence>();
  fence->handle = {state_->dropped, state_->gl.FenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0)};
  state_->gl.Flush();
  return fence;
}

bool Context::has_passed(const Fence& fence) {
  const GLenum status = state_->gl.ClientWaitSync(fence.handle.sync(), 0, 0);
  state_->check();
  return status != GL_TIMEOUT_EXPIRED;
}

void Context::download(const Download& download, int layer, void* texels) {
  State& state = *state_;
  const Functions& gl = state.gl;
  state.check();
  const auto& [buffer, bytes] = download.layers.at(layer);
  gl.BindBuffer(GL_PIXEL_PACK_BUFFER, buffer.id());
  const void* mapped = gl.MapBufferRange(GL_PIXEL_PACK_BUFFER, 0, bytes, GL_MAP_READ_BIT);
  if (mapped != nullptr) std::memcpy(texels, mapped, bytes);
  const bool is_intact = mapped != nullptr && gl.UnmapBuffer(GL_PIXEL_PACK_BUFFER) == GL_TRUE;
  gl.BindBuffer(GL_PIXEL_PACK_BUFFER, 0);
  if (state.ran_out_of_memory()) throw resource_exhausted("the driver has no memory to read back {} bytes", bytes);
  if (!is_intact) throw device_error("the driver lost the values of a read-back");
}

}  // namespace fragflow::gl
