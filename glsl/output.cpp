#include "glsl/output.h"

#include <fmt/core.h>

#include <algorithm>

#include "glsl/template.h"
#include "glsl/text.h"

// The uniforms of the output:
//   output_shape   its lengths
//   output_layout  texels in a row, row length, rows in a run, blocks in a run
//   output_fold    row shift, last position
//   output_page    the first position of the page being drawn, the iterations allowed (negative: do not probe), 0

namespace fragflow::glsl {
namespace {

// Fragments past the end of the tensor repeat its last position, so that no program needs to test for them.
constexpr std::string_view kFindPlace = R"glsl(
int ff_texel, ff_run, ff_first_row, ff_last_row, ff_iterations, ff_most_iterations;
void ff_find_place() {
  ivec2 pixel = ivec2(gl_FragCoord.xy);
  int position = min(output_page.x + (pixel.y << output_fold.x) + pixel.x, output_fold.y);
  int block = quotient(position, output_layout.x);
  ff_run = <run>;
  ff_texel = position - block * output_layout.x;
  ff_first_row = ff_run * output_layout.z + (block - ff_run * output_layout.w) * BLOCK;
  ff_last_row = (ff_run + 1) * output_layout.z - 1;
  ff_iterations = 0;
  ff_most_iterations = 0;
}
)glsl";

constexpr std::string_view kElementOutput = R"glsl(
int ff_index;
Value ff_value;
Coords ff_coords;
int output_index() { return ff_index; }
Coords output_coords() { return ff_coords; }
int output_coord(int axis) { return ff_coords<axis>; }
void set_output(Value value) { ff_value = value; }
)glsl";

constexpr std::string_view kElementMain = R"glsl(
void main() {
  ff_find_place();
  Texel texel = Texel(0);
  for (int column = ff_texel * 4; column - ff_texel * 4 < 4 && column < output_layout.y; ++column) {
    ff_index = ff_first_row * output_layout.y + column;
    int rest = ff_index;
    <unravel>
    ff_coords = Coords(<coords>);
    ff_value = Value(0);
    ff_iterations = 0;
    ff_main();
    ff_most_iterations = max(ff_most_iterations, ff_iterations);
    texel = select(equal(ivec4(column & 3), ivec4(0, 1, 2, 3)), Texel(ff_value), texel);
  }
  ff_target0 = <encode>(texel);
  <probe>
}
)glsl";

constexpr std::string_view kBlockOutput = R"glsl(
#define Block Texel[BLOCK]
Block filled_block(Texel texel) { return Block(<copies>); }
int ff_row(int n) { return min(ff_first_row + n, ff_last_row); }
Coords block_coords(int n) {
  int rest = ff_row(n);
  <unravel>
  return Coords(<coords>);
}
Coords block_origin() { return block_coords(0); }
<store>
void store(Texel texel) { store(filled_block(texel)); }
)glsl";

constexpr std::string_view kBlockMain = R"glsl(
void main() {
  ff_find_place();
  ff_main();
  <probe>
}
)glsl";

/// In a probing draw, only the fragments that looped too often survive.
constexpr std::string_view kProbe = "if (max(ff_most_iterations, ff_iterations) <= output_page.y) discard;";

std::string_view encoder(Encoding encoding) { return encoding == Encoding::real_bits ? "floatBitsToUint" : ""; }

std::string_view texel_type(bool is_integer) { return is_integer ? "ivec4" : "vec4"; }

bool holds_integers(const Operand& operand) { return operand.sampler.placement.encoding == Encoding::integer; }

/// Statements that take the index `rest` apart into `c0`, `c1`, ... over the first `axes` of a shape.
std::string unravel(std::string_view shape, int axes) {
  std::string code;
  for (int axis = axes - 1; axis > 0; --axis) {
    code +=
        fmt::format("int q{1} = quotient(rest, {0}[{1}]), c{1} = rest - q{1} * {0}[{1}]; rest = q{1}; ", shape, axis);
  }
  return code + "int c0 = rest;";
}

std::string coordinate_names(int axes) {
  return join(axes, ", ", [](int axis) { return fmt::format("c{}", axis); });
}

std::string fetch_operand(const Operand& operand, int row_axes) {
  const std::string_view sampler = operand.sampler.name;
  std::string row = operand.rows == Operand::Rows::same ? "row" : "0";
  if (operand.rows == Operand::Rows::broadcast) {
    row = join(row_axes, " + ", [&](int axis) { return fmt::format("c{1} * {0}_steps[{1}]", sampler, axis); });
  }
  const std::string_view type = texel_type(holds_integers(operand));
  if (operand.sampler.by_texel) return fmt::format("  {0} {1} = {1}_texel({2}, ff_texel);\n", type, sampler, row);
  return fmt::format("  {0} {1} = {0}(get_{1}_flat({2}));\n", type, sampler, row);
}

