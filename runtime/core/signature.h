#pragma once

#include <tuple>
#include <type_traits>

#include "runtime/core/attr_reader.h"
#include "runtime/core/op_def.h"

// `kernel<f>` and `infer<f>` fit a plain function into an `OpDef`. It takes by const reference whichever it needs of:
// the `Backend`, each input `Tensor` in turn, the remaining `Tensors`, the inferred `TensorType` or `TensorTypes`, the
// whole `OpCall`, and last its attrs.

namespace fragflow {
namespace signature {

template <typename T, typename... Candidates>
constexpr bool kIsAmong = (std::is_same_v<T, Candidates> || ...);

template <typename T>
constexpr bool kIsAttrs = !kIsAmong<T, Backend, Tensor, Tensors, TensorType, TensorTypes, OpCall>;

template <typename T>
using Held = std::conditional_t<std::is_same_v<T, Tensors>, Tensors, const T&>;

template <typename T>
Held<T> argument(const OpCall& call, std::size_t& next) {
  if constexpr (std::is_same_v<T, Backend>) {
    return call.backend.value();
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return call.inputs.at(next++);
  } else if constexpr (std::is_same_v<T, Tensors>) {
    return {call.inputs.begin() + static_cast<std::ptrdiff_t>(next), call.inputs.end()};
  } else if constexpr (std::is_same_v<T, TensorType>) {
    return call.results.at(0);
  } else if constexpr (std::is_same_v<T, TensorTypes>) {
    return call.results;
  } else if constexpr (std::is_same_v<T, OpCall>) {
    return call;
  } else {
    return std::any_cast<const T&>(call.attrs);
  }
}

template <typename Result, typename... Args>
Result invoke_with(Result (*function)(const Args&...), const OpCall& call) {
  std::size_t next = 0;
  // Braces evaluate from left to right.
  return std::apply(function, std::tuple<Held<Args>...>{argument<Args>(call, next)...});
}

template <typename List, auto Function>
List call_for(const OpCall& call) {
  return List{invoke_with(Function, call)};
}

template <typename Attrs>
std::any parse_attrs(AttrReader& in) {
  Attrs attrs{};
  fields(in, attrs);
  return attrs;
}

/// Attrs without a `fields` function cannot be given by name.
template <typename Result, typename... Args>
constexpr decltype(Kernel::parse) parser_of(Result (* /*function*/)(const Args&...)) {
  using Last = std::tuple_element_t<sizeof...(Args) - 1, std::tuple<Args...>>;
  if constexpr (kIsAttrs<Last> && requires(AttrReader & in, Last & attrs) { fields(in, attrs); }) {
    return parse_attrs<Last>;
  } else {
    return nullptr;
  }
}

}  // namespace signature

/// For a function that returns a `Tensor` or `Tensors`. If the op has attrs, it must take them, for their parser.
template <auto Function>
inline constexpr Kernel kernel{signature::call_for<Tensors, Function>, signature::parser_of(Function)};

/// For a function that returns a `TensorType` or `TensorTypes`.
template <auto Function>
inline constexpr decltype(OpDef::infer) infer = signature::call_for<TensorTypes, Function>;

}  // namespace fragflow
