#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fragflow/file_path.h"

// What the tests need of the system. Each folder of tests/platform/ implements it.

namespace fragflow::test {

/// The test program's own file.
FilePath own_program();
/// Runs a program that is built beside it, and gives its exit status.
int run_sibling(const std::string& name, const std::vector<std::string>& arguments);
void close_standard_error();
/// The host memory that the process holds.
std::int64_t resident_bytes();
/// Sets or removes a variable of the environment, and gives what it was.
std::optional<FilePath> exchange_variable(const std::string& name, const std::optional<FilePath>& value);

}  // namespace fragflow::test
