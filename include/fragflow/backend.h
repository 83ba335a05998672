/// @file
/// The `Backend`: a device on which tensors are made and programs run.

#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "fragflow/backend_options.h"
#include "fragflow/gpgpu_program.h"
#include "fragflow/tensor.h"

namespace fragflow {
class Engine;
}  // namespace fragflow

FRAGFLOW_API_BEGIN
namespace fragflow {

/// The host types that a tensor can be made from.
template <typename T>
concept Uploadable =
    Element<T> || std::same_as<T, double> || std::same_as<T, std::int64_t> || std::same_as<T, std::uint8_t>;

/// A backend's memory, and counts of its work since it was made.
struct Statistics {
  std::int64_t live_bytes = 0;         ///< In textures that tensors hold.
  std::int64_t idle_bytes = 0;         ///< In textures that wait in the pool.
  std::int64_t peak_bytes = 0;         ///< The highest sum of the two.
  std::int64_t textures_created = 0;   ///< Those that the pool had none for.
  std::int64_t programs_compiled = 0;  ///< Loads from the disk cache included.
  std::int64_t programs_cached = 0;    ///< Held now.
  std::int64_t draws = 0;              ///< Runs of a program.
  std::int64_t uploads = 0;            ///< Tensors sent to the GPU.
  std::int64_t readbacks = 0;          ///< Tensors read from it.
};

/// The time that one program took for one layer under `Backend::profile`.
struct ProgramTime {
  std::string name;         ///< From its `ProgramSpec`.
  std::int64_t draws = 0;   ///< How often it ran.
  double milliseconds = 0;  ///< Over all those draws, without compiling.
  std::string layer{};      ///< The model's layer or node that it ran for. Empty outside a model.

  /// Lets a structured binding take the first three members.
  template <std::size_t Index>
  const auto& get() const {
    return std::get<Index>(std::tie(name, draws, milliseconds));
  }
  /// Lets a structured binding change them.
  template <std::size_t Index>
  auto& get() {
    return std::get<Index>(std::tie(name, draws, milliseconds));
  }
};

/// Options of `Backend::random_uniform`.
struct UniformOptions {
  double low = 0;                       ///< The least value.
  double high = 1;                      ///< Values stay below it.
  DType dtype = DType::float32;         ///< float32 or int32.
  std::optional<std::uint64_t> seed{};  ///< Without one, each call takes the next of the backend's own sequence.
};

/// Options of `Backend::random_normal` and `Backend::truncated_normal`.
struct NormalOptions {
  float mean = 0;                       ///< The centre.
  float stddev = 1;                     ///< The standard deviation, before any truncation.
  std::optional<std::uint64_t> seed{};  ///< Without one, each call takes the next of the backend's own sequence.
};

/// A GL context with its textures and compiled programs. Copies refer to the same backend, which lives until the last
/// copy and the last tensor are gone. An op's tensors must all belong to one backend.
///
/// Threads: any thread may call a backend, and calls take turns; different backends run in parallel. A backend in an
/// adopted context may be called only where that context is current. Tensors may be dropped on any thread.
class Backend {
 public:
  /// Opens a device. Throws an `Error` that says what to install or what the device lacks.
  explicit Backend(const BackendOptions& options = {});

  /// Holds the backend for this thread, with its context current; the destructor restores the application's GL state.
  /// Every call does so by itself: one scope around a frame or a loop pays for it once. Make no GL calls inside it.
  class Scope {
   public:
    /// Waits until no other thread holds the backend.
    explicit Scope(const Backend& backend);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    std::shared_ptr<Engine> engine_;
  };

  /// Uploads row-major values as float32.
  Tensor tensor(const Shape& shape, std::span<const float> values) const;
  /// Uploads row-major values as int32.
  Tensor tensor(const Shape& shape, std::span<const std::int32_t> values) const;
  /// Uploads row-major values as complex64.
  Tensor tensor(const Shape& shape, std::span<const std::complex<float>> values) const;
  /// Uploads row-major values as bool.
  Tensor tensor(const Shape& shape, const std::vector<bool>& values) const;
  /// Uploads doubles, rounded to float32. A finite value that is too large is an error.
  Tensor tensor(const Shape& shape, std::span<const double> values) const;
  /// Uploads 64-bit integers as int32. A value that does not fit is an error.
  Tensor tensor(const Shape& shape, std::span<const std::int64_t> values) const;
  /// Uploads bytes as int32.
  Tensor tensor(const Shape& shape, std::span<const std::uint8_t> values) const;
  /// Uploads values that are listed in braces. Their type sets the dtype.
  template <Uploadable T>
  Tensor tensor(const Shape& shape, std::initializer_list<T> values) const {
    return tensor(shape, std::vector<T>(values));
  }
  /// Uploads one value as a tensor of rank 0.
  template <Uploadable T>
  Tensor scalar(T value) const {
    return tensor(Shape{}, {value});
  }

  /// A tensor filled with one value.
  Tensor full(const Shape& shape, double value, DType dtype = DType::float32) const;
  /// A tensor of zeros.
  Tensor zeros(const Shape& shape, DType dtype = DType::float32) const { return full(shape, 0, dtype); }
  /// A tensor of ones.
  Tensor ones(const Shape& shape, DType dtype = DType::float32) const { return full(shape, 1, dtype); }
  /// The values from `start` up to, but without, `stop`.
  Tensor arange(double start, double stop, double step = 1, DType dtype = DType::float32) const;
  /// `count` evenly spaced values from `start` to `stop`, both included.
  Tensor linspace(double start, double stop, int count) const;

  /// Uniformly distributed values.
  Tensor random_uniform(const Shape& shape, const UniformOptions& options = {}) const;
  /// Normally distributed values.
  Tensor random_normal(const Shape& shape, const NormalOptions& options = {}) const;
  /// Normally distributed values within two standard deviations of the mean.
  Tensor truncated_normal(const Shape& shape, const NormalOptions& options = {}) const;
  /// Restarts the sequence that unseeded random ops draw from. A new backend starts at 0.
  void set_seed(std::uint64_t seed) const;

  /// Draws a program into a new tensor. Wrap the call in `custom_gradient` to differentiate through it.
  Tensor run(const GPGPUProgram& program, const Tensors& inputs) const;
  /// Waits until the GPU has finished all work so far.
  void finish() const;
  /// Gives the textures that wait in the pool back to the driver. Later work makes new ones as it needs them.
  void free_idle_textures() const;
  /// Calls `work`, waiting after each draw, and gives the time of each program in each layer, slowest first.
  std::vector<ProgramTime> profile(const std::function<void()>& work) const;

  /// The device and its limits.
  const DeviceInfo& device() const;
  /// Memory in use and work done.
  Statistics statistics() const;

  /// Whether both refer to the same backend.
  bool operator==(const Backend&) const = default;

 private:
  friend class Engine;
  explicit Backend(std::shared_ptr<Engine> engine) : engine_{std::move(engine)} {}

  std::shared_ptr<Engine> engine_;
};

}  // namespace fragflow

/// @cond
template <>
struct std::tuple_size<fragflow::ProgramTime> : std::integral_constant<std::size_t, 3> {};
template <std::size_t Index>
struct std::tuple_element<Index, fragflow::ProgramTime>
    : std::tuple_element<Index, std::tuple<std::string, std::int64_t, double>> {};
/// @endcond
FRAGFLOW_API_END
