#include "runtime/formats/common/steps.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fragflow/shaping.h"
#include "runtime/ops/moving.h"

namespace fragflow {

ScanValues run_steps(const Tensors& sequences, const Tensors& states,
                     const std::function<ScanValues(const Tensors& items, const Tensors& states)>& step) {
  const int length = sequences[0].shape()[0];
  if (tracing().recorder != nullptr && length > 1) return scan(sequences, states, step);
  ScanValues result{states};
  std::vector<Tensors> outputs;
  // With no steps, one on zeros gives the outputs' shapes.
  for (int time = 0; time < std::max(length, 1); ++time) {
    Tensors items;
    for (const Tensor& x : sequences) {
      const Shape shape = axes_of(x.shape(), 1);
      items.push_back(length == 0 ? x.backend().zeros(shape, x.dtype()) : reshape(slice_axis(x, 0, time, 1), shape));
    }
    ScanValues next = step(items, result.states);
    if (length > 0) result.states = std::move(next.states);
    outputs.resize(next.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(next.outputs[i]);
  }
  for (const Tensors& items : outputs) result.outputs.push_back(slice_axis(stack(items), 0, 0, length));
  return result;
}

}  // namespace fragflow
