#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fragflow/backend.h"
#include "fragflow/error.h"
#include "runtime/executor/executor.h"

namespace fragflow::fuzz {

/// Has little memory, so that an input which asks for a huge tensor is refused instead of slow.
inline const Backend& backend() {
  // Never destroyed: drivers tear themselves down at exit in an order of their own.
  static const Backend& shared =
      *new Backend{{.memory_limit = 4 << 20, .disk_cache = false, .on_notice = [](std::string_view) {}}};
  return shared;
}

/// Gives the input to `parse`. Refusing it is fine; any exception but an `Error`, or a broken backend, is a find.
template <typename Parse>
int try_input(const std::uint8_t* data, std::size_t size, Parse parse) {
  const Backend::Scope scope{backend()};
  try {
    parse(std::string_view{reinterpret_cast<const char*>(data), size});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::device) throw;
  }
  return 0;
}

/// Runs a model on zeros, with 2 for a length that may vary. A valid loop may run for millions of rounds, so a model
/// that has one is only described.
inline void try_model(const Model& model) {
  model.summary();
  bool has_loop = false;
  for_each_node(Executor::of(model).model().graph, [&](const Node& node) { has_loop |= node.is(kWhile); });
  if (has_loop) return;
  Tensors inputs;
  for (const TensorSpec& input : model.inputs()) {
    std::vector<int> dims = input.shape.value_or(Shape{}).dims();
    std::ranges::replace(dims, -1, 2);
    inputs.push_back(backend().zeros(dims, input.dtype));
  }
  model.run(inputs);
}

}  // namespace fragflow::fuzz
