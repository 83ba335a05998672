#include "tools/shader/user_shader.h"

#include <utility>

#include "base/errors.h"
#include "glsl/text.h"
#include "runtime/backend/draw_checks.h"
#include "tools/shader/source.h"

namespace fragflow::tools {
namespace {

/// Dtypes and ranks decide which functions a shader has, and come from files that its author may not have looked into.
std::string tensor_types(const ProgramOutput& output, const NamedTensors& inputs) {
  std::string text = fmt::format("\nThe output is {} {}", output.dtype, output.shape);
  for (const auto& [name, input] : inputs) text += fmt::format(", {} is {} {}", name, input.dtype(), input.shape());
  return text;
}

}  // namespace

UserShader::UserShader(std::string name, std::string_view saved) : spec{.name = std::move(name)} {
  try {
    spec.user_code = user_code_of(saved);
  } catch (const Error& error) {
    throw within(spec.name, error);
  }
  spec.output.block = says("store") && !says("set_output") ? 1 : 0;
  has_undeclared_loops_ = says("for");
}

bool UserShader::says(std::string_view word) const { return glsl::words_of(spec.user_code).contains(word); }

void UserShader::declare_iterations(std::int64_t iterations) {
  spec.iterations = iterations;
  has_undeclared_loops_ = false;
}

Tensor UserShader::run(const Backend& backend, const NamedTensors& inputs) {
  Tensors tensors;
  spec.inputs.clear();
  for (const auto& [name, tensor] : inputs) {
    spec.inputs.emplace_back(name);
    tensors.push_back(tensor);
  }
  if (has_undeclared_loops_ && !Engine::of(backend).options.checked) spec.iterations = glsl::loop_budget(spec.output);
  try {
    return backend.run(GPGPUProgram{spec}, tensors);
  } catch (const LoopOverrun& overrun) {
    if (!has_undeclared_loops_) throw;
    if (overrun.needed == 0)
      throw resource_exhausted("{} loops past the limit of {} iterations", spec.name, glsl::loop_budget(spec.output));
    spec.iterations = overrun.needed;
  } catch (const Error& error) {
    if (!std::string_view{error.what()}.starts_with(spec.name + " does not compile")) throw;
    throw Error{error.code(), error.what() + tensor_types(spec.output, inputs)};
  }
  return backend.run(GPGPUProgram{spec}, tensors);
}

}  // namespace fragflow::tools
