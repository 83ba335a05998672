#include "runtime/formats/tflite/weights.h"

#include <algorithm>

#include "base/shapes.h"
#include "runtime/formats/tfjs/weights.h"
#include "runtime/formats/tflite/constants.h"

namespace fragflow::tflite {
namespace {

/// Sparse constants, shared buffers and states all make more values than the file holds, but not without end.
constexpr std::int64_t kMaxElementsOfByte = 64;
constexpr std::int64_t kElementsOfAnyFile = 1 << 26;

constexpr ElementType kSignedBytes{"int8", DType::int32, 8};

}  // namespace

std::string UniqueNames::take(std::string_view wanted) {
  std::string name{wanted.empty() ? "tensor" : wanted};
  while (!taken_.insert(name).second) name += fmt::format("_{}", taken_.size());
  return name;
}

WeightStore::WeightStore(const Backend& backend, const File& file)
    : backend_{backend},
      most_elements_{std::min<std::int64_t>(kElementsOfAnyFile + kMaxElementsOfByte * file.size, kMaxWeightBytes / 4)} {
}

WeightStore::Read WeightStore::read(const Subgraph& graph, const TensorInfo& tensor, const Use& use) {
  try {
    check_constant(tensor);
    return decode(graph, tensor, use);
  } catch (const Error& error) {
    throw within(fmt::format("tensor {}", tensor.name), error);
  }
}

WeightStore::Read WeightStore::decode(const Subgraph& graph, const TensorInfo& tensor, const Use& use) {
  const bool is_small = tensor.shape.elements() <= kMaxHostElements;
  if (tensor.dtype() != DType::float32 || (is_small && !use.is_trained)) {
    Tensor& value = constants_[&tensor];
    if (!value.defined()) {
      spend(tensor.shape);
      value = is_small ? host_tensor(decode_constant(tensor), backend_) : upload_constant(backend_, tensor);
    }
    return {{.op = &kConstant, .attrs = value, .types = {type_of(value)}}};
  }
  Stored& stored = stored_for(graph, tensor);
  if (stored.weight < 0) {
    spend(tensor.shape);
    TensorInfo bytes = tensor;
    if (use.is_signed) bytes.type = &kSignedBytes;
    const std::string name = names_.take(tensor.name);
    weights_.push_back(
        {.name = name, .variable = Variable{upload_constant(backend_, bytes, use.order), name}, .frozen = true});
    stored = {static_cast<int>(weights_.size()) - 1, use.order};
  }
  Weight& weight = weights_[stored.weight];
  if (use.is_trained) weight.role = Weight::Role::parameter;
  return {{.op = &kWeight, .attrs = weight.variable, .types = {type_of(weight.variable)}}, stored.order};
}

WeightStore::Stored& WeightStore::stored_for(const Subgraph& graph, const TensorInfo& tensor) {
  Stored*& stored = variables_[&tensor];
  if (stored != nullptr) return *stored;
  // Sparse constants with equal values may still differ in their indices.
  const char* values = tensor.sparsity ? reinterpret_cast<const char*>(&tensor) : tensor.data.data();
  const Contents contents{values, tensor.type, tensor.shape.dims(),
                          tensor.quantization ? std::optional{*tensor.quantization} : std::nullopt};
  stored = &shared_[{contents, repeats_[{&graph, contents}]++}];
  return *stored;
}

Variable WeightStore::add_state(std::string_view name, const Tensor& initial) {
  const std::string unique = names_.take(name);
  weights_.push_back(
      {.name = unique, .variable = Variable{initial, unique}, .frozen = true, .transient = true, .initial = initial});
  return weights_.back().variable;
}

Tensor WeightStore::initial_state(const TensorInfo& tensor) try {
  const bool has_values = tensor.is_variable && !tensor.data.empty();
  check_shape("it", tensor.shape);
  if (has_values) check_constant(tensor);
  spend(tensor.shape);
  return has_values ? upload_constant(backend_, tensor) : backend_.zeros(tensor.shape, tensor.dtype());
} catch (const Error& error) {
  throw within(fmt::format("tensor {}", tensor.name), error);
}

void WeightStore::spend(const Shape& shape) {
  if ((elements_ += shape.elements()) <= most_elements_) return;
  throw resource_exhausted("with shape {}, the constants are past this file's limit of {} values", shape,
                           most_elements_);
}

}  // namespace fragflow::tflite
