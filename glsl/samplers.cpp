#include "glsl/samplers.h"

#include <fmt/core.h>

#include "glsl/text.h"

// The uniforms of an input x:
//   x_shape, x_strides  the view's lengths, and `row_strides`
//   x_layout            plane mask, plane shift, run, gap
//   x_fold              column mask, row shift, page shift, row length
//   x_scale             1 / the texture's size

namespace fragflow::glsl {
namespace {

constexpr std::string_view kFetchTexel = R"glsl(
uniform highp <sampler> <x>_sampler;
<texel> <x>_fetch(int position, int plane) {
  ivec3 at = ivec3(position & <x>_fold.x, position >> <x>_fold.y, plane);
  <turn page>
  return <decode>(<fetch>);
}
int <x>_skip_gaps(int row) { return row + quotient(row, <x>_layout.z) * <x>_layout.w; }
)glsl";

constexpr std::string_view kTurnPage =
    "at.yz = ivec2(at.y & ((1 << <x>_fold.z) - 1), plane + ((at.y >> <x>_fold.z) << <x>_layout.y));";

constexpr std::string_view kElementSamplers = R"glsl(
<value> <x>_element(int index, bool inside, <value> outside) {
  index *= int(inside);
  int row = quotient(index, <x>_fold.w);
  int column = index - row * <x>_fold.w;
  row = <x>_skip_gaps(row);
  int position = (row >> <x>_layout.y) * ((<x>_fold.w - 1 >> 2) + 1) + (column >> 2);
  <value> value = lane(<x>_fetch(position, row & <x>_layout.x), column & 3);
  return inside ? value : outside;
}
<value> get_<x>_flat(int index) { return <x>_element(index, uint(index) < uint(<elements>), <poison>); }
<value> get_<x>(<parameters>) { return <x>_element(<index>, <inside>, <poison>); }
<value> get_<x>_or_zero(<parameters>) { return <x>_element(<index>, <inside>, <value>(0)); }
)glsl";

constexpr std::string_view kElementSamplersByCoords = R"glsl(
<value> get_<x>(<coords> at) { return get_<x>(<items>); }
<value> get_<x>_or_zero(<coords> at) { return get_<x>_or_zero(<items>); }
)glsl";

constexpr std::string_view kTexelSamplers = R"glsl(
Row <x>_row(<row parameters>) {
  int row = <find row>(<row>);
  return Row((row >> <x>_layout.y) * <texels>, row & <x>_layout.x, <row checked>);
}
<texel> <x>_texel(Row row, int texel) {
  <texel> value = <x>_fetch(row.position + texel, row.plane);
  return <checked value>;
}
<texel> <x>_texel(<parameters>) { return <x>_texel(<x>_row(<row items>), <last>); }
)glsl";

constexpr std::string_view kTexelOrZero = R"glsl(
<texel> <x>_texel_or_zero(<parameters>) {
  bool inside = <row inside> && uint(<last>) < uint(<texels>);
  return select(bvec4(inside), <x>_texel(<safe items>), <texel>(0));
}
)glsl";

/// The first axis from which the view's rows make up exactly one run, or -1.
int run_axis(const Sampler& sampler) {
  const int run = sampler.placement.layout.run;
  int rows = 1;
  for (int axis = sampler.view.rank() - 2; axis >= 0 && rows <= run; --axis) {
    rows *= sampler.view[axis];
    if (rows == run) return axis;
  }
  return -1;
}

}  // namespace

bool divides_rows(const Sampler& sampler) {
  if (!sampler.by_texel || sampler.view.rank() <= 2) return sampler.by_texel && sampler.view.rank() == 2;
  return sampler.placement.layout.run != 0 && run_axis(sampler) < 0;
}

