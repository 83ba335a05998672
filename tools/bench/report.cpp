#include <fmt/core.h>

#include <algorithm>
#include <ostream>

#include "base/errors.h"
#include "fragflow/elementwise.h"
#include "tools/bench/timing.h"
#include "tools/commands.h"

namespace fragflow::tools {
namespace {

struct Rates {
  double seconds;
  double gigaflops;
  double gigabytes;
};

Rates measure_job(const Backend& backend, const TimedJob& job, double budget) {
  const double value_bytes = backend.device().precision == Precision::half ? 2 : 4;
  const double bytes = value_bytes * (job.values_read + static_cast<double>(job.run().elements()));
  const double seconds = seconds_per_run(backend, job, budget);
  return {seconds, job.operations / seconds / 1e9, bytes / seconds / 1e9};
}

}  // namespace

void run_bench(const BackendOptions& options, const BenchCommand& command, std::ostream& out) {
  std::vector<Workload> workloads = bench_workloads();
  std::erase_if(workloads, [&](const Workload& own) { return own.name.find(command.only) == std::string::npos; });
  if (workloads.empty()) throw invalid_argument("no workload has '{}' in its name", command.only);

  const Backend backend{options};
  const Backend::Scope scope{backend};
  const double most_gigaflops = measure_job(backend, multiply_add_ceiling(backend), command.seconds).gigaflops;
  const double most_gigabytes = measure_job(backend, copy_ceiling(backend), command.seconds).gigabytes;
  const Tensor tiny = backend.ones({2, 4});
  const double tiny_seconds = seconds_per_run(backend, {[&] { return tiny + tiny; }}, command.seconds);
  out << fmt::format(
      "{}\nmultiply-add ceiling {:10.1f} GFLOP/s\ncopy ceiling         {:10.1f} GB/s\n"
      "a tiny op            {:10.1f} microseconds, the driver's included\n\n",
      backend.device().renderer, most_gigaflops, most_gigabytes, tiny_seconds * 1e6);

  out << fmt::format("{:<28}{:>10}{:>10}{:>7}{:>10}{:>7}{:>9}\n", "workload", "ms", "GFLOP/s", "", "GB/s", "", "MB");
  for (const Workload& workload : workloads) {
    const TimedJob job = workload.prepare(backend, command.batch_scale);
    const auto [seconds, gigaflops, gigabytes] = measure_job(backend, job, command.seconds);
    const Tensor result = job.run();
    out << fmt::format("{:<28}{:10.3f}{:10.1f}{:6.0f}%{:10.1f}{:6.0f}%{:9.1f}\n", workload.name, seconds * 1e3,
                       gigaflops, 100 * gigaflops / most_gigaflops, gigabytes, 100 * gigabytes / most_gigabytes,
                       static_cast<double>(backend.statistics().live_bytes) / (1 << 20))
        << std::flush;
  }
}

}  // namespace fragflow::tools
