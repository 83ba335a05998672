#pragma once

#include <array>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "fragflow/backend.h"
#include "programs/tuning.h"

// Each subcommand is a function in a file of its own, which throws an `Error` if it fails. Its flags are declared in
// command_line.cpp.

namespace fragflow::tools {

/// Runs the `fragflow` command on its arguments, less the program's name, and gives its exit status.
int run_command_line(const std::vector<std::string>& arguments, std::istream& in, std::ostream& out, std::ostream& err);

/// `fragflow batch`: answers each line of `in` with a line of `out`. A strict one refuses what it would ignore.
void serve_batch(const Backend& backend, std::istream& in, std::ostream& out, bool is_strict = false);

/// `fragflow info`: the devices, and the driver, limits and tuning of the chosen one.
void print_info(const BackendOptions& options, std::ostream& out);

/// The part of that which is about one device.
void print_device(const DeviceInfo& device, std::ostream& out);

/// And the part that is about a tuning.
void print_knobs(const Tuning& tuning, std::ostream& out);

/// `fragflow tune`: measures tunings for at most about `seconds`, and stores the best.
void run_tune(const BackendOptions& options, double seconds, std::ostream& out, std::ostream& progress);

/// `fragflow selftest`: runs the checks whose names hold `only`, and reports on each. It fails if one does.
void run_selftest(BackendOptions options, const std::string& only, std::ostream& out);

/// The flags of `fragflow bench`.
struct BenchCommand {
  std::string only;
  int batch_scale = 1;
  double seconds = 0.5;
  bool slices = false;
  std::vector<FilePath> models;
};

/// `fragflow bench`: times the workloads whose names hold `only`, beside the device's ceilings.
void run_bench(const BackendOptions& options, const BenchCommand& command, std::ostream& out);

/// `fragflow bench --slices`: how well runs that are spread over frames keep to their budget. With no files, it takes
/// models of its own.
void run_slices_bench(const Backend& backend, const std::vector<FilePath>& files, std::ostream& out);

/// The flags of `fragflow run`. A range is the values of black and of white.
struct RunCommand {
  FilePath model;
  std::optional<std::string> signature;
  FilePath labels;
  std::vector<std::string> inputs;
  FilePath folder;
  std::vector<std::string> nodes;
  std::optional<std::array<float, 2>> range;
  std::optional<std::array<float, 2>> output_range;
  int top = 5;
  bool profile = false;
  bool half_weights = false;
};

/// `fragflow inspect`: a model's inputs, outputs, ops and parameters. It takes only the flags that name the model.
void inspect_model(const Backend& backend, const RunCommand& command, bool list_nodes, std::ostream& out);

/// `fragflow run`: runs a model on files.
void run_model(const Backend& backend, const RunCommand& command, std::ostream& out);

/// `fragflow ops`: the kernels, as a Markdown table, and then the ops that load from each format. With `only`, it
/// prints just "kernels", or the ops of one format, one to a line.
void print_ops(const std::string& only, std::ostream& out);

}  // namespace fragflow::tools
