#include "tests/support/support.h"
#include "tests/support/system.h"

namespace fragflow::test {

TEST_CASE("a program written against release 0.1 still works", "[compatibility][codecs]") {
  const TemporaryFolder folder;
  const BackendOptions run = options();
  CHECK(run_sibling("fragflow_compatibility", {folder.path().string(), run.device, run.egl_library.string()}) == 0);
}

}  // namespace fragflow::test
