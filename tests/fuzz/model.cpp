#include <algorithm>

#include "tests/fuzz/fuzzing.h"

namespace fragflow::fuzz {
namespace {

/// An input is a model's JSON, a NUL, and the bytes of its one shard, "weights.bin".
void load_and_run(std::string_view input) {
  const std::size_t end = std::min(input.find('\0'), input.size());
  const std::string_view weights = input.substr(std::min(end + 1, input.size()));
  const Model model =
      Model::load(backend(), input.substr(0, end), {{"weights.bin", std::as_bytes(std::span{weights})}});
  try_model(model);
}

}  // namespace
}  // namespace fragflow::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return fragflow::fuzz::try_input(data, size, fragflow::fuzz::load_and_run);
}