ShaderValue row_strides(const Sampler& sampler) {
  const Layout& layout = sampler.placement.layout;
  const int rank = sampler.view.rank();
  const int gap_axis = !sampler.by_texel || divides_rows(sampler) ? -1 : run_axis(sampler);
  std::array<int, 16> strides{};
  strides[rank - 1] = layout.texels();
  for (int axis = rank - 2, stride = 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride = stride * sampler.view[axis] + (axis == gap_axis ? layout.gap() : 0);
  }
  return std::span<const int>{strides.data(), static_cast<std::size_t>(rank)};
}

std::string sampler_functions(const Sampler& sampler, const Dialect& dialect, std::string_view code) {
  const std::string x{sampler.name};
  const int rank = sampler.view.rank();
  const Encoding encoding = sampler.placement.encoding;
  const bool is_integer = encoding == Encoding::integer;

  std::string text{kFetchTexel};
  if (mentions(code, "get_" + x) || mentions(code, "get_" + x + "_or_zero") || mentions(code, "get_" + x + "_flat")) {
    text += kElementSamplers;
    text += rank == 1 ? "<value> get_<x>() { return get_<x>(0); }\n" : kElementSamplersByCoords;
  }
  if (sampler.by_texel) text += kTexelSamplers;
  if (sampler.by_texel && mentions(code, x + "_texel_or_zero")) text += kTexelOrZero;

  const auto each = [](int count, std::string_view separator, std::string_view pattern, std::string_view none = "") {
    const auto item = [&](int axis) { return fill(pattern, {{"i", std::to_string(axis)}}); };
    return count == 0 ? std::string{none} : join(count, separator, item);
  };
  std::string index = "i0";
  for (int axis = 1; axis < rank; ++axis) index = fmt::format("({0}) * <x>_shape[{1}] + i{1}", index, axis);
  constexpr std::string_view kInside = "uint(i<i>) < uint(<x>_shape[<i>])";
  const std::string_view poison = !dialect.checked ? "<value>(0)" : is_integer ? "-0x5eadbeef" : "NAN";

  // Later keys may stand in earlier values.
  return fill(
      text,
      {{"turn page", sampler.placement.fold.pages > 1 ? kTurnPage : ""},
       {"fetch", dialect.texel_fetch ? "texelFetch(<x>_sampler, at, 0)"
                                     : "textureLod(<x>_sampler, vec3((vec2(at.xy) + 0.5) * <x>_scale, at.z), 0.0)"},
       {"decode", encoding == Encoding::real_bits ? "uintBitsToFloat" : ""},
       {"checked value", dialect.checked
                             ? "select(bvec4(row.inside && uint(texel) < uint(<texels>)), value, <texel>(<poison>))"
                             : "value"},
       {"row checked", dialect.checked ? "<row inside>" : "true"},
       {"find row", divides_rows(sampler) ? "<x>_skip_gaps" : ""},
       {"row", rank == 1 ? "0" : each(rank - 2, "", "i<i> * <x>_strides[<i>] + ") + fmt::format("i{}", rank - 2)},
       {"row parameters", each(rank - 1, ", ", "int i<i>")},
       {"row items", each(rank - 1, ", ", "i<i>")},
       {"row inside", each(rank - 1, " && ", kInside, "true")},
       {"parameters", each(rank, ", ", "int i<i>")},
       {"items", each(rank, ", ", "at[<i>]")},
       {"safe items", each(rank, ", ", "i<i> & -int(inside)")},
       {"inside", each(rank, " && ", kInside)},
       {"elements", each(rank, " * ", "<x>_shape[<i>]")},
       {"index", index},
       {"last", fmt::format("i{}", rank - 1)},
       {"texels", fmt::format("<x>_strides[{}]", rank - 1)},
       {"coords", coords_type(rank)},
       {"poison", poison},
       {"sampler", is_integer                   ? "isampler2DArray"
                   : encoding == Encoding::real ? "sampler2DArray"
                                                : "usampler2DArray"},
       {"texel", is_integer ? "ivec4" : "vec4"},
       {"value", is_integer ? "int" : "float"},
       {"x", x}});
}

}  // namespace fragflow::glsl
