#include "glsl/samplers.h"

#include <array>

#include "glsl/encodings.h"

// The uniforms of an input x:
//   x_shape       the view's lengths
//   ff_strides_x  `row_strides`
//   ff_layout_x   plane mask, plane shift, run, gap
//   ff_fold_x     column mask, row shift, page shift or else top row, row length
//   ff_scale_x    1 / the texture's size

namespace fragflow::glsl {
namespace {

constexpr std::string_view kFetchTexel = R"glsl(
$declaration ff_sampler_$x;
$texel ff_fetch_$x(int position, int plane) {
  ivec3 at = ivec3(position & ff_fold_$x.x, position >> ff_fold_$x.y, plane);
  $turn_page
  return $decode($fetch);
}
)glsl";

constexpr std::string_view kSkipGaps =
    "int ff_skip_gaps_$x(int row) { return row + ROW_QUOTIENT(row, ff_layout_$x.z) * ff_layout_$x.w; }\n";

constexpr std::string_view kTurnPage =
    "at.yz = ivec2(at.y & ((1 << ff_fold_$x.z) - 1), plane + ((at.y >> ff_fold_$x.z) << ff_layout_$x.y));";

constexpr std::string_view kElementSamplers = R"glsl(
$value ff_element_$x(int index, bool inside, $value outside) {
  index *= int(inside);
  int row = quotient(index, ff_fold_$x.w);
  int column = index - row * ff_fold_$x.w;
  row = ff_skip_gaps_$x(row);
  int position = (row >> ff_layout_$x.y) * ((ff_fold_$x.w - 1 >> 2) + 1) + (column >> 2);
  $value value = lane(ff_fetch_$x(position, row & ff_layout_$x.x), column & 3);
  return inside ? value : outside;
}
$value get_${x}_flat(int index) { return ff_element_$x(index, uint(index) < uint($elements), $poison); }
$value get_$x($parameters) { return ff_element_$x($index, $inside, $poison); }
$value get_${x}_or_zero($parameters) { return ff_element_$x($index, $inside, $value(0)); }
)glsl";

constexpr std::string_view kElementSamplersByCoords = R"glsl(
$value get_$x($coords at) { return get_$x($items); }
$value get_${x}_or_zero($coords at) { return get_${x}_or_zero($items); }
)glsl";

constexpr std::string_view kTexelSamplers = R"glsl(
Row ${x}_row($row_parameters) {
  int row = $find_row($row);
  return Row((row >> ff_layout_$x.y) * $texels, row & ff_layout_$x.x, $row_checked);
}
$texel ${x}_texel(Row row, int texel) {
  $texel value = ff_fetch_$x(row.position + texel, row.plane);
  return $checked_value;
}
$texel ${x}_texel($parameters) { return ${x}_texel(${x}_row($row_items), $last); }
)glsl";

// Row `first + n`, which may lie outside its axis. In fours, `first` is a multiple of four, and the driver sees which
// rows share an address.
constexpr std::string_view kRowAfter = R"glsl(
Row ${x}_row($row_parameters, const int n) {
  $own_row += n;
  bool inside = $row_checked;
  $own_row = fetchable($own_row, $own_length);
  Row row = ${x}_row($row_items);
  return Row(row.position, row.plane, inside);
}
)glsl";
constexpr std::string_view kRowInFours = R"glsl(
Row ${x}_row($row_parameters, const int n) {
  int first = fetchable($own_row + (n & ~3), ($own_length - 1 & ~3) + 1);
  $own_row += n;
  bool inside = $row_checked;
  $own_row = first;
  Row row = ${x}_row($row_items);
  return Row(row.position, row.plane + (n & 3), inside);
}
)glsl";

