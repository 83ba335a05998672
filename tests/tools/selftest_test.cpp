#include "tests/support/command.h"

namespace fragflow::test {

TEST_CASE("selftest passes, and reports on the driver", "[command][selftest]") {
  const CommandOutcome outcome = run_fragflow({"selftest"});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, Catch::Contains(gpu().device().version) && Catch::Contains("matrix product          ok") &&
                              !Catch::Contains("FAILED"));
}

TEST_CASE("selftest gives the cause of a failure, and goes on", "[command][selftest]") {
  const CommandOutcome outcome = run_fragflow({"selftest", "--only", "ge", "--memory-limit", "1"});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, Catch::Contains("large tensors           FAILED") && Catch::Contains("resource_exhausted") &&
                              Catch::Contains("average pool            ok") && Catch::Contains("3 of 4 checks"));
  CHECK_THAT(outcome.err, Catch::Contains("--dump-shaders"));
  CHECK_THAT(run_fragflow({"selftest", "--only", "abacus"}).err, Catch::Contains("\"abacus\""));
}

}  // namespace fragflow::test
