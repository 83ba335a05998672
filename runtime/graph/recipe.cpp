#include "runtime/graph/recipe.h"

#include <algorithm>

namespace fragflow {

std::shared_ptr<const Recipe> recipe_after(Recipe::Step step, const std::vector<const ModelGraph*>& models) {
  const auto first = std::ranges::find_if(models, [](const ModelGraph* model) { return model->recipe != nullptr; });
  if (first == models.end()) return nullptr;
  Recipe recipe{(*first)->recipe->format, std::move(step)};
  for (const ModelGraph* model : models) {
    recipe.parts.push_back(model->recipe
                               ? model->recipe
                               : std::make_shared<const Recipe>(Recipe{recipe.format, Recipe::Document{*model}}));
  }
  return std::make_shared<const Recipe>(std::move(recipe));
}

}  // namespace fragflow
