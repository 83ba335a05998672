#include "runtime/core/backprop.h"

#include <algorithm>

#include "base/errors.h"

namespace fragflow {

Backprop::Backprop(const RecordedCall& call, const Tensors& dys, std::size_t position, Tensors& shared)
    : op{*call.op},
      dy{dys[0]},
      dys{dys},
      position{position},
      index{std::max(0, static_cast<int>(position + 1) - static_cast<int>(op.inputs.size()))},
      shared{shared},
      call_{call} {}

std::span<const RecordedCall::Value> Backprop::values(std::string_view name) const {
  if (name == "output") return call_.outputs;
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const InputName input{op.inputs[i]};
    if (input.name != name) continue;
    if (i >= call_.inputs.size() || call_.inputs[i].id == 0) return {};
    return std::span{call_.inputs}.subspan(i, input.is_list ? std::dynamic_extent : 1);
  }
  throw invalid_argument("{} has no input {}", op.name, name);
}

const Tensor& Backprop::saved(std::string_view name, int item) const {
  static const Tensor absent;
  if (count(name) == 0) return absent;
  const Tensor& tensor = values(name)[item].saved;
  if (!tensor.defined()) throw invalid_argument("{} is read, but not listed under `saves`", name);
  return tensor;
}

const TensorType& Backprop::type(std::string_view name, int item) const {
  if (item >= count(name)) throw invalid_argument("{} has {} tensors, so no item {}", name, count(name), item);
  return values(name)[item].type;
}

}  // namespace fragflow
