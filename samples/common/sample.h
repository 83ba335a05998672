#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "fragflow/backend_options.h"

namespace samples {

/// A flag of a sample's own, such as "--steps". `value` holds its default, and receives what the user gives.
/// An int must be positive, and a bool takes no argument.
struct Flag {
  std::string name;
  std::variant<int*, double*, bool*, std::string*> value;
  std::string help;
};

/// What every sample takes from the command line.
struct Setup {
  fragflow::BackendOptions backend;
  /// The folder for the sample's files: by default output/NAME beside the program.
  fragflow::FilePath output;
};

/// Parses the command line and calls `sample`. Gives the exit status, after printing any exception's message.
int run_sample(int argc, char** argv, const std::string& description, const std::vector<Flag>& flags,
               const std::function<void(const Setup&)>& sample);

}  // namespace samples
