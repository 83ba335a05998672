#include "fragflow/model.h"

#include <algorithm>

#include "tests/fuzz/fuzzing.h"

namespace fragflow::fuzz {
namespace {

/// Zeros for each input, with 2 for a length that may vary.
Tensors zero_inputs(const Model& model) {
  Tensors inputs;
  for (const TensorSpec& input : model.inputs()) {
    std::vector<int> dims = input.shape.value_or(Shape{}).dims();
    std::ranges::replace(dims, -1, 2);
    inputs.push_back(backend().zeros(dims, input.dtype));
  }
  return inputs;
}

/// An input is a model's JSON, a NUL, and the bytes of its one shard, "weights.bin".
void load_and_run(std::string_view input) {
  const std::size_t end = std::min(input.find('\0'), input.size());
  const std::string_view weights = input.substr(std::min(end + 1, input.size()));
  const Model model =
      Model::load(backend(), input.substr(0, end), {{"weights.bin", std::as_bytes(std::span{weights})}});
  model.summary();
  // A valid loop may run for millions of rounds.
  const auto mentions = [&](std::string_view op) { return input.find(op) < end; };
  if (!mentions("While") && !mentions("LoopCond")) model.run(zero_inputs(model));
}

}  // namespace
}  // namespace fragflow::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return fragflow::fuzz::try_input(data, size, fragflow::fuzz::load_and_run);
}
