#include "python/native/calls.h"
#include "runtime/files/npy.h"
#include "tools/batch/request.h"
#include "tools/batch/training_names.h"
#include "tools/choices.h"
#include "tools/shader/user_shader.h"
#include "tools/shader/values.h"

namespace fragflow::python {
namespace {

tools::Outputs serve(const Backend& backend, std::string_view line, const std::vector<Npy>& arrays,
                     tools::Job (*prepare)(const Backend&, tools::Request&), std::string_view kind) {
  tools::Request request{line, [&](const Backend& target, const std::string& position) {
                           return decode_npy(target, arrays.at(std::stoul(position)));
                         }};
  const Backend::Scope scope{backend};
  const tools::Job job = prepare(backend, request);
  if (!request.ignored().empty()) {
    throw invalid_argument("{} has no attribute {}", tools::string_field(request.fields(), kind),
                           fmt::join(request.ignored(), " or "));
  }
  return job();
}

}  // namespace

Backend open_backend(const std::string& device, const std::string& egl_library, const std::string& precision,
                     std::int64_t memory_limit, bool checked, bool find_nan) {
  return Backend{{.device = device,
                  .egl_library = egl_library,
                  .precision = tools::find_choice(tools::kPrecisionNames, "precision", precision),
                  .memory_limit = memory_limit,
                  .checked = checked,
                  .find_nan = find_nan}};
}

std::vector<Download> run_kernel(const Backend& backend, std::string_view request, const std::vector<Npy>& arrays) {
  const Tensors results = serve(backend, request, arrays, tools::prepare_kernel_request, "kernel").tensors;
  return {results.begin(), results.end()};
}

NamedDownloads run_gradient(const Backend& backend, std::string_view request, const std::vector<Npy>& arrays) {
  const auto [tensors, names] = serve(backend, request, arrays, tools::prepare_gradient_request, "gradient");
  NamedDownloads gradients;
  for (std::size_t i = 0; i < tensors.size(); ++i) gradients.emplace(names.value().at(i), tensors[i]);
  return gradients;
}

Download run_shader(const Backend& backend, const std::string& name, std::string_view code, const NamedNpys& inputs,
                    const std::vector<int>& shape, const std::string& dtype, const std::vector<std::string>& uniforms,
                    const std::vector<std::string>& constants, std::optional<std::int64_t> iterations,
                    std::optional<int> block, int span) {
  tools::UserShader shader{name, code};
  ProgramSpec& spec = shader.spec;
  spec.output = {.shape = shape,
                 .dtype = tools::find_choice(tools::kShaderOutputNames, "dtype", dtype),
                 .block = block.value_or(spec.output.block),
                 .span = span};
  for (const std::string& binding : uniforms) spec.uniforms.push_back(tools::parse_shader_parameter(binding));
  for (const std::string& binding : constants) spec.constants.push_back(tools::parse_shader_parameter(binding));
  if (iterations) shader.declare_iterations(*iterations);
  const Backend::Scope scope{backend};
  NamedTensors tensors;
  for (const auto& [input, array] : inputs) tensors[input] = upload(backend, fmt::format("{}: {}", name, input), array);
  return Download{shader.run(backend, tensors)};
}

}  // namespace fragflow::python
