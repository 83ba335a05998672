#include "glsl/compiler.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <utility>

#include "base/errors.h"
#include "glsl/library.h"
#include "glsl/output.h"
#include "glsl/samplers.h"
#include "glsl/template.h"
#include "glsl/uniforms.h"

namespace fragflow::glsl {
namespace {

constexpr std::string_view kShaderFrame = R"glsl(#version $version
$extensions$title
#line $first_line
precision highp float;
precision highp int;
#define RANK $rank
#define BLOCK $block
#define Coords $coords
#define Value $value
#define Texel $texel
#define fetchable(i, length) $fetchable
#define ROW_QUOTIENT $row_quotient
struct Row { int position; int plane; bool inside; };
$declarations$library$functions#define main ff_main
#line 1
$code
#line $next_line
#undef main$main)glsl";

/// Whether the names of an input's functions and shape could be those of the compiler's, or of GLSL's.
bool is_reserved_input(std::string_view name) {
  const std::string_view start = name.substr(0, name.find('_'));
  return start == "ff" || start == "gl" || name == "output";
}

std::string_view version_of(const Dialect& dialect) {
  if (dialect.uses_images()) return dialect.desktop ? "430 core" : "310 es";
  return dialect.desktop ? "330 core" : "300 es";
}

std::string extensions_for(const Words& words) {
  return words.contains("samplerExternalOES")
             ? fill("#extension $name : require\n", {{"$name", gl::kExternalExtension}})
             : "";
}

int log2_of(int power_of_two) { return std::countr_zero(static_cast<unsigned>(power_of_two)); }

template <typename Visit>
void visit_samplers(const Plan& plan, Visit visit) {
  for (const Sampler& input : plan.inputs) visit(input);
  if (plan.epilogue == nullptr) return;
  for (const Operand& operand : plan.epilogue->operands) visit(operand.sampler);
}

/// Whether every row and position has a number that `ff_short_quotient` can divide.
bool has_few_rows(const Plan& plan) {
  constexpr int kShort = 1 << 20;
  const auto is_short = [](const Layout& layout) { return layout.rows + 8 < kShort && layout.positions() < kShort; };
  bool are_short = is_short(plan.outputs[0].layout);
  visit_samplers(plan, [&](const Sampler& sampler) { are_short = are_short && is_short(sampler.placement.layout); });
  return are_short;
}

/// Calls `visit(start of name, end of name, value)` for each uniform, always in the same order.
template <typename Visit>
void visit_uniforms(const Plan& plan, Visit visit) {
  for (const ShaderParameter& uniform : plan.spec.uniforms) visit("ff_u_", uniform.name, uniform.value);
  visit_samplers(plan, [&](const Sampler& sampler) {
    const auto& [layout, fold, encoding] = sampler.placement;
    visit(sampler.name, "_shape", ShaderValue(sampler.view.dims()));
    visit("ff_strides_", sampler.name, row_strides(sampler));
    visit("ff_layout_", sampler.name,
          ShaderValue{layout.planes - 1, log2_of(layout.planes), std::max(layout.run, 1), layout.gap()});
    visit("ff_fold_", sampler.name,
          ShaderValue{fold.width - 1, log2_of(fold.width), fold.pages > 1 ? log2_of(fold.height) : fold.top,
                      layout.row_length});
    visit("ff_scale_", sampler.name,
          ShaderValue{1 / static_cast<float>(fold.width), 1 / static_cast<float>(fold.height)});
  });
  if (const Epilogue* epilogue = plan.epilogue) {
    for (const ShaderParameter& uniform : epilogue->uniforms) visit("ff_e_", uniform.name, uniform.value);
    if (!epilogue->row_shape.empty()) visit("ff_", "row_axes", ShaderValue(epilogue->row_shape));
    for (const Operand& operand : epilogue->operands) {
      if (!operand.row_steps.empty()) visit("ff_steps_", operand.sampler.name, ShaderValue(operand.row_steps));
    }
  }
  const Shape& shape = plan.spec.output.shape;
  const Layout& layout = plan.outputs[0].layout;
  const int run = layout.run == 0 ? layout.rows : layout.run;
  visit("output", "_shape", shape.rank() == 0 ? ShaderValue{1} : ShaderValue(shape.dims()));
  visit("ff_", "layout", ShaderValue{layout.texels(), layout.row_length, run, ceil_div(run, layout.planes)});
  const Fold& fold = plan.outputs[0].fold;
  const int page_shift = fold.pages > 1 ? log2_of(fold.height) : 30;
  visit("ff_", "fold",
        ShaderValue{log2_of(fold.width), static_cast<int>(layout.positions() - 1), page_shift, fold.top});
  visit("ff_", "page", page_uniform(0));
}

/// Writes a cache key. Texts end in a zero byte, and lists start with their length, so that no two plans collide.
struct KeyWriter {
  std::string& key;

