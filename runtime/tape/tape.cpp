#include "runtime/tape/tape.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "fragflow/complex.h"
#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

using GradientsById = std::unordered_map<std::uint64_t, Tensor>;

bool is_differentiable(DType dtype) { return dtype == DType::float32 || dtype == DType::complex64; }

TapeNode::Value describe_for_tape(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {.id = TensorData::of(tensor).id, .shape = tensor.shape(), .dtype = tensor.dtype()};
}

const GradConfig::Input* gradient_for(const TapeNode& node, std::size_t position) {
  if (node.gradient == nullptr) return nullptr;
  const std::string_view name = node.input_name(position);
  const auto& gradients = node.gradient->gradients;
  const auto found =
      std::find_if(gradients.begin(), gradients.end(), [&](const auto& input) { return input.name == name; });
  return found == gradients.end() ? nullptr : &*found;
}

void save_values(TapeNode& node, const GradConfig::Input& gradient, const Tensors& inputs, const Tensors& outputs) {
  const auto saves = [&](std::string_view name) {
    return std::find(gradient.saves.begin(), gradient.saves.end(), name) != gradient.saves.end();
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (saves(node.input_name(i))) node.inputs[i].saved = inputs[i];
  }
  for (std::size_t i = 0; i < outputs.size() && saves("output"); ++i) node.outputs[i].saved = outputs[i];
}

/// Sums a gradient over the axes that its input was broadcast along.
Tensor fit_to_input(const Tensor& gradient, const TapeNode::Value& input) {
  const Shape& shape = gradient.shape();
  const Shape target = with_rank(input.shape, shape.rank());
  bool fits = gradient.dtype() == input.dtype && target.rank() == shape.rank();
  if (fits && shape == input.shape) return gradient;
  std::vector<int> axes;
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    if (target[axis] == 1) axes.push_back(axis);
    fits = target[axis] == 1 || target[axis] == shape[axis];
  }
  if (!fits) throw invalid_argument("it is {}{}, expected {}{}", gradient.dtype(), shape, input.dtype, input.shape);
  const auto summed = [&](const Tensor& part) { return reshape(sum(part, axes), input.shape); };
  return input.dtype == DType::complex64 ? complex(summed(real(gradient)), summed(imag(gradient))) : summed(gradient);
}

void accumulate_gradient(GradientsById& gradients, std::uint64_t id, const Tensor& gradient) {
  Tensor& total = gradients[id];
  total = total.defined() ? add(total, gradient) : gradient;
}

/// Takes the gradients of a node's outputs. It gives none if the loss used no output.
Tensors take_output_gradients(const TapeNode& node, GradientsById& gradients) {
  Tensors dys;
  for (const TapeNode::Value& output : node.outputs) {
    const auto entry = gradients.extract(output.id);
    dys.push_back(entry ? entry.mapped() : Tensor{});
  }
  const auto used = std::find_if(dys.begin(), dys.end(), [](const Tensor& dy) { return dy.defined(); });
  if (used == dys.end()) return {};
  for (std::size_t i = 0; i < dys.size() && node.gradient != nullptr && node.gradient->fills_unused_dys; ++i) {
    const TapeNode::Value& output = node.outputs[i];
    if (!dys[i].defined() && is_differentiable(output.dtype))
      dys[i] = used->backend().zeros(output.shape, output.dtype);
  }
  return dys;
}

void step_back(const TapeNode& node, const Tensors& dys, GradientsById& gradients) {
  Tensors shared;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].is_watched) continue;
    const GradConfig::Input* function = gradient_for(node, i);
    if (function == nullptr) throw unimplemented("{} has no gradient for {}", node.kernel->name, node.input_name(i));
    const int item = std::max(0, static_cast<int>(i + 1) - static_cast<int>(node.kernel->inputs.size()));
    try {
      const Tensor gradient = function->gradient(Backprop{node, dys, item, shared});
      if (gradient.defined()) accumulate_gradient(gradients, node.inputs[i].id, fit_to_input(gradient, node.inputs[i]));
    } catch (const Error& error) {
      throw within(fmt::format("{}'s gradient for {}", node.kernel->name, node.input_name(i)), error);
    }
  }
}

}  // namespace

