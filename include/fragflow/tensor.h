/// @file
/// The `Tensor`: an immutable array on the GPU.

#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "fragflow/dtype.h"
#include "fragflow/shape.h"

namespace fragflow {
struct TensorData;
}  // namespace fragflow

FRAGFLOW_API_BEGIN
/// All of the library.
namespace fragflow {

class Backend;
namespace indexing {
class Index;
}  // namespace indexing

/// Overloads that are found through a tensor or a variable among a call's arguments.
namespace by_argument {
struct Base {};
}  // namespace by_argument

/// The host type of each dtype.
template <typename T>
concept Element = std::same_as<T, float> || std::same_as<T, std::int32_t> || std::same_as<T, bool> ||
    std::same_as<T, std::complex<float>>;

/// An immutable array on the GPU. Copies are cheap and share the values; the last one frees them.
/// A tensor keeps its backend alive, and may be dropped on any thread.
class Tensor : by_argument::Base {
 public:
  /// No tensor. It stands for an absent optional input; any other use is an error.
  Tensor() = default;

  /// Whether this holds a tensor.
  bool defined() const noexcept { return data_ != nullptr; }
  /// The length of each axis.
  const Shape& shape() const;
  /// The type of the elements.
  DType dtype() const;
  /// The number of axes.
  int rank() const { return shape().rank(); }
  /// The number of elements.
  std::int64_t elements() const { return shape().elements(); }
  /// The backend that holds the values.
  Backend backend() const;

  /// Indexes the first axes as NumPy does: `x[0]`, `x[Slice{1, 5}]`, `x[indices]`. It needs fragflow/subscripts.h.
  Tensor operator[](const indexing::Index& index) const;
  /// Indexes by several entries: `x[{Slice{1, 5}, ellipsis, -1}]`.
  Tensor operator[](std::initializer_list<indexing::Index> indices) const;

  /// Waits for the GPU and gives the values in row-major order. `T` must match the dtype; a bool also reads as int32.
  template <Element T = float>
  std::vector<T> to_vector() const;
  /// Waits for the GPU and gives the value of a tensor with one element.
  template <Element T = float>
  T item() const;

 private:
  friend struct TensorData;
  std::shared_ptr<TensorData> data_;
};

/// A list of tensors.
using Tensors = std::vector<Tensor>;

/// The dtype, shape and values, with the middle of long axes left out. Waits for the GPU.
std::string to_string(const Tensor& tensor);
/// Writes `to_string(tensor)`.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace fragflow
FRAGFLOW_API_END
