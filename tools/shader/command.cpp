#include "tools/shader/command.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ostream>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/files/file.h"
#include "tools/bench/timing.h"
#include "tools/shader/array_files.h"
#include "tools/shader/expectation.h"
#include "tools/shader/gradient.h"
#include "tools/shader/user_shader.h"
#include "tools/shader/values.h"

namespace fragflow::tools {
namespace {

constexpr std::int64_t kMaxShaderBytes = 1 << 20;
constexpr double kShaderTimingSeconds = 0.5;

/// From `[NAME=]FILE`s.
std::map<std::string, FilePath> files_by_name(std::string_view flag, const std::vector<std::string>& arguments,
                                              const std::string& default_name) {
  std::map<std::string, FilePath> files;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    std::error_code ignored;
    const bool is_named = equals != std::string::npos && !std::filesystem::exists(FilePath{argument}, ignored);
    const std::string name = is_named ? argument.substr(0, equals) : default_name;
    if (!files.emplace(name, is_named ? argument.substr(equals + 1) : argument).second)
      throw invalid_argument("{} is given twice for {}, expected NAME=FILE with a name for each", flag, name);
  }
  return files;
}

NamedTensors load_shader_inputs(const Backend& backend, const ShaderCommand& command) {
  NamedTensors inputs;
  for (const auto& [name, file] : files_by_name("--input", command.inputs, "x"))
    inputs[name] = load_array_file(backend, file, command);
  return inputs;
}

/// The shader, and the gradient for some of its inputs.
struct ShaderFiles {
  explicit ShaderFiles(const ShaderCommand& command, const NamedTensors& inputs)
      : forward{read(command.shader, command)} {
    const std::string only_input = inputs.size() == 1 ? inputs.begin()->first : "x";
    for (const auto& [name, file] : files_by_name("--gradient", command.gradients, only_input))
      gradients.emplace(name, read(file, command));
    bind(command.uniforms, &ProgramSpec::uniforms);
    bind(command.constants, &ProgramSpec::constants);
  }

  static UserShader read(const FilePath& file, const ShaderCommand& command) {
    UserShader shader{to_utf8(file), read_file(file, kMaxShaderBytes)};
    if (command.iterations) shader.declare_iterations(*command.iterations);
    if (ProgramOutput& output = shader.spec.output; !shader.says("set_output")) {
      output.block = command.block.value_or(output.block);
      output.span = command.span;
    }
    return shader;
  }

  /// Each file gets the parameters that it uses. One that none uses is the shader's to refuse.
  void bind(const std::vector<std::string>& bindings, std::vector<ShaderParameter> ProgramSpec::*parameters) {
    for (const std::string& binding : bindings) {
      const ShaderParameter parameter = parse_shader_parameter(binding);
      bool is_taken = false;
      for (auto& [input, gradient] : gradients) {
        if (!gradient.says('$' + parameter.name)) continue;
        (gradient.spec.*parameters).push_back(parameter);
        is_taken = true;
      }
      if (!is_taken || forward.says('$' + parameter.name)) (forward.spec.*parameters).push_back(parameter);
    }
  }

  UserShader forward;
  std::map<std::string, UserShader> gradients;
};

Shape shader_output_shape(const ShaderCommand& command, const NamedTensors& inputs, const Tensor& expected) {
  if (command.shape) return parse_shape(*command.shape);
  if (expected.defined()) return expected.shape();
  const auto is_like_first = [&](const auto& input) { return input.second.shape() == inputs.begin()->second.shape(); };
  if (inputs.empty() || !std::ranges::all_of(inputs, is_like_first))
    throw invalid_argument("the inputs do not tell the output's shape: give it, as in --shape 4,8");
  return inputs.begin()->second.shape();
}

void print_nans(const Tensor& output, std::ostream& out) {
  if (output.dtype() != DType::float32) return;
  const std::vector<float> values = output.to_vector();
  const auto is_nan = [](float value) { return std::isnan(value); };
  const auto first = std::ranges::find_if(values, is_nan);
  if (first == values.end()) return;
  out << fmt::format("{} values are NaN, the first at {}; a read out of range gives NaN in checked mode\n",
                     std::ranges::count_if(values, is_nan), coordinates_of(first - values.begin(), output.shape()));
}

/// On a backend of its own, since checked mode adds code and draws.
void print_shader_time(BackendOptions options, UserShader shader, const ShaderCommand& command, std::ostream& out) {
  options.checked = false;
  options.find_nan = false;
  options.on_notice = [](std::string_view) {};  // The first backend has given them.
  const Backend backend{options};
  const Backend::Scope scope{backend};
  const NamedTensors inputs = load_shader_inputs(backend, command);
  shader.declare_iterations(shader.spec.iterations);
  shader.run(backend, inputs);
  const GPGPUProgram program{shader.spec};
  Tensors tensors;
  for (const auto& [name, tensor] : inputs) tensors.push_back(tensor);
  const double seconds =
      seconds_per_run(backend, {[&] { return backend.run(program, tensors); }}, kShaderTimingSeconds);
  out << fmt::format("{:.4g} ms for each run, unchecked, on {}\n", seconds * 1e3, backend.device().renderer);
}

}  // namespace

void run_shader(BackendOptions options, const ShaderCommand& command, std::ostream& out) {
  options.checked = true;
  const Backend backend{options};
  const NamedTensors inputs = load_shader_inputs(backend, command);
  const Tensor expected = command.expected.empty() ? Tensor{} : load_array_file(backend, command.expected, command);
  ShaderFiles files{command, inputs};
  ProgramSpec& spec = files.forward.spec;
  spec.output.shape = shader_output_shape(command, inputs, expected);
  spec.output.dtype = command.dtype.value_or(expected.defined() ? expected.dtype() : DType::float32);

  const Tensor output = files.forward.run(backend, inputs);
  out << fmt::format("{}: {} {}", spec.name, output.dtype(), output.shape());
  out << (command.iterations || spec.iterations == 0 ? "\n" : fmt::format(", {} iterations\n", spec.iterations));
  print_nans(output, out);
  if (!command.output.empty()) {
    save_array_file(command.output, output, command);
    out << "wrote " << to_utf8(command.output) << '\n';
  } else if (!expected.defined() && files.gradients.empty() && !command.time) {
    out << output << '\n';
  }

  std::vector<std::string> failures;
  if (expected.defined()) {
    if (const CheckResult result = meets_expectation(output, expected, command, out)) {
      out << "matches " << to_utf8(command.expected) << '\n';
    } else {
      failures.push_back(fmt::format("{} differs from {}: {}", spec.name, to_utf8(command.expected), result.failure));
    }
  }
  for (auto& [input, gradient] : files.gradients) {
    if (const CheckResult result = check_gradient_shader(files.forward, gradient, inputs, input, out); !result)
      failures.push_back(result.failure);
  }
  if (command.time) print_shader_time(options, files.forward, command, out);
  out.flush();
  if (!failures.empty()) throw invalid_argument("{}", fmt::join(failures, "\n"));
}

}  // namespace fragflow::tools
