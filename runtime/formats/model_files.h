#pragma once

#include <filesystem>
#include <functional>

#include "runtime/graph/model_graph.h"

namespace fragflow {

/// `Model::load`, which calls `before_reading` with each file that the model is made of.
Model load_model_files(const Backend& backend, const std::filesystem::path& path,
                       const std::function<void(const std::filesystem::path&)>& before_reading);

}  // namespace fragflow
