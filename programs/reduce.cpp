#include "programs/reduce.h"

#include <array>

#include "base/shapes.h"
#include "glsl/text.h"

namespace fragflow {
namespace {

// Both programs read their operands through these. A per-output operand is loaded once, into a global.
constexpr std::string_view kSummandFunctions = R"glsl(
<globals>
void load_per_output(int row, int texel) { <load> }
void seek(int row) { <seek> }
void term(<parameters>int position, <results>) {
  <code>
}
void terms(int texel, ivec4 position, out Texel first, out Texel second) {
  <fetch>
  <lanes>
}
Texel combine(Texel a, Texel b) {
  return Texel(combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w));
}
Texel finish(Texel total) { return <finish>; }
)glsl";

constexpr std::string_view kReduceRowsMain = R"glsl(
void main() {
  ivec4 at = block_origin();  // outer and part, inner, result, texel
  int outer = quotient(at.x, $parts);
  int start = (at.x - outer * $parts) * $part_steps;
  int end = start + min($part_steps, $steps - start);
  load_per_output(outer * output_shape[1] + at.y, at.w);
  Texel first_total = Texel(IDENTITY), second_total = Texel(IDENTITY), first, second;
  for (int position = start; position < end; ++position) {
    seek((outer * $length + position) * output_shape[1] + at.y);
    terms(at.w, ivec4(position), first, second);
    first_total = combine(first_total, first);
    if ($results == 2) second_total = combine(second_total, second);
  }
  Block block;
  #pragma unroll
  for (int n = 0; n < BLOCK; ++n) { block[n] = finish($results == 2 && at.z + n == 1 ? second_total : first_total); }
  store(block);
})glsl";

constexpr std::string_view kReduceLanesMain = R"glsl(
void main() {
  ivec2 at = block_origin();
  int outputs = min(4, output_shape[1] - 4 * at.y);
  Texel results = Texel(0), first, second;
  for (int n = 0; n < outputs; ++n) {
    int index = at.x * output_shape[1] + 4 * at.y + n;
    int row = quotient(index, $parts);
    int start = (index - row * $parts) * $part_steps;
    int end = min(start + $part_steps, (($length - 1) >> 2) + 1);
    load_per_output(row, 0);
    seek(row);
    Texel total = Texel(IDENTITY);
    for (int texel = start; texel < end; ++texel) {
      terms(texel, 4 * texel + ivec4(0, 1, 2, 3), first, second);
      total = combine(total, select(lanes_below($length - 4 * texel), first, Texel(IDENTITY)));
    }
    Value result = combine(combine(total.x, total.y), combine(total.z, total.w));
    results = select(equal(ivec4(0, 1, 2, 3), ivec4(n)), Texel(result), results);
  }
  store(finish(results));
})glsl";

/// `per_output_fetch` reads a per-output operand `<x>` as a `<texel>`.
std::string summand_functions(const Summand& summand, std::string_view per_output_fetch) {
  std::string globals, load, seek, parameters, fetch, lane;
  for (const Summand::Operand& operand : summand.operands) {
    const bool is_real = operand.dtype == DType::float32;
    const auto text = [&](std::string_view pattern) {
      return glsl::fill(pattern, {{"fetch", per_output_fetch},
                                  {"x", operand.name},
                                  {"value", is_real ? "float" : "int"},
                                  {"texel", is_real ? "vec4" : "ivec4"}});
    };
    parameters += text("<value> <x>, ");
    lane += operand.name + "_values[<i>], ";
    if (operand.is_per_output) {
      globals += text("<texel> <x>_values; ");
      load += text("<x>_values = <fetch>; ");
    } else {
      globals += text("Row <x>_cursor; ");
      seek += text("<x>_cursor = <x>_row(row); ");
      fetch += text("<texel> <x>_values = <x>_texel(<x>_cursor, texel); ");
    }
  }
  const bool has_second = summand.results.size() == 2;
  lane = "term(" + lane + (has_second ? "position[<i>], first[<i>], second[<i>]);" : "position[<i>], first[<i>]);");
  const auto each_lane = [&](int i) { return glsl::fill(lane, {{"i", std::to_string(i)}}); };
  const auto each_result = [&](int i) { return "out Value " + summand.results[i]; };
  return reduction_functions(summand.op, summand.dtype) +
         glsl::fill(kSummandFunctions,
                    {{"globals", globals},
                     {"load", load},
                     {"seek", seek},
                     {"parameters", parameters},
                     {"results", glsl::join(has_second ? 2 : 1, ", ", each_result)},
                     {"fetch", fetch},
                     {"lanes", glsl::join(4, "\n  ", each_lane) + (has_second ? "" : " second = first;")},
                     {"finish", summand.dtype == DType::float32 ? "total / $divisor" : "total"},
                     {"code", summand.code}});
}

