#include "glsl/output.h"

#include <algorithm>

#include "glsl/encodings.h"
#include "glsl/stages.h"
#include "glsl/template.h"
#include "glsl/trial.h"

// The uniforms of the output:
//   output_shape  its lengths
//   ff_layout     texels in a row, row length, rows in a run, blocks in a run
//   ff_fold       row shift, last position, page shift, top row
//   ff_page       the first position or invocation of the draw, `Trial::word`, 0

namespace fragflow::glsl {
namespace {

constexpr std::string_view kFindPlace = R"glsl(
int ff_texel, ff_run, ff_first_row, ff_last_row, ff_iterations, ff_most_iterations;
void ff_find_place() {
  int position = ff_position();
  int block = ROW_QUOTIENT(position, ff_layout.x);
  ff_run = $run;
  ff_texel = position - block * ff_layout.x;
  ff_first_row = ff_run * ff_layout.z + (block - ff_run * ff_layout.w) * BLOCK;
  ff_last_row = (ff_run + 1) * ff_layout.z - 1;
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
int output_coord(int axis) { return ff_coords$axis; }
void set_output(Value value) { ff_value = value;$note }
)glsl";

constexpr std::string_view kElementMain = R"glsl(
void main() {
  $enter
  ff_find_place();
  Texel texel = Texel(0);
  for (int column = ff_texel * 4; column - ff_texel * 4 < 4 && column < ff_layout.y; ++column) {
    ${skip}ff_index = ff_first_row * ff_layout.y + column;
    int rest = ff_index;
    $unravel
    ff_coords = Coords($coords);
    ff_value = Value($unset);
    ff_iterations = 0;
    ff_main();$report
    ff_most_iterations = max(ff_most_iterations, ff_iterations);
    texel = select(equal(ivec4(column & 3), ivec4(0, 1, 2, 3)), Texel(ff_value), texel);
  }
  $store
  $leave
}
)glsl";

constexpr std::string_view kBlockOutput = R"glsl(
#define Block Texel[BLOCK]
Block filled_block(Texel texel) { return Block($copies); }
int ff_row(int n) { return min(ff_first_row + n, ff_last_row); }
Coords block_coords(int n) {
  int rest = ff_row(n);
  $unravel
  return Coords($coords);
}
Coords block_origin() { return block_coords(0); }
void store(const int side, Block block) {$note
  if ($owns_side) {
  $store}
}
void store(Block block) { $sides }
void store(Texel texel) { store(filled_block(texel)); }
)glsl";

constexpr std::string_view kBlockMain = R"glsl(
void main() {
  $enter
  ff_find_place();
  ff_main();$report
  $leave
}
)glsl";

/// What a strict shader has besides, for its trials.
struct TrialCode {
  /// Where a value is written, before `main` is called, and after.
  std::string_view note{};
  std::string_view skip{};
  std::string report{};
};

TrialCode trial_code(const Plan& plan) {
  if (!plan.dialect.strict) return {};
  if (plan.spec.output.block == 0) {
    return {" ff_written = 1;", "if (ff_skips(column & 3)) continue;\n    ff_written = 0;\n    ",
            "\n    if (ff_reports()) ff_value = Value(ff_written);"};
  }
  const std::string sides = repeat(plan.spec.output.span, " ", "store($i, filled_block(Texel(ff_written >> $i & 1)));");
  return {.note = " ff_written |= 1 << side;", .report = "\n  if (ff_reports()) { " + sides + " }"};
}

/// An element that `main` does not set. Built-in programs run no trials, so in checked mode it must stand out.
std::string_view unset_value(const Plan& plan) {
  if (!plan.dialect.checked) return "0";
  return plan.spec.output.dtype == DType::float32 ? "uintBitsToFloat(0x7fc00000u)" : kPoisonInt;
}

// The epilogue for one value, and for each lane of a texel.
constexpr std::string_view kFormula = R"glsl(
void ff_formula(Value value$scalars) {
$code
}
void ff_formula4(Texel p$texels) { $calls }
)glsl";

bool holds_integers(const Operand& operand) { return operand.sampler.placement.encoding == Encoding::integer; }

/// Statements that take the index `rest` apart into `c0`, `c1`, ... over the first `axes` of a shape.
std::string unravel(std::string_view shape, int axes, std::string_view quotient = "ROW_QUOTIENT") {
  std::string code;
  for (int axis = axes - 1; axis > 0; --axis) {
    code += fill("int q$i = $quotient(rest, $shape[$i]), c$i = rest - q$i * $shape[$i]; rest = q$i; ",
                 {{"$quotient", quotient}, {"$shape", shape}, {"$i", axis}});
  }
  return code + "int c0 = rest;";
}

/// An expression for the texel of operand `$x` that goes with the block's row `$i`.
std::string operand_texel(const Operand& operand, int row_axes) {
  using enum Operand::Rows;
  const bool by_texel = operand.sampler.by_texel;
  if (operand.rows == placed) return "ff_fetch_$x(ff_position() + side, $i)";
  // Every layout starts with the first row.
  if (operand.rows == one && operand.row == 0)
    return by_texel ? "ff_fetch_$x(ff_texel + side, 0)" : "ff_fetch_$x(0, 0).xxxx";
  const std::string row = operand.rows == broadcast ? repeat(row_axes, " + ", "c$i * ff_steps_$x[$i]")
                          : operand.rows == one     ? std::to_string(operand.row)
                                                    : "row";
  return by_texel ? "${x}_texel(" + row + ", ff_texel + side)" : "$texel(get_${x}_flat(" + row + "))";
}

std::string fetch_operand(const Operand& operand, int row_axes) {
  return fill("  $texel $x = " + operand_texel(operand, row_axes) + ";\n",
              {{"$texel", texel_type(holds_integers(operand))}, {"$x", operand.sampler.name}});
}

