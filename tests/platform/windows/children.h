#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/command.h"

namespace fragflow::test {

/// Runs a program in a process of its own. No argument may hold a quote or end in a backslash.
CommandOutcome run_program(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                           const std::string& input = {});

/// The file of a program or DLL that is built beside the tests.
FilePath sibling(const std::string& file);

}  // namespace fragflow::test
