#include "glsl/compiler.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "glsl/library.h"
#include "glsl/output.h"
#include "glsl/samplers.h"
#include "glsl/template.h"
#include "glsl/text.h"
#include "glsl/uniforms.h"

namespace fragflow::glsl {
namespace {

constexpr std::string_view kPreamble = R"glsl(#version <version>
// <name>
#line <first line>
precision highp float;
precision highp int;
#define RANK <rank>
#define BLOCK <block>
#define Coords <coords>
#define Value <value>
#define Texel <texel>
#define fetchable(i, length) <fetchable>
struct Row { int position; int plane; bool inside; };
)glsl";

int log2_of(int power_of_two) { return std::countr_zero(static_cast<unsigned>(power_of_two)); }

template <typename Visit>
void visit_samplers(const Plan& plan, Visit visit) {
  for (const Sampler& input : plan.inputs) visit(input);
  if (plan.epilogue == nullptr) return;
  for (const Operand& operand : plan.epilogue->operands) visit(operand.sampler);
}

/// Calls `visit(start of name, end of name, value)` for each uniform, always in the same order.
template <typename Visit>
void visit_uniforms(const Plan& plan, Visit visit) {
  for (const ShaderParameter& uniform : plan.spec.uniforms) visit("u_", uniform.name, uniform.value);
  visit_samplers(plan, [&](const Sampler& sampler) {
    const auto& [layout, fold, encoding] = sampler.placement;
    visit(sampler.name, "_shape", ShaderValue(sampler.view.dims()));
    visit(sampler.name, "_strides", row_strides(sampler));
    visit(sampler.name, "_layout",
          ShaderValue{layout.planes - 1, log2_of(layout.planes), std::max(layout.run, 1), layout.gap()});
    visit(sampler.name, "_fold",
          ShaderValue{fold.width - 1, log2_of(fold.width), log2_of(fold.height), layout.row_length});
    visit(sampler.name, "_scale", ShaderValue{1 / static_cast<float>(fold.width), 1 / static_cast<float>(fold.height)});
  });
  if (const Epilogue* epilogue = plan.epilogue) {
    for (const ShaderParameter& uniform : epilogue->uniforms) visit("e_", uniform.name, uniform.value);
    if (!epilogue->row_shape.empty()) visit("epilogue", "_shape", ShaderValue(epilogue->row_shape));
    for (const Operand& operand : epilogue->operands) {
      if (!operand.row_steps.empty()) visit(operand.sampler.name, "_steps", ShaderValue(operand.row_steps));
    }
  }
  const Shape& shape = plan.spec.output.shape;
  const Layout& layout = plan.outputs[0].layout;
  const int run = layout.run == 0 ? layout.rows : layout.run;
  visit("output", "_shape", shape.rank() == 0 ? ShaderValue{1} : ShaderValue(shape.dims()));
  visit("output", "_layout", ShaderValue{layout.texels(), layout.row_length, run, ceil_div(run, layout.planes)});
  visit("output", "_fold", ShaderValue{log2_of(plan.outputs[0].fold.width), static_cast<int>(layout.positions() - 1)});
  visit("output", "_page", page_uniform(0));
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

Shader compile(const Plan& plan) {
  const ProgramSpec& spec = plan.spec;
  const int rank = std::max(spec.output.shape.rank(), 1);
  for (const Sampler& input : plan.inputs) {
    if (!is_identifier(input.name) || input.name == "output") {
      throw invalid_argument("'{}' is no GLSL name for an input", input.name);
    }
  }
  const std::string own_code = expand({.code = spec.user_code,
                                       .prefix = "u_",
                                       .constants = spec.constants,
                                       .uniforms = spec.uniforms,
                                       .block = plan.block(),
                                       .rank = rank,
                                       .count_loops = plan.dialect.checked});
  const OutputCode output = output_code(plan);

  Shader shader{.has_loops = mentions(own_code, "for")};
  std::string body;
  const std::string callers = own_code + output.before;
  visit_samplers(plan, [&](const Sampler& sampler) {
    shader.samplers.push_back(fmt::format("{}_sampler", sampler.name));
    body += sampler_functions(sampler, plan.dialect, callers);
  });
  body += fmt::format("{}#define main ff_main\n#line 1\n{}\n#line {}\n#undef main{}", output.before, own_code,
                      kFirstGeneratedLine + kFirstGeneratedLine / 2, output.after);

  body.insert(0, library_for(body));

  UniformDeclarations uniforms{plan.dialect, body};
  visit_uniforms(plan, [&](std::string_view start, std::string_view end, const ShaderValue& value) {
    shader.uniforms.push_back(uniforms.add(fmt::format("{}{}", start, end), value));
  });
  shader.vertex_text = uniforms.vertex_shader();
  body.insert(0, uniforms.in_fragment_shader());
  for (const auto& [name, value] : spec.constants) body.insert(0, declare_constant("u_" + name, value));

  const bool is_real = spec.output.dtype == DType::float32;
  shader.text = fill(kPreamble, {{"version", plan.dialect.version()},
                                 {"name", is_identifier(spec.name) ? std::string_view{spec.name} : "GPGPUProgram"},
                                 {"first line", std::to_string(kFirstGeneratedLine)},
                                 // Out of range, `texelFetch` is undefined, but `textureLod` gives some texel.
                                 {"fetchable", plan.dialect.texel_fetch ? "clamp(i, 0, (length) - 1)" : "(i)"},
                                 {"rank", std::to_string(rank)},
                                 {"block", std::to_string(plan.block())},
                                 {"coords", coords_type(rank)},
                                 {"value", is_real ? "float" : "int"},
                                 {"texel", is_real ? "vec4" : "ivec4"}}) +
                body;
  return shader;
}

void write_key(const Plan& plan, std::string& key) {
  key.clear();
  KeyWriter out{key};
  const ProgramOutput& output = plan.spec.output;
  out.text(plan.spec.user_code);
  out.parameters(plan.spec.constants, true);
  out.parameters(plan.spec.uniforms, false);
  out.bytes(output.shape.rank(), output.dtype == DType::float32, output.block, plan.in_runs(), plan.outputs.size(),
            plan.inputs.size(), plan.epilogue != nullptr);
  for (const Placement& placement : plan.outputs) out.bytes(placement.encoding);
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
      out.bytes(operand.rows);
    }
  }
  visit_samplers(plan, [&](const Sampler& sampler) {
    out.text(sampler.name);
    out.bytes(sampler.view.rank(), sampler.by_texel, divides_rows(sampler), sampler.placement.encoding,
              sampler.placement.fold.pages > 1);
  });
}

void uniform_values(const Plan& plan, std::vector<ShaderValue>& values) {
  values.clear();
  visit_uniforms(plan, [&](std::string_view, std::string_view, const ShaderValue& value) { values.push_back(value); });
}

ShaderValue page_uniform(int first_position, int allowed_iterations) { return {first_position, allowed_iterations, 0}; }

}  // namespace fragflow::glsl