std::span<const TapeNode::Value> TapeNode::values(std::string_view name) const {
  if (name == "output") return outputs;
  for (std::size_t i = 0; i < kernel->inputs.size(); ++i) {
    const InputName input{kernel->inputs[i]};
    if (input.name != name) continue;
    if (i >= inputs.size() || inputs[i].id == 0) return {};
    return std::span{inputs}.subspan(i, input.is_list ? std::dynamic_extent : 1);
  }
  throw invalid_argument("{} has no input {}", kernel->name, name);
}

std::string_view TapeNode::input_name(std::size_t position) const {
  return InputName{kernel->inputs[std::min(position, kernel->inputs.size() - 1)]}.name;
}

Backprop::Backprop(const TapeNode& node, const Tensors& dys, int index, Tensors& shared)
    : dy{dys[0]}, dys{dys}, index{index}, shared{shared}, node_{node} {}

const Tensor& Backprop::saved(std::string_view name, int item) const {
  static const Tensor absent;
  if (count(name) == 0) return absent;
  const Tensor& tensor = node_.values(name)[item].saved;
  if (!tensor.defined()) throw invalid_argument("{} is read, but not listed under `saves`", name);
  return tensor;
}

const Shape& Backprop::shape(std::string_view name, int item) const {
  if (item >= count(name)) throw invalid_argument("{} has {} tensors, so no item {}", name, count(name), item);
  return node_.values(name)[item].shape;
}

int Backprop::count(std::string_view name) const { return static_cast<int>(node_.values(name).size()); }

const std::any& Backprop::any_attrs() const { return node_.attrs; }

void Tape::watch(const Tensor& tensor) {
  if (is_differentiable(tensor.dtype())) watched_.insert(TensorData::of(tensor).id);
}

bool Tape::is_watching(const Tensor& tensor) const {
  return tensor.defined() && watched_.contains(TensorData::of(tensor).id);
}

void Tape::record(const KernelConfig& kernel, const GradConfig* gradient, const Tensors& inputs, const std::any& attrs,
                  const Tensors& outputs) {
  const auto watched = std::ranges::find_if(inputs, [&](const Tensor& input) { return is_watching(input); });
  if (watched == inputs.end()) return;
  const auto is_constant = [](const Tensor& output) { return !is_differentiable(output.dtype()); };
  if (gradient == nullptr && std::all_of(outputs.begin(), outputs.end(), is_constant)) return;

  TapeNode& node = nodes_.emplace_back(TapeNode{&kernel, gradient, attrs});
  node.full_precision = TensorData::of(*watched).engine->full_precision;
  for (const Tensor& input : inputs) node.inputs.emplace_back(describe_for_tape(input)).is_watched = is_watching(input);
  for (const Tensor& output : outputs) {
    node.outputs.push_back(describe_for_tape(output));
    watch(output);
  }
  const GradConfig::Input* last_saved = nullptr;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const GradConfig::Input* function = node.inputs[i].is_watched ? gradient_for(node, i) : nullptr;
    if (function != nullptr && function != std::exchange(last_saved, function))
      save_values(node, *function, inputs, outputs);
  }
}

Tensors Tape::backpropagate(const Tensors& ys, const Tensors& dys, const Tensors& xs) && {
  GradientsById gradients;
  for (std::size_t i = 0; i < ys.size(); ++i) accumulate_gradient(gradients, TensorData::of(ys[i]).id, dys[i]);
  for (; !nodes_.empty(); nodes_.pop_back()) {
    const Tensors node_dys = take_output_gradients(nodes_.back(), gradients);
    if (node_dys.empty()) continue;
    const FullPrecision precision{xs.front().backend(), nodes_.back().full_precision};
    step_back(nodes_.back(), node_dys, gradients);
  }
  Tensors dxs;
  for (const Tensor& x : xs) {
    const auto found = gradients.find(TensorData::of(x).id);
    dxs.push_back(found != gradients.end() && is_watching(x) ? found->second : x.backend().zeros(x.shape(), x.dtype()));
  }
  return dxs;
}

bool is_watched(const Tensor& tensor) {
  if (!tensor.defined()) return false;
  Engine& engine = *TensorData::of(tensor).engine;
  const std::lock_guard lock{engine.mutex};
  return std::any_of(engine.tapes.begin(), engine.tapes.end(),
                     [&](const Tape* tape) { return tape->is_watching(tensor); });
}

}  // namespace fragflow