constexpr std::string_view kTexelOrZero = R"glsl(
$texel ${x}_texel_or_zero($parameters) {
  bool inside = $row_inside && uint($last) < uint($texels);
  return select(bvec4(inside), ${x}_texel($safe_items), $texel(0));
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

std::string sampler_functions(const Sampler& sampler, const Dialect& dialect, int image_unit, const Words& words) {
  const int rank = sampler.view.rank();
  const Encoding encoding = sampler.placement.encoding;
  const bool is_integer = encoding == Encoding::integer;
  const Bindings own{{"$x", sampler.name},
                     {"$value", value_type(is_integer)},
                     {"$texel", texel_type(is_integer)},
                     {"$texels", fill("ff_strides_$x[$last]", {{"$x", sampler.name}, {"$last", rank - 1}})},
                     {"$poison", !is_integer       ? dialect.checked ? "NAN" : "0.0"
                                 : dialect.checked ? kPoisonInt
                                                   : "0"}};
  const auto is_used = [&](std::string_view name) { return words.contains(fill(name, own)); };

  std::string text{kFetchTexel};
  const bool reads_elements = is_used("get_$x") || is_used("get_${x}_or_zero") || is_used("get_${x}_flat");
  const bool reads_texels =
      sampler.by_texel && (is_used("${x}_row") || is_used("${x}_texel") || is_used("${x}_texel_or_zero"));
  if (reads_elements || reads_texels) text += kSkipGaps;
  if (reads_elements) {
    text += kElementSamplers;
    text += rank == 1 ? "$value get_$x() { return get_$x(0); }\n" : kElementSamplersByCoords;
  }
  if (reads_texels) text += kTexelSamplers;
  if (sampler.by_texel && rank > 1 && is_used("${x}_row")) text += sampler.in_fours ? kRowInFours : kRowAfter;
  if (sampler.by_texel && is_used("${x}_texel_or_zero")) text += kTexelOrZero;

  constexpr std::string_view kInside = "uint(i$i) < uint(${x}_shape[$i])";
  const std::string row_inside = rank == 1 ? "true" : repeat(rank - 1, " && ", kInside);
  const std::string matrix = repeat(rank - 2, "", "i$i * ff_strides_$x[$i] + ");
  const std::string own_row = rank == 1 ? "0" : 'i' + std::to_string(rank - 2);
  const EncodingNames names = names_of(encoding);
  const std::string declaration =
      fill(image_unit < 0 ? "uniform highp ${prefix}sampler2DArray"
                          : "layout($format, binding = $unit) readonly uniform highp ${prefix}image2DArray",
           {{"$prefix", names.prefix}, {"$format", names.image_format}, {"$unit", image_unit}});
  // These texts still hold the input's own names.
  const Bindings by_rank{
      {"$turn_page", sampler.placement.fold.pages > 1 ? kTurnPage : "at.y += ff_fold_$x.z;"},
      {"$fetch", image_unit >= 0 ? "imageLoad(ff_sampler_$x, at)"
                 : dialect.fetch == Fetch::texel
                     ? "texelFetch(ff_sampler_$x, at, 0)"
                     : "textureLod(ff_sampler_$x, vec3((vec2(at.xy) + 0.5) * ff_scale_$x, at.z), 0.0)"},
      {"$decode", names.decode},
      {"$checked_value",
       dialect.checked ? "select(bvec4(row.inside && uint(texel) < uint($texels)), value, $texel($poison))" : "value"},
      {"$row_checked", dialect.checked ? row_inside : "true"},
      {"$find_row", divides_rows(sampler) ? "ff_skip_gaps_$x" : ""},
      {"$row", matrix + own_row},
      {"$own_length", fill("${x}_shape[$i]", {{"$i", rank - 2}})},
      {"$own_row", own_row},
      {"$row_parameters", repeat(rank - 1, ", ", "int i$i")},
      {"$row_items", repeat(rank - 1, ", ", "i$i")},
      {"$row_inside", row_inside},
      {"$parameters", repeat(rank, ", ", "int i$i")},
      {"$items", repeat(rank, ", ", "at[$i]")},
      {"$safe_items", repeat(rank, ", ", "i$i & -int(inside)")},
      {"$inside", repeat(rank, " && ", kInside)},
      {"$elements", repeat(rank, " * ", "${x}_shape[$i]")},
      {"$index", std::string(rank, '(') + '0' + repeat(rank, "", ") * ${x}_shape[$i] + i$i")},
      {"$last", 'i' + std::to_string(rank - 1)},
      {"$coords", coords_type(rank)},
      {"$declaration", declaration}};
  return fill(fill(text, by_rank), own);
}

Bindings renamed_input(std::string_view name, std::string_view other) {
  Bindings renamed;
  for (const char* word :
       {"get_$x", "get_${x}_or_zero", "get_${x}_flat", "${x}_row", "${x}_texel", "${x}_texel_or_zero", "${x}_shape"}) {
    renamed.emplace_back(fill(word, {{"$x", name}}), fill(word, {{"$x", other}}));
  }
  // That name is the output's, whatever an input is called.
  if (renamed.back().key == "output_shape") renamed.pop_back();
  return renamed;
}

}  // namespace fragflow::glsl