  template <typename... Small>
  void bytes(Small... values) {
    (key.push_back(static_cast<char>(values)), ...);
  }
  void text(std::string_view text) { key.append(text).push_back('\0'); }
  void parameters(std::span<const ShaderParameter> parameters, bool with_values) {
    bytes(parameters.size());
    for (const auto& [name, value] : parameters) {
      text(name);
      bytes(value.type(), value.is_list(), value.words().size());
      if (with_values) key.append(reinterpret_cast<const char*>(value.words().data()), value.words().size_bytes());
    }
  }
};

}  // namespace

Shader compile(Plan plan) {
  const ProgramSpec& spec = plan.spec;
  const int rank = std::max(spec.output.shape.rank(), 1);
  const std::string joined = joined_code(spec);
  Template source{joined, "ff_u_", spec.constants, spec.uniforms, {}, plan.block(), rank, plan.dialect.checked};
  std::deque<std::string> own_names;
  for (Sampler& input : plan.inputs) {
    if (!is_identifier(input.name)) throw invalid_argument("'{}' is no GLSL name for an input", input.name);
    if (!is_reserved_input(input.name)) continue;
    const Bindings renamed = renamed_input(input.name, own_names.emplace_back("ff_").append(input.name));
    source.renamed.insert(source.renamed.end(), renamed.begin(), renamed.end());
    input.name = own_names.back();
  }
  const std::string code = expand(source);
  const OutputCode output = output_code(plan);

  Words words = words_of(code);
  Shader shader{.has_loops = words.contains("for"), .discards = words.contains("discard")};
  words = words_of(output.before, std::move(words));
  std::string samplers;
  int next_image = plan.dialect.computes ? static_cast<int>(plan.outputs.size()) : 0;
  visit_samplers(plan, [&](const Sampler& sampler) {
    const bool is_image = plan.dialect.fetch == Fetch::image && next_image < plan.dialect.images;
    shader.inputs.push_back({std::string{"ff_sampler_"}.append(sampler.name), is_image ? next_image++ : -1});
    samplers += sampler_functions(sampler, plan.dialect, shader.inputs.back().image_unit, words);
  });
  words = words_of(samplers, words_of(output.after, std::move(words)));
  words[has_few_rows(plan) ? "ff_short_quotient" : "quotient"] = true;
  const std::string library = library_for(words);

  std::string constants;
  for (const auto& [name, value] : spec.constants) constants += declare_constant("ff_u_" + name, value);
  UniformDeclarations uniforms{plan.dialect, words};
  visit_uniforms(plan, [&](std::string_view start, std::string_view end, const ShaderValue& value) {
    shader.uniforms.push_back(uniforms.add(std::string{start}.append(end), value));
  });
  shader.relays_uniforms = plan.dialect.relays_uniforms;
  if (!plan.dialect.computes) {
    // Linked together, the two shaders must have one version.
    shader.vertex_text =
        vertex_shader(plan.dialect, version_of(shader.relays_uniforms ? plan.dialect.without_images() : plan.dialect));
  }

  const bool is_integer = spec.output.dtype != DType::float32;
  shader.text =
      fill(kShaderFrame, {{"$version", version_of(plan.dialect)},
                          {"$extensions", extensions_for(words)},
                          {"$title", "// " + (is_identifier(spec.name) ? spec.name : "GPGPUProgram")},
                          {"$first_line", kFirstGeneratedLine},
                          {"$next_line", kFirstGeneratedLine + kFirstGeneratedLine / 2},
                          // Out of range, `texelFetch` is undefined, but the others give some texel.
                          {"$fetchable", plan.dialect.fetch == Fetch::texel ? "clamp(i, 0, (length) - 1)" : "(i)"},
                          {"$row_quotient", has_few_rows(plan) ? "ff_short_quotient" : "quotient"},
                          {"$rank", rank},
                          {"$block", plan.block()},
                          {"$coords", coords_type(rank)},
                          {"$value", value_type(is_integer)},
                          {"$texel", texel_type(is_integer)},
                          {"$declarations", constants + uniforms.text()},
                          {"$library", library},
                          {"$functions", samplers + output.before},
                          {"$code", code},
                          {"$main", output.after}});
  return shader;
}

void write_key(const Plan& plan, std::string& key) {
  key.clear();
  KeyWriter out{key};
  const ProgramOutput& output = plan.spec.output;
  out.text(plan.spec.user_code);
  out.bytes(plan.spec.pieces.size(), plan.spec.pieces.size() >> 8);
  key.append(reinterpret_cast<const char*>(plan.spec.pieces.data()), std::span{plan.spec.pieces}.size_bytes());
  out.parameters(plan.spec.constants, true);
  out.parameters(plan.spec.uniforms, false);
  out.bytes(output.shape.rank(), output.dtype == DType::float32, output.block, plan.in_runs(), plan.outputs.size(),
            plan.inputs.size(), plan.epilogue != nullptr);
  out.bytes(has_few_rows(plan), output.span, plan.dialect.computes, plan.dialect.fetch, plan.dialect.relays_uniforms,
            plan.dialect.strict);
  // Only an image's declaration tells the two widths apart.
  const auto encoding = [](const Placement& placement, bool is_image) {
    return placement.encoding == Encoding::real_half && !is_image ? Encoding::real : placement.encoding;
  };
  for (const Placement& placement : plan.outputs) out.bytes(encoding(placement, plan.dialect.computes));
  if (const Epilogue* epilogue = plan.epilogue) {
    out.text(epilogue->code);
    out.parameters(epilogue->uniforms, false);
    out.bytes(epilogue->row_shape.size(), epilogue->first_result, epilogue->results.size(), epilogue->operands.size());
    for (const Epilogue::Result& result : epilogue->results) {
      out.text(result.name);
      out.bytes(result.is_integer);
    }
    for (const Operand& operand : epilogue->operands) {
      out.text(operand.name);
      out.bytes(operand.rows, operand.row);
    }
  }
  visit_samplers(plan, [&](const Sampler& sampler) {
    out.text(sampler.name);
    out.bytes(sampler.view.rank(), sampler.by_texel, sampler.in_fours, divides_rows(sampler),
              encoding(sampler.placement, plan.dialect.fetch == Fetch::image), sampler.placement.fold.pages > 1);
  });
}

void uniform_values(const Plan& plan, std::vector<ShaderValue>& values) {
  values.clear();
  visit_uniforms(plan, [&](std::string_view, std::string_view, const ShaderValue& value) { values.push_back(value); });
}

ShaderValue page_uniform(int first_position, const Trial& trial) { return {first_position, trial.word(), 0}; }

}  // namespace fragflow::glsl
