#include "runtime/formats/keras/layers/length_vectors.h"

#include "runtime/formats/common/axes.h"
#include "runtime/formats/keras/layers/operations.h"

namespace fragflow {

Flow shape_vector(const Tensor& x) {
  Flows lengths;
  for (const Length& length : lengths_of(x)) lengths.push_back({length.tensor(x)});
  return lengths.empty() ? Flow{host_tensor(HostTensor::list({}), x)} : stack_flows(lengths, 0);
}

Flow stack_flows(const Flows& items, int axis) {
  const Tensors parts = promoted(items);
  Tensor stacked = stack(parts, axis);
  return {stacked, {}, stacked.rank() == 1 && stacked.dtype() == DType::int32 ? parts : Tensors{}};
}

Tensors elements_of(const Flow& flow) {
  if (!flow.elements.empty()) return flow.elements;
  const Shape& shape = flow.values.shape();
  if (shape.rank() == 0) return {flow.values};
  if (shape.rank() > 1 || shape[0] < 0 || shape[0] > kMaxHostElements) {
    throw invalid_argument("a list of lengths has shape {}, expected a short vector", shape);
  }
  Tensors elements;
  for (int i = 0; i < shape[0]; ++i) elements.push_back(reshape(slice(flow.values, {i}, {1}), {}));
  return elements;
}

Lengths as_lengths(const Flow& flow) {
  if (flow.values.dtype() != DType::int32) {
    throw invalid_argument("a list of lengths is {}, expected whole numbers", flow.values.dtype());
  }
  Lengths lengths;
  for (const Tensor& element : elements_of(flow)) {
    lengths.push_back(is_on_host(element) ? Length{host_values(element).ints[0]} : Length{element});
  }
  return lengths;
}

Tensor reshape_by_lengths(const Tensor& x, const Lengths& lengths) {
  std::vector<int> dims;
  for (const Length& length : lengths) {
    if (!is_on_host(length.tensor(x))) return reshape_to(x, lengths);
    dims.push_back(length.known());
  }
  return reshape(x, dims);
}

Flow rearranged(const Flow& x, const std::function<Tensor(const Tensor&)>& move) {
  if (x.elements.empty()) return {move(x.values)};
  const std::vector<int> places = numbers_below(static_cast<int>(x.elements.size()));
  const Tensor moved = move(host_tensor(HostTensor::list(places), x.values));
  if (!is_on_host(moved) || moved.rank() > 1 || moved.elements() == 0) return {move(x.values)};
  Flows picked;
  for (const int place : host_values(moved).ints) picked.push_back({x.elements[place]});
  return moved.rank() == 0 ? picked[0] : stack_flows(picked, 0);
}

}  // namespace fragflow
