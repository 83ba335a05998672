#include "programs/reduce.h"

#include <array>

#include "base/shapes.h"
#include "glsl/text.h"

namespace fragflow {
namespace {

// Both programs read their operands through the last four, which depend on the summand.
constexpr ShaderPiece kReduceFunctions = R"glsl(
Texel combine(Texel a, Texel b) {
  return Texel(combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w));
}
void load_per_output(int row, int texel);
void seek(int row, const int n);
void terms(int texel, ivec4 position, out Texel first, out Texel second);
Texel finish(Texel total);
)glsl";

// A per-output operand is loaded once, into a global.
constexpr std::string_view kSummandFunctions = R"glsl(
$globals
void load_per_output(int row, int texel) { $load }
void seek(int row, const int n) { $seek }
void term($parameters int position, out Value $results) {
  $code
}
void terms(int texel, ivec4 position, out Texel first, out Texel second) {
  $fetch
#pragma unroll
  for (int i = 0; i < 4; ++i) { term($arguments position[i], first[i], second[i]); }
}
Texel finish(Texel total) { return $finish; }
)glsl";

constexpr ShaderPiece kReduceRowsMain = R"glsl(
void main() {
  ivec4 at = block_origin();  // outer and part, inner, result, texel
  int outer = ROW_QUOTIENT(at.x, $parts);
  int start = (at.x - outer * $parts) * $part_steps;
  int end = start + min($part_steps, $steps - start);
  load_per_output(outer * output_shape[1] + at.y, at.w);
  Texel first_total = Texel(IDENTITY), second_total = Texel(IDENTITY), first, second;
  for (int position = start; position < end; position += $rows) {
#pragma unroll
    for (int n = 0; n < $rows; ++n) {
      seek((outer * $length + position) * output_shape[1] + at.y, n);
      terms(at.w, ivec4(position + n), first, second);
      bvec4 counts = bvec4(n == 0 || position + n < end);
      first_total = combine(first_total, select(counts, first, Texel(IDENTITY)));
      if ($results == 2) second_total = combine(second_total, select(counts, second, Texel(IDENTITY)));
    }
  }
  Block block;
  #pragma unroll
  for (int n = 0; n < BLOCK; ++n) { block[n] = finish($results == 2 && at.z + n == 1 ? second_total : first_total); }
  store(block);
})glsl";

constexpr ShaderPiece kReduceLanesMain = R"glsl(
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
    seek(row, 0);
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

/// `per_output_fetch` loads a per-output operand `$x` as a `$texel`.
std::string summand_functions(const Summand& summand, std::string_view per_output_fetch) {
  std::string globals, load, seek, parameters, fetch, arguments;
  for (const Summand::Operand& operand : summand.operands) {
    const bool is_integer = operand.dtype != DType::float32;
    const glsl::Bindings own{
        {"$x", operand.name}, {"$value", glsl::value_type(is_integer)}, {"$texel", glsl::texel_type(is_integer)}};
    parameters += glsl::fill("$value $x, ", own);
    arguments += glsl::fill("values_$x[i], ", own);
    globals += glsl::fill(operand.is_per_output ? "$texel values_$x; " : "Row cursor_$x; ", own);
    if (operand.is_per_output) {
      load += glsl::fill(per_output_fetch, own);
    } else {
      seek += glsl::fill("cursor_$x = ${x}_row(row, n); ", own);
      fetch += glsl::fill("$texel values_$x = ${x}_texel(cursor_$x, texel); ", own);
    }
  }
  const std::string results =
      summand.results[0] + ", out Value " + (summand.results.size() == 2 ? summand.results[1] : "unused");
  const std::string_view finish = summand.dtype == DType::float32 ? "total / $divisor" : "total";
  return glsl::fill(kSummandFunctions, {{"$globals", globals},
                                        {"$load", load},
                                        {"$seek", seek},
                                        {"$parameters", parameters},
                                        {"$results", results},
                                        {"$code", summand.code},
                                        {"$fetch", fetch},
                                        {"$arguments", arguments},
                                        {"$finish", finish}});
}

std::vector<ProgramInput> summand_inputs(const Summand& summand, const Shape& view, const Shape& per_output_view,
                                         Access access = Access::as_output) {
  std::vector<ProgramInput> inputs;
  for (const Summand::Operand& operand : summand.operands) {
    const Shape& own = operand.is_per_output ? per_output_view : view;
    inputs.emplace_back(operand.name, own,
                        own.rank() == 1         ? Access::element
                        : operand.is_per_output ? Access::as_output
                                                : access);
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

ShaderPiece reduction_functions(Reduction op, DType dtype) {
  // In the order of `Reduction`, then the extremes again for int32.
  static constexpr std::array<ShaderPiece, 6> kRules{
      "#define IDENTITY Value(0)\nValue combine(Value a, Value b) { return a + b; }\n",
      "#define IDENTITY Value(1)\nValue combine(Value a, Value b) { return a * b; }\n",
      "#define IDENTITY (-INFINITY)\nValue combine(Value a, Value b) { return guarded_max(a, b); }\n",
      "#define IDENTITY INFINITY\nValue combine(Value a, Value b) { return guarded_min(a, b); }\n",
      "#define IDENTITY (-2147483647 - 1)\nValue combine(Value a, Value b) { return max(a, b); }\n",
      "#define IDENTITY 2147483647\nValue combine(Value a, Value b) { return min(a, b); }\n"};
  return kRules.at(static_cast<std::size_t>(op) + (op >= Reduction::max && dtype != DType::float32 ? 2 : 0));
}

ReduceRowsProgram::ReduceRowsProgram(const Summand& summand, const Shape& view, int steps, Split split, int block,
                                     bool in_fours)
    : GPGPUProgram(
          {.name = "ReduceRowsProgram",
           .inputs = summand_inputs(summand, {span_of(view, 0, 3), view[3]}, {view[0] * view[2], view[3]},
                                    in_fours ? Access::fours : Access::as_output),
           .output = {.shape = {view[0] * split.parts, view[2], static_cast<int>(summand.results.size()), view[3]},
                      .dtype = summand.dtype,
                      .block = block,
                      .full_precision = summand.full_precision},
           .constants = {{"results", static_cast<int>(summand.results.size())}, {"rows", in_fours ? 4 : 1}},
           .uniforms = summand_uniforms(summand, split, {{"length", view[1]}, {"steps", steps}}),
           .iterations = ceil_div(split.steps_per_part, in_fours ? 4 : 1),
           .user_code = summand_functions(summand, "values_$x = ${x}_texel(row, texel); "),
           .pieces = {reduction_functions(summand.op, summand.dtype), kReduceFunctions, kReduceRowsMain},
           .unrolled = in_fours ? 4 : 1}) {}

ReduceLanesProgram::ReduceLanesProgram(const Summand& summand, const Shape& view, Split split, const Shape& shape)
    : GPGPUProgram(
          {.name = "ReduceLanesProgram",
           .inputs = summand_inputs(summand, view, {view[0]}),
           .output = {.shape = shape, .dtype = summand.dtype, .block = 1, .full_precision = summand.full_precision},
           .uniforms = summand_uniforms(summand, split, {{"length", view[1]}}),
           .iterations = 4 * (split.steps_per_part + 1),
           .user_code = summand_functions(summand, "values_$x = $texel(get_$x(row)); "),
           .pieces = {reduction_functions(summand.op, summand.dtype), kReduceFunctions, kReduceLanesMain}}) {}

}  // namespace fragflow