/// `ff_formula`, the epilogue for one value, and `ff_formula4`, the same for each lane of a texel.
std::string formula_functions(const Epilogue& epilogue) {
  std::string scalars = "Value value";
  std::string texels = "Texel p";
  std::string lanes = "p.<lane>";
  int count = 0;
  const auto add = [&](std::string_view direction, bool is_integer, std::string_view name) {
    scalars += fmt::format(", {}{} {}", direction, is_integer ? "int" : "float", name);
    texels += fmt::format(", {}{} p{}", direction, texel_type(is_integer), count);
    lanes += fmt::format(", p{}.<lane>", count++);
  };
  for (const Operand& operand : epilogue.operands) add("", holds_integers(operand), operand.name);
  for (const Epilogue::Result& result : epilogue.results) add("out ", result.is_integer, result.name);
  const std::string calls = join(4, " ", [&](int lane) {
    return fmt::format("ff_formula({});", fill(lanes, {{"lane", std::string_view{"xyzw"}.substr(lane, 1)}}));
  });
  return fmt::format("void ff_formula({}) {{\n{}\n}}\nvoid ff_formula4({}) {{ {} }}\n", scalars,
                     expand({.code = epilogue.code, .prefix = "e_", .uniforms = epilogue.uniforms}), texels, calls);
}

std::string store_through(const Plan& plan, const Epilogue& epilogue) {
  const int row_axes = static_cast<int>(epilogue.row_shape.size());
  std::string once;
  std::string each_row = row_axes > 0 ? "  int rest = row; " + unravel("epilogue_shape", row_axes) + "\n" : "";
  std::string arguments;
  for (const Operand& operand : epilogue.operands) {
    (operand.rows == Operand::Rows::first ? once : each_row) += fetch_operand(operand, row_axes);
    arguments += fmt::format(", {}", operand.sampler.name);
  }
  for (std::size_t i = 0; i < epilogue.results.size(); ++i) {
    once += fmt::format("  {} result{};\n", texel_type(epilogue.results[i].is_integer), i);
    arguments += fmt::format(", result{}", i);
  }
  const std::string rows = join(plan.block(), "", [&](int n) {
    const std::string writes = join(static_cast<int>(plan.outputs.size()), "", [&](int output) {
      return fmt::format("  ff_target{} = {}(result{});\n", output * plan.block() + n,
                         encoder(plan.outputs[output].encoding), epilogue.first_result + output);
    });
    return fmt::format("  {{\n  int row = ff_row({0});\n{1}  ff_formula4(block[{0}]{2});\n{3}  }}\n", n, each_row,
                       arguments, writes);
  });
  return formula_functions(epilogue) + "void store(Block block) {\n" + once + rows + "}";
}

std::string store_directly(const Plan& plan) {
  const auto write = [&](int n) {
    return fmt::format("  ff_target{0} = {1}(block[{0}]);\n", n, encoder(plan.outputs[0].encoding));
  };
  return "void store(Block block) {\n" + join(plan.block(), "", write) + "}";
}

std::string declare_targets(const Plan& plan) {
  return join(static_cast<int>(plan.outputs.size()) * plan.block(), "", [&](int target) {
    const Encoding encoding = plan.outputs[target / plan.block()].encoding;
    const std::string_view type = encoding == Encoding::real_bits ? "uvec4" : texel_type(encoding == Encoding::integer);
    return fmt::format("layout(location = {0}) out {1} ff_target{0};\n", target, type);
  });
}

}  // namespace

OutputCode output_code(const Plan& plan) {
  const int rank = std::max(plan.spec.output.shape.rank(), 1);
  const std::string_view probe = plan.dialect.checked ? kProbe : "";
  const std::string start =
      declare_targets(plan) + fill(kFindPlace, {{"run", plan.in_runs() ? "quotient(block, output_layout.w)" : "0"}});
  if (plan.spec.output.block == 0) {
    return {start + fill(kElementOutput, {{"axis", rank > 1 ? "[axis]" : ""}}),
            fill(kElementMain, {{"unravel", unravel("output_shape", rank)},
                                {"coords", coordinate_names(rank)},
                                {"encode", encoder(plan.outputs[0].encoding)},
                                {"probe", probe}})};
  }
  // A run is one index on the axes before the block's, so finding it has taken one division already.
  const std::string rows = plan.in_runs() ? fmt::format("int c{} = rest - ff_run * output_layout.z; rest = ff_run; {}",
                                                        rank - 2, unravel("output_shape", rank - 2))
                                          : unravel("output_shape", rank - 1);
  return {start + fill(kBlockOutput, {{"copies", join(plan.block(), ", ", [](int) { return "texel"; })},
                                      {"unravel", rows},
                                      {"coords", rank > 1 ? coordinate_names(rank - 1) + ", ff_texel" : "ff_texel"},
                                      {"store", plan.epilogue != nullptr ? store_through(plan, *plan.epilogue)
                                                                         : store_directly(plan)}}),
          fill(kBlockMain, {{"probe", probe}})};
}

}  // namespace fragflow::glsl
