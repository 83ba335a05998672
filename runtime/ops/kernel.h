#pragma once

#include <any>
#include <functional>
#include <initializer_list>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fragflow/backend.h"
#include "runtime/ops/attr_reader.h"

namespace fragflow {

/// A set of dtypes.
class DTypes {
 public:
  constexpr DTypes(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= 1U << static_cast<unsigned>(dtype);
  }
  constexpr bool contains(DType dtype) const { return ((bits_ >> static_cast<unsigned>(dtype)) & 1U) != 0; }
  constexpr DTypes operator|(DTypes others) const {
    others.bits_ |= bits_;
    return others;
  }

 private:
  unsigned bits_ = 0;
};

/// The names in the set, as "float32, int32".
std::string to_string(DTypes dtypes);

inline constexpr DTypes kFloat{DType::float32};
inline constexpr DTypes kInt{DType::int32};
inline constexpr DTypes kBool{DType::boolean};
inline constexpr DTypes kComplex{DType::complex64};
inline constexpr DTypes kNumeric{DType::float32, DType::int32};
inline constexpr DTypes kReal{DType::float32, DType::int32, DType::boolean};
inline constexpr DTypes kAnyDType{DType::float32, DType::int32, DType::boolean, DType::complex64};

/// A kernel's code, and the parser of its attrs struct (null if it has none).
struct KernelFunction {
  std::function<Tensors(const Backend&, const Tensors& inputs, const std::any& attrs)> call;
  std::any (*parse)(AttrReader&) = nullptr;
};

struct KernelConfig {
  std::string_view name;
  /// "bias?" may be an undefined tensor. "tensors..." is a list, and comes last.
  std::vector<std::string_view> inputs{};
  /// What the first input may be, which the dispatcher checks; with no inputs, what the output may be.
  DTypes dtypes = kFloat;
  KernelFunction run;
  /// Made of public ops alone, which the tape records one by one, so it needs no `GradConfig`.
  bool composite = false;
  /// Computed on the CPU, which only a kernel whose output shape depends on the data may be.
  bool on_host = false;
};

/// Checks the inputs, runs the kernel and records it on the tape. Errors get the kernel's name in front.
/// `attrs` holds the kernel's own struct. With no inputs, name the backend.
Tensors run_kernel(const Backend& backend, const KernelConfig& kernel, const Tensors& inputs, const std::any& attrs);
Tensor run_kernel(const Backend& backend, std::string_view name, const std::any& attrs);
Tensor run_kernel(std::string_view name, const Tensors& inputs, const std::any& attrs = {});
Tensors run_kernel_outputs(std::string_view name, const Tensors& inputs, const std::any& attrs = {});

template <typename Attrs>
std::any parse_attrs(AttrReader& in) {
  Attrs attrs{};
  fields(in, attrs);
  return attrs;
}

namespace kernel_signature {

template <typename T>
constexpr bool kIsAttrs = !std::is_same_v<T, Backend> && !std::is_same_v<T, Tensor> && !std::is_same_v<T, Tensors>;

template <typename T>
T argument(const Backend& backend, const Tensors& inputs, const std::any& attrs, std::size_t& next) {
  if constexpr (std::is_same_v<T, Backend>) {
    return backend;
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return inputs.at(next++);
  } else if constexpr (std::is_same_v<T, Tensors>) {
    return {inputs.begin() + static_cast<std::ptrdiff_t>(next), inputs.end()};
  } else {
    return std::any_cast<const T&>(attrs);
  }
}

template <typename Result, typename... Args>
KernelFunction adapt(Result (*function)(const Args&...)) {
  KernelFunction adapted{[function](const Backend& backend, const Tensors& inputs, const std::any& attrs) {
    std::size_t next = 0;
    // Braces evaluate from left to right.
    return Tensors{std::apply(function, std::tuple<Args...>{argument<Args>(backend, inputs, attrs, next)...})};
  }};
  using Last = std::tuple_element_t<sizeof...(Args) - 1, std::tuple<Args...>>;
  if constexpr (kIsAttrs<Last>) adapted.parse = parse_attrs<Last>;
  return adapted;
}

}  // namespace kernel_signature

/// Derives the unpacking of inputs and the attrs parser from a function's signature. It returns a `Tensor` or
/// `Tensors`, and takes by const reference: optionally the `Backend`, each `Tensor`, a list, and its attrs.
template <typename Function>
KernelFunction kernel(Function* function) {
  return kernel_signature::adapt(function);
}

}  // namespace fragflow
