#include "runtime/files/npy.h"

#include "tests/fuzz/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace fragflow;
  return fuzz::try_input(data, size, [](std::string_view file) { decode_npy(fuzz::backend(), file); });
}
