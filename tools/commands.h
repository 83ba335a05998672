#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "fragflow/backend.h"

// Each subcommand is a function in a file of its own, which throws an `Error` if it fails. Its flags are declared in
// command_line.cpp.

namespace fragflow::tools {

/// Runs the `fragflow` command on its arguments, less the program's name, and gives its exit status.
int run_command_line(const std::vector<std::string>& arguments, std::istream& in, std::ostream& out, std::ostream& err);

/// `fragflow batch`: answers each line of `in` with a line of `out`.
void serve_batch(const Backend& backend, std::istream& in, std::ostream& out);

/// `fragflow info`: the devices, and the driver and limits of the chosen one.
void print_info(const BackendOptions& options, std::ostream& out);

/// `fragflow ops`: the kernels, as a Markdown table.
void print_ops(std::ostream& out);

}  // namespace fragflow::tools
