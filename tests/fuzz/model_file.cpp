#include "tests/fuzz/fuzzing.h"

// An input is a whole model's file. tests/fuzz/run seeds one copy of this with ONNX, and one with TensorFlow Lite.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace fragflow;
  return fuzz::try_input(data, size, [](std::string_view file) {
    const Model model = Model::load(fuzz::backend(), std::as_bytes(std::span{file}));
    fuzz::try_model(model);
    for (const std::string& key : model.signatures()) fuzz::try_model(model.signature(key));
  });
}
