#pragma once

#include <mutex>

#include "fragflow/nn.h"
#include "runtime/core/expect.h"
#include "runtime/graph/tracer.h"

namespace fragflow {

/// What all the places of one tree share.
struct ModuleVariables {
  struct Entry {
    Variable variable;
    bool is_trained = true;
  };

  Backend backend;
  std::mutex mutex{};
  std::vector<Entry> entries{};
};

/// What goes in front of a module's errors.
std::string describe_module(const nn::Module& place, std::string_view kind);

/// Throws unless each of a module's sizes is at least 1, and gives its place.
const nn::Module& with_sizes(const nn::Module& place, std::string_view kind,
                             std::initializer_list<std::pair<std::string_view, int>> sizes);

/// Runs a module's `work` on its input `x`, whose last axis must have `channels` values unless `channels` is 0. Errors
/// get the module's name, and in a trace so do the nodes and the result.
Tensor run_module(const nn::Module& place, std::string_view kind, const Tensor& x, int channels,
                  const std::function<Tensor()>& work);

}  // namespace fragflow
