#include <limits>

#include "base/errors.h"
#include "gl/state.h"

namespace fragflow::gl {

std::shared_ptr<Texture> Context::create_texture(const TextureSpec& spec) {
  State& state = *state_;
  state.delete_dropped();
  auto texture = std::make_shared<Texture>();
  texture->spec = spec;
  texture->handle = state.generate(ObjectKind::texture, state.gl.GenTextures);
  state.edit_texture(*texture);
  state.allocate("a texture", spec.bytes(), [&] { allocate_storage(state.gl, spec); });
  return texture;
}

void Context::upload(const Texture& texture, int layer, int first_row, int rows, const void* texels) {
  State& state = *state_;
  state.check();
  state.edit_texture(texture);
  const FormatEnums enums = enums_of(texture.spec.format);
  state.gl.TexSubImage3D(GL_TEXTURE_2D_ARRAY, 0, 0, first_row, layer, texture.spec.width, rows, 1, enums.layout,
                         enums.type, texels);
  if (state.ran_out_of_memory()) throw resource_exhausted("the driver has no memory for an upload");
}

void Context::download(const Texture& texture, int layer, int first_row, int rows, void* texels) {
  State& state = *state_;
  state.throw_if_failed();
  state.bind_target({&texture, layer});
  const FormatEnums enums = enums_of(texture.spec.format);
  state.gl.ReadPixels(0, first_row, texture.spec.width, rows, enums.layout, enums.type, texels);
  state.check();
}

void Context::poison(const Texture& texture) {
  constexpr GLfloat kNan = std::numeric_limits<GLfloat>::quiet_NaN();
  constexpr GLuint kNanBits = 0x7FC00000;
  constexpr GLint kOdd = -0x6543210F;
  constexpr GLfloat kFloats[] = {kNan, kNan, kNan, kNan};
  constexpr GLuint kBits[] = {kNanBits, kNanBits, kNanBits, kNanBits};
  constexpr GLint kInts[] = {kOdd, kOdd, kOdd, kOdd};

  State& state = *state_;
  state.set_scissor({0, 0, texture.spec.width, texture.spec.height});
  for (int layer = 0; layer < texture.spec.layers; ++layer) {
    state.bind_target({&texture, layer});
    if (texture.spec.format == Format::int32) {
      state.gl.ClearBufferiv(GL_COLOR, 0, kInts);
    } else if (texture.spec.format == Format::float_bits) {
      state.gl.ClearBufferuiv(GL_COLOR, 0, kBits);
    } else {
      state.gl.ClearBufferfv(GL_COLOR, 0, kFloats);
    }
  }
}

}  // namespace fragflow::gl
