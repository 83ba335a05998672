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

/// What goes in front of a block's errors.
std::string describe_block(const nn::Module& place, std::string_view kind);

/// Throws unless each of a block's sizes is at least 1, and gives its place.
const nn::Module& with_sizes(const nn::Module& place, std::string_view kind,
                             std::initializer_list<std::pair<std::string_view, int>> sizes);

/// Calls a block's `work` on `x`, whose last axis must be this long, unless that is 0. Errors get the block's name, and
/// in a trace so do the nodes and the result.
Tensor run_block(const nn::Module& place, std::string_view kind, const Tensor& x, int channels,
                 const std::function<Tensor()>& work);

}  // namespace fragflow
