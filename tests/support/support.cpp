#include "tests/support/support.h"

#include <cmath>
#include <random>

#include "base/errors.h"
#include "runtime/backend/engine.h"
#include "runtime/files/file.h"
#include "tests/support/system.h"

namespace fragflow::test {

const Backend& gpu() {
  // Never destroyed: drivers tear themselves down at exit in an order of their own.
  static const Backend& backend = *new Backend{options()};
  return backend;
}

const Backend& small_gpu() {
  static const Backend& backend = *[] {
    BackendOptions small = options();
    small.max_texture_size = 64;
    small.max_draw_buffers = 1;
    return new Backend{small};
  }();
  return backend;
}

Tensor random_floats(const Shape& shape, std::uint32_t seed, float low, float high, const Backend& backend) {
  std::mt19937 random{seed};
  std::vector<float> values(shape.elements());
  for (float& value : values) value = std::uniform_real_distribution{low, high}(random);
  return backend.tensor(shape, values);
}

Tensor random_ints(const Shape& shape, std::uint32_t seed, int low, int high, const Backend& backend) {
  std::mt19937 random{seed};
  std::vector<std::int32_t> values(shape.elements());
  for (std::int32_t& value : values) value = std::uniform_int_distribution{low, high}(random);
  return backend.tensor(shape, values);
}

Array::Array(const Shape& shape, double fill) : shape{shape}, values(shape.elements(), fill) {}

Array::Array(const Tensor& tensor) : shape{tensor.shape()} {
  const auto take = [&](const auto& read) { values.assign(read.begin(), read.end()); };
  tensor.dtype() == DType::float32 ? take(tensor.to_vector()) : take(tensor.to_vector<std::int32_t>());
}

std::size_t Array::offset(const std::vector<int>& at) const {
  const std::vector<int>& dims = shape.dims();
  std::size_t offset = 0;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (at.size() != dims.size() || at[axis] < 0 || at[axis] >= dims[axis]) {
      throw std::out_of_range{fmt::format("{} is not in {}", Shape{at}, shape)};
    }
    offset = offset * dims[axis] + at[axis];
  }
  return offset;
}

void for_each_index(const Shape& shape, const std::function<void(const std::vector<int>&)>& visit) {
  std::vector<int> at(shape.rank());
  for (std::int64_t left = shape.elements(); left > 0; --left) {
    visit(at);
    for (int axis = shape.rank() - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
  }
}

CheckResult matches(const Tensor& actual, const Shape& shape, const std::vector<double>& expected,
                    const Tolerance& tolerance) {
  if (actual.shape() != shape || std::ssize(expected) != shape.elements()) {
    return {fmt::format("got shape {}, expected {} with {} values", actual.shape(), shape, expected.size())};
  }
  const Array got{actual};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double value = got.values[i];
    const bool is_exact = actual.dtype() != DType::float32 || !std::isfinite(expected[i]);
    const double allowed = is_exact ? 0 : tolerance.atol + tolerance.rtol * std::abs(expected[i]);
    if (value == expected[i] || std::abs(value - expected[i]) <= allowed) continue;
    if (std::isnan(value) && std::isnan(expected[i])) continue;
    return {fmt::format("at {} of {} got {:.10g}, expected {:.10g}", i, shape, value, expected[i])};
  }
  return {};
}

CheckResult matches(const Tensor& actual, const Array& expected, const Tolerance& tolerance) {
  return matches(actual, expected.shape, expected.values, tolerance);
}

CheckResult refuses(const std::function<void()>& call, const std::vector<std::string>& fragments, ErrorCode code) {
  try {
    call();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code)
      return {fmt::format("{}, expected {}: {}", to_string(error.code()), to_string(code), message)};
    for (const std::string& fragment : fragments) {
      if (message.find(fragment) == std::string_view::npos) return {fmt::format("no '{}' in: {}", fragment, message)};
    }
    return {};
  }
  return {"nothing was thrown"};
}

std::filesystem::path source_dir() { return FilePath{FRAGFLOW_SOURCE_DIR}; }

ScopedVariable::ScopedVariable(std::string name, const std::optional<FilePath>& value)
    : name_{std::move(name)}, usual_{exchange_variable(name_, value)} {}

ScopedVariable::~ScopedVariable() { exchange_variable(name_, usual_); }

int run_hidden_test(const std::string& tag) {
  const TemporaryFolder folder;
  // Their summary would pass for this run's.
  std::vector<std::string> words{tag, "--warn", "NoTests", "--out", to_utf8(folder / "report")};
  if (!options().device.empty()) words.insert(words.end(), {"--device", options().device});
  if (!options().egl_library.empty()) words.insert(words.end(), {"--egl", to_utf8(options().egl_library)});
  const int status = run_sibling(to_utf8(own_program().stem()), words);
  if (status != 0) UNSCOPED_INFO(read_file(folder / "report"));
  return status;
}

Backend tuned_gpu(const std::string& row, Stage stage) {
  BackendOptions tuned = options();
  tuned.tuning = row;
  tuned.stage = stage;
  return Backend{tuned};
}

bool has_compute() { return Engine::of(gpu()).context.capabilities().has_compute; }

std::map<std::string, int> draws_by_program(const std::function<void()>& work, const Backend& backend) {
  std::map<std::string, int> draws;
  for (const ProgramTime& row : backend.profile(work)) draws[row.name] += static_cast<int>(row.draws);
  return draws;
}

std::ptrdiff_t count_files(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator{folder}, {});
}

TemporaryFolder::TemporaryFolder() {
  do {
    path_ = std::filesystem::temp_directory_path() / fmt::format("fragflow-{:08x}", std::random_device{}());
  } while (!std::filesystem::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace fragflow::test