std::vector<ProgramInput> summand_inputs(const Summand& summand, const Shape& view, const Shape& per_output_view) {
  std::vector<ProgramInput> inputs;
  for (const Summand::Operand& operand : summand.operands) {
    const Shape& own = operand.is_per_output ? per_output_view : view;
    inputs.emplace_back(operand.name, own, own.rank() == 1 ? Access::element : Access::as_output);
  }
  return inputs;
}

std::vector<ShaderParameter> summand_uniforms(const Summand& summand, Split split, std::vector<ShaderParameter> own) {
  own.insert(own.end(), {{"parts", split.parts}, {"part_steps", split.steps_per_part}});
  if (summand.dtype == DType::float32) own.push_back({"divisor", summand.divisor});
  own.insert(own.end(), summand.uniforms.begin(), summand.uniforms.end());
  return own;
}

}  // namespace

std::string reduction_functions(Reduction op, DType dtype) {
  struct Rule {
    std::string_view combine, float_identity, int_identity;
  };
  constexpr std::array kRules{Rule{"a + b", "0.0", "0"}, Rule{"a * b", "1.0", "1"},
                              Rule{"guarded_max(a, b)", "-INFINITY", "-2147483647 - 1"},
                              Rule{"guarded_min(a, b)", "INFINITY", "2147483647"}};
  const Rule& rule = kRules.at(static_cast<std::size_t>(op));
  return glsl::fill(
      "#define IDENTITY (<identity>)\nValue combine(Value a, Value b) { return <combine>; }\n",
      {{"identity", dtype == DType::float32 ? rule.float_identity : rule.int_identity}, {"combine", rule.combine}});
}

ReduceRowsProgram::ReduceRowsProgram(const Summand& summand, const Shape& view, int steps, Split split, int block)
    : GPGPUProgram(
          {.name = "ReduceRowsProgram",
           .inputs = summand_inputs(summand, {span_of(view, 0, 3), view[3]}, {view[0] * view[2], view[3]}),
           .output = {.shape = {view[0] * split.parts, view[2], static_cast<int>(summand.results.size()), view[3]},
                      .dtype = summand.dtype,
                      .block = block,
                      .full_precision = summand.full_precision},
           .constants = {{"results", static_cast<int>(summand.results.size())}},
           .uniforms = summand_uniforms(summand, split, {{"length", view[1]}, {"steps", steps}}),
           .iterations = split.steps_per_part,
           .user_code = summand_functions(summand, "<x>_texel(row, texel)").append(kReduceRowsMain)}) {}

ReduceLanesProgram::ReduceLanesProgram(const Summand& summand, const Shape& view, Split split, const Shape& shape)
    : GPGPUProgram(
          {.name = "ReduceLanesProgram",
           .inputs = summand_inputs(summand, view, {view[0]}),
           .output = {.shape = shape, .dtype = summand.dtype, .block = 1, .full_precision = summand.full_precision},
           .uniforms = summand_uniforms(summand, split, {{"length", view[1]}}),
           .iterations = 4 * (split.steps_per_part + 1),
           .user_code = summand_functions(summand, "<texel>(get_<x>(row))").append(kReduceLanesMain)}) {}

}  // namespace fragflow
