#pragma once

#include <catch2/catch.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/paths.h"
#include "fragflow/backend.h"
#include "fragflow/error.h"
#include "fragflow/testing.h"

namespace fragflow::test {

/// The options of the test run: checked mode, and the device and shader folder from the command line.
BackendOptions options();
/// The backend that most tests share.
const Backend& gpu();
/// One with a texture side of 64 and one draw buffer, so that small tensors go on into further layers.
const Backend& small_gpu();

/// Seeded uniform values, made on the host.
Tensor random_floats(const Shape& shape, std::uint32_t seed, float low = -1, float high = 1,
                     const Backend& backend = gpu());
/// The same for int32, with both bounds included.
Tensor random_ints(const Shape& shape, std::uint32_t seed, int low, int high, const Backend& backend = gpu());

/// A host array in double precision, for reference implementations.
struct Array {
  explicit Array(const Shape& shape, double fill = 0);
  /// Reads a float32, int32 or bool tensor.
  explicit Array(const Tensor& tensor);

  double& operator[](const std::vector<int>& at) { return values[offset(at)]; }
  double operator[](const std::vector<int>& at) const { return values[offset(at)]; }
  std::size_t offset(const std::vector<int>& at) const;

  Shape shape;
  std::vector<double> values;
};

/// Visits every coordinate of a shape in row-major order.
void for_each_index(const Shape& shape, const std::function<void(const std::vector<int>&)>& visit);

/// Compares a tensor with its reference: `CHECK(matches(y, expected))`. Integers must be equal, and NaN matches NaN.
CheckResult matches(const Tensor& actual, const Array& expected, const Tolerance& tolerance = {});
CheckResult matches(const Tensor& actual, const Shape& shape, const std::vector<double>& expected,
                    const Tolerance& tolerance = {});

/// Whether `call` throws an `Error` with this code whose message holds all the fragments.
CheckResult refuses(const std::function<void()>& call, const std::vector<std::string>& fragments,
                    ErrorCode code = ErrorCode::invalid_argument);

/// The root of the checkout, for files that tests read.
std::filesystem::path source_dir();

/// Sets or removes a variable of the environment, until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::optional<FilePath>& value);
  ~ScopedVariable();
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  std::string name_;
  std::optional<FilePath> usual_;
};

/// Runs the hidden tests with this tag in a process of their own, on the test run's device, and gives its exit status.
int run_hidden_test(const std::string& tag);

/// A backend with the test run's options, but for a row of the tuning table and a stage.
Backend tuned_gpu(const std::string& row, Stage stage = Stage::automatic);
/// Whether the test run's device has the compute stage.
bool has_compute();
/// The programs that `work` draws on a backend, with the number of draws of each.
std::map<std::string, int> draws_by_program(const std::function<void()>& work, const Backend& backend = gpu());

/// The entries of a folder.
std::ptrdiff_t count_files(const std::filesystem::path& folder);

/// A new empty folder, removed with its contents at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const FilePath& path() const { return path_; }
  std::filesystem::path operator/(const FilePath& name) const { return path_ / name; }

 private:
  FilePath path_;
};

}  // namespace fragflow::test

template <>
struct Catch::StringMaker<fragflow::CheckResult> {
  static std::string convert(const fragflow::CheckResult& result) { return result ? "passed" : result.failure; }
};
