#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/errors.h"
#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "runtime/core/apply.h"
#include "runtime/files/json.h"
#include "runtime/ops/registry.h"
#include "tools/batch/request.h"

namespace fragflow::tools {
namespace {

/// A kernel with its arguments.
struct KernelCall {
  const OpDef* kernel = nullptr;
  Tensors inputs{};
  /// What a reply calls each input: its name, or its position in a list.
  std::vector<std::string> reply_keys{};
  std::any attrs{};
};

Tensors upload_list(const Backend& backend, Request& request, std::string_view name, const nlohmann::json& list) {
  if (!list.is_array()) throw invalid_argument("{} is {}, expected a list of tensors", name, json_excerpt(list));
  Tensors tensors;
  for (std::size_t i = 0; i < list.size(); ++i) {
    tensors.push_back(request.upload(backend, fmt::format("{}[{}]", name, i), list[i]));
  }
  return tensors;
}

void append_list_input(const Backend& backend, Request& request, std::string_view name, const nlohmann::json& list,
                       KernelCall& call) {
  for (int position = 0; const Tensor& item : upload_list(backend, request, name, list)) {
    call.inputs.push_back(item);
    call.reply_keys.push_back(std::to_string(position++));
  }
}

void read_kernel_inputs(const Backend& backend, Request& request, const nlohmann::json& given, KernelCall& call) {
  const std::vector<InputName> declared(call.kernel->inputs.begin(), call.kernel->inputs.end());
  if (given.is_array() && declared.size() == 1 && declared[0].is_list) {
    return append_list_input(backend, request, declared[0].name, given, call);
  }
  if (!given.is_object()) throw invalid_argument("inputs is {}, expected tensors by name", json_excerpt(given));
  for (const auto& item : given.items()) {
    if (std::ranges::count(declared, item.key(), &InputName::name) == 0) {
      throw invalid_argument("there is no input {}, expected [{}]", json_excerpt(item.key()),
                             fmt::join(call.kernel->inputs, ", "));
    }
  }
  for (const InputName& input : declared) {
    if (input.is_list) return append_list_input(backend, request, input.name, required_field(given, input.name), call);
    const bool is_absent = input.is_optional && find_field(given, input.name) == nullptr;
    call.inputs.push_back(is_absent ? Tensor{}
                                    : request.upload(backend, input.name, required_field(given, input.name)));
    call.reply_keys.emplace_back(input.name);
  }
}

KernelCall read_kernel_call(const Backend& backend, const std::string& name, Request& request) {
  static const nlohmann::json nothing = nlohmann::json::object();
  const auto optional_field = [&](std::string_view field) -> const nlohmann::json& {
    const nlohmann::json* found = find_field(request.fields(), field);
    return found != nullptr ? *found : nothing;
  };

  KernelCall call{&builtin_registry().op(name)};
  try {
    const nlohmann::json& attrs = optional_field("attrs");
    if (!attrs.is_object()) throw invalid_argument("attrs is {}, expected an object", json_excerpt(attrs));
    AttrReader reader{attrs};
    if (call.kernel->run.parse != nullptr) call.attrs = call.kernel->run.parse(reader);
    for (const std::string& unread : reader.unread()) request.ignore(unread);
    read_kernel_inputs(backend, request, optional_field("inputs"), call);
  } catch (const Error& error) {
    throw within(name, error);
  }
  return call;
}

/// The positions of the float inputs that have a gradient.
std::vector<std::size_t> differentiable_inputs(const KernelCall& call) {
  const OpDef& op = *call.kernel;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.inputs[i];
    if (!input.defined() || !kDifferentiable.contains(input.dtype())) continue;
    if (op.gradients.empty() && !op.is_composite()) throw unimplemented("{} has no gradient", op.name);
    if (op.is_composite() || op.gradient_at(i) != nullptr) positions.push_back(i);
  }
  return positions;
}

Tensors read_output_gradients(const Backend& backend, Request& request) {
  const nlohmann::json& given = required_field(request.fields(), "dy");
  return given.is_array() ? upload_list(backend, request, "dy", given) : Tensors{request.upload(backend, "dy", given)};
}

}  // namespace

Job prepare_kernel_request(const Backend& backend, Request& request) {
  return [backend, call = read_kernel_call(backend, string_field(request.fields(), "kernel"), request)] {
    return Outputs{apply_call({*call.kernel, call.inputs, call.attrs, backend})};
  };
}

Job prepare_gradient_request(const Backend& backend, Request& request) {
  const KernelCall call = read_kernel_call(backend, string_field(request.fields(), "gradient"), request);
  const Tensors dy = read_output_gradients(backend, request);
  const std::vector<std::size_t> positions = differentiable_inputs(call);
  Tensors watched;
  std::vector<std::string> names;
  for (const std::size_t position : positions) {
    watched.push_back(call.inputs[position]);
    names.push_back(call.reply_keys[position]);
  }

  const auto forward = [=](const Tensors& values) {
    Tensors inputs = call.inputs;
    for (std::size_t i = 0; i < positions.size(); ++i) inputs[positions[i]] = values[i];
    Tensors outputs = apply_call({*call.kernel, inputs, call.attrs, backend});
    if (outputs.size() != dy.size()) {
      throw invalid_argument("{}: dy has {} tensors, expected {}", call.kernel->name, dy.size(), outputs.size());
    }
    // The protocol's dy is float32 whatever the output's dtype.
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].dtype() != dy[i].dtype() && dy[i].dtype() == DType::float32) {
        outputs[i] = cast(outputs[i], DType::float32);
      }
    }
    return outputs;
  };
  return [=] {
    if (!watched.empty()) return Outputs{vjp(forward, watched, dy), names};
    forward({});  // It may yet refuse its arguments.
    return Outputs{{}, names};
  };
}

}  // namespace fragflow::tools
