#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "runtime/files/shared_bytes.h"
#include "runtime/graph/model_graph.h"

// Our own format, for a model that has a recipe: a JSON document and one file of data. docs/files.md describes it.

namespace fragflow {

/// The field of the document that names its file of data.
inline constexpr const char* kRecipeDataField = "data";

bool is_recipe_document(const nlohmann::json& document);

/// Fills in the document but for `kRecipeDataField`, and gives the pieces of the data, in order.
std::vector<SharedBytes> save_recipe(const ModelGraph& model, nlohmann::json& document);

Model load_recipe(const Backend& backend, const nlohmann::json& document, const SharedBytes& data);

}  // namespace fragflow
