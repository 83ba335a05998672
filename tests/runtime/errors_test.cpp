#include "base/errors.h"
#include "fragflow/fragflow.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

TEST_CASE("an error's message is valid UTF-8, whatever it quotes", "[errors]") {
  const auto message = [](const std::string& text) { return std::string{invalid_argument("{}", text).what()}; };
  const std::string kept = "\"a\\b\"\n\t\x01\x7f é € 😀";
  CHECK(message(kept) == kept);
  CHECK(message("cut \xE2\x82") == "cut \uFFFD");
  CHECK(message("\xF0\x9F\x98 cut") == "\uFFFD cut");
  CHECK(message("caf\xE9.png") == "caf\uFFFD.png");
  CHECK(message("overlong \xC0\xAF") == "overlong \uFFFD\uFFFD");
  CHECK(message("surrogate \xED\xA0\x80") == "surrogate \uFFFD\uFFFD\uFFFD");
  CHECK(refuses([] { load_npy(gpu(), "/no/\xFF.npy"); }, {"/no/\uFFFD.npy"}));
}

}  // namespace
}  // namespace fragflow::test
