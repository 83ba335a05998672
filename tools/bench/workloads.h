#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fragflow/backend.h"
#include "programs/tuning_knobs.h"

namespace fragflow::tools {

/// Work that is ready to be timed, with its inputs on the device.
struct TimedJob {
  std::function<Tensor()> run;
  /// What the maths needs: a multiply-add is two operations, and a comparison one.
  double operations = 0;
  /// The values that it reads. With its result, they are the least traffic that it can make.
  double values_read = 0;
};

struct Workload {
  std::string name;
  /// `scale` multiplies the batch.
  std::function<TimedJob(const Backend&, int scale)> prepare;
};

/// A shader that only multiplies and adds, and one that only copies.
TimedJob multiply_add_ceiling(const Backend& backend);
TimedJob copy_ceiling(const Backend& backend);

/// Layers of well-known networks, forward and backward.
std::vector<Workload> bench_workloads();

/// Small workloads of one kind of program. The first of `products` is a matrix product.
std::vector<Workload> tuning_workloads(Bearing kind);

}  // namespace fragflow::tools
