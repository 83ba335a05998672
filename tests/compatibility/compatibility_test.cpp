#include "tests/support/support.h"
#include "tests/support/system.h"

namespace fragflow::test {

TEST_CASE("a program written against release 0.1 still works", "[compatibility][codecs]") {
  const TemporaryFolder folder;
  const BackendOptions run = options();
  CHECK(run_sibling("fragflow_compatibility", {folder.path().string(), run.device, run.egl_library.string()}) == 0);
}

TEST_CASE("a program written against release 0.2 still works, and its files open", "[compatibility][zip]") {
  const TemporaryFolder folder;
  const BackendOptions run = options();
  const std::string stored = (source_dir() / "tests/compatibility/stored_0_2").string();
  CHECK(run_sibling("fragflow_release_0_2", {folder.path().string(), run.device, run.egl_library.string(), stored}) ==
        0);
}

}  // namespace fragflow::test
