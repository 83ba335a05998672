#include "tests/support/command.h"
#include "tools/bench/workloads.h"

namespace fragflow::test {

TEST_CASE("bench reports the chosen workloads beside the ceilings", "[command][bench]") {
  const CommandOutcome outcome = run_fragflow({"bench", "--only", "softmax", "--seconds", "0"});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, Catch::Contains("multiply-add ceiling") && Catch::Contains("copy ceiling") &&
                              Catch::Contains("\nsoftmax ") && !Catch::Contains("conv2d"));
  CHECK_THAT(run_fragflow({"bench", "--only", "abacus"}).err, Catch::Contains("'abacus'"));
}

TEST_CASE("bench --slices has a row for each model that it is given", "[command][bench]") {
  const std::string model = (source_dir() / "tests/models/data/layers_v1.json").string();
  const CommandOutcome outcome = run_fragflow({"bench", "--slices", "--model", model});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, Catch::Contains("\nlayers_v1.json ") && !Catch::Contains("LSTM"));
  CHECK(run_fragflow({"bench", "--model", model}).status == 2);
}

TEST_CASE("a workload counts its operations and reads at the scaled batch", "[bench]") {
  const std::vector<tools::Workload> workloads = tools::bench_workloads();
  const auto workload = std::ranges::find(workloads, "conv2d 3x3, dw", &tools::Workload::name);
  const tools::TimedJob job = workload->prepare(gpu(), 2);
  CHECK(job.operations == 2.0 * (16 * 28 * 28) * (3 * 3 * 64 * 64));
  CHECK(job.values_read == 2.0 * 16 * 28 * 28 * 64);
}

}  // namespace fragflow::test
