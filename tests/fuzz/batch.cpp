#include <algorithm>
#include <array>
#include <sstream>
#include <stdexcept>
#include <string>

#include "tests/fuzz/fuzzing.h"
#include "tools/commands.h"

namespace fragflow::fuzz {
namespace {

/// Requests must not touch the machine's files, nor run a million times. An escape could spell any of these fields.
constexpr std::array<std::string_view, 5> kLeftOut{"\"save\"", "\"npy\"", "\"model\"", "\"repeat\"", "\\u00"};

void serve(std::string_view input) {
  if (std::ranges::any_of(kLeftOut, [&](std::string_view text) { return input.find(text) != input.npos; })) return;
  std::istringstream in{std::string{input}};
  std::ostringstream out;
  tools::serve_batch(backend(), in, out);

  const std::string replies = out.str();
  const auto lines = std::ranges::count(input, '\n') + static_cast<int>(!input.empty() && !input.ends_with('\n'));
  if (std::ranges::count(replies, '\n') != lines) throw std::logic_error{"not one reply for each line: " + replies};
  // The server answers whatever is thrown, so faults of ours show only in its words.
  for (const std::string_view fault : {"does not compile", "out of host memory", "vector::_M_", "bad any_cast"}) {
    if (replies.find(fault) != replies.npos && input.find(fault) == input.npos) throw std::logic_error{replies};
  }
}

}  // namespace
}  // namespace fragflow::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return fragflow::fuzz::try_input(data, size, fragflow::fuzz::serve);
}