std::string formula_functions(const Epilogue& epilogue) {
  std::string scalars, texels, lanes;
  Bindings renamed;
  const auto add = [&](std::string_view direction, bool is_integer, std::string_view name) {
    const Bindings own{{"$out", direction},
                       {"$value", value_type(is_integer)},
                       {"$texel", texel_type(is_integer)},
                       {"$n", static_cast<int>(renamed.size())},
                       {"$name", name}};
    renamed.emplace_back(name, fill("ff_v${n}_$name", own));
    scalars += fill(", $out$value ff_v${n}_$name", own);
    texels += fill(", $out$texel p$n", own);
    lanes += fill(", p$n[$i]", own);
  };
  for (const Operand& operand : epilogue.operands) add("", holds_integers(operand), operand.name);
  for (const Epilogue::Result& result : epilogue.results) add("out ", result.is_integer, result.name);
  const Template source{.code = epilogue.code, .prefix = "ff_e_", .uniforms = epilogue.uniforms, .renamed = renamed};
  return fill(kFormula, {{"$scalars", scalars},
                         {"$texels", texels},
                         {"$code", expand(source)},
                         {"$calls", repeat(4, " ", "ff_formula(p[$i]" + lanes + ");")}});
}

/// Writes `texel`, which may hold a `$i`, to an output for the block's row `$i`.
std::string write_target(const Plan& plan, const StageCode& stage, int output, std::string_view texel) {
  const std::string encoded =
      fill("$encode($texel)", {{"$encode", names_of(plan.outputs[output].encoding).encode}, {"$texel", texel}});
  return "  " + fill(stage.write, {{"$output", output}, {"$texel", encoded}}) + '\n';
}

std::string store_through(const Plan& plan, const StageCode& stage, const Epilogue& epilogue) {
  const int row_axes = static_cast<int>(epilogue.row_shape.size());
  std::string once, arguments;
  std::string each_row = "  {\n  int row = ff_row($i);\n";
  if (row_axes > 0) each_row += "  int rest = row; " + unravel("ff_row_axes", row_axes) + "\n";
  for (const Operand& operand : epilogue.operands) {
    (operand.rows == Operand::Rows::one ? once : each_row) += fetch_operand(operand, row_axes);
    arguments.append(", ").append(operand.sampler.name);
  }
  for (int i = 0; i < std::ssize(epilogue.results); ++i) {
    once += fill("  $texel result$i;\n", {{"$texel", texel_type(epilogue.results[i].is_integer)}, {"$i", i}});
    arguments += ", result" + std::to_string(i);
  }
  each_row += "  ff_formula4(block[$i]" + arguments + ");\n";
  for (int output = 0; output < std::ssize(plan.outputs); ++output) {
    each_row += write_target(plan, stage, output, "result" + std::to_string(epilogue.first_result + output));
  }
  return once + repeat(plan.block(), "", each_row + "  }\n");
}

}  // namespace

OutputCode output_code(const Plan& plan) {
  const int rank = std::max(plan.spec.output.shape.rank(), 1);
  const StageCode stage = plan.dialect.computes ? compute_code(plan) : fragment_code(plan);
  const std::string start = fill("const int ff_span = $span;\n", {{"$span", plan.spec.output.span}}) +
                            stage.declarations + (plan.dialect.strict ? kTrialFunctions : "") +
                            fill(kFindPlace, {{"$run", plan.in_runs() ? "ROW_QUOTIENT(block, ff_layout.w)" : "0"}});
  const std::string enter = std::string{plan.dialect.relays_uniforms ? "ff_take_relayed(); " : ""}.append(stage.enter);
  const std::string seek = std::string{stage.seek_side} + '\n';
  const TrialCode trial = trial_code(plan);
  if (plan.spec.output.block == 0) {
    return {start + fill(kElementOutput, {{"$axis", rank > 1 ? "[axis]" : ""}, {"$note", trial.note}}),
            fill(kElementMain,
                 {{"$enter", enter},
                  {"$skip", trial.skip},
                  {"$unset", unset_value(plan)},
                  {"$report", trial.report},
                  {"$unravel", unravel("output_shape", rank, "quotient")},
                  {"$coords", repeat(rank, ", ", "c$i")},
                  {"$store", fill(seek, {{"side", 0}}) + repeat(1, "", write_target(plan, stage, 0, "texel"))},
                  {"$leave", stage.leave}})};
  }
  // A run is one index on the axes before the block's, so finding it has taken one division already.
  const std::string rows = plan.in_runs()
                               ? fill("int c$i = rest - ff_run * ff_layout.z; rest = ff_run; ", {{"$i", rank - 2}}) +
                                     unravel("output_shape", rank - 2)
                               : unravel("output_shape", rank - 1);
  const Epilogue* epilogue = plan.epilogue;
  const std::string writes = epilogue != nullptr ? store_through(plan, stage, *epilogue)
                                                 : repeat(plan.block(), "", write_target(plan, stage, 0, "block[$i]"));
  return {start + (epilogue != nullptr ? formula_functions(*epilogue) : "") +
              fill(kBlockOutput, {{"$copies", repeat(plan.block(), ", ", "texel")},
                                  {"$unravel", rows},
                                  {"$coords", repeat(rank - 1, "", "c$i, ") + "ff_texel"},
                                  {"$note", trial.note},
                                  {"$owns_side", stage.owns_side},
                                  {"$store", seek + writes},
                                  {"$sides", repeat(plan.spec.output.span, " ", "store($i, block);")}}),
          fill(kBlockMain, {{"$enter", enter}, {"$report", trial.report}, {"$leave", stage.leave}})};
}

}  // namespace fragflow::glsl
