#include "runtime/nn/module.h"

#include <algorithm>

#include "base/handles.h"

namespace fragflow {
namespace {

std::vector<Variable> variables_below(ModuleVariables& tree, const std::string& place, bool only_trained) {
  const std::lock_guard lock{tree.mutex};
  std::vector<Variable> found;
  for (const auto& [variable, is_trained] : tree.entries) {
    if ((place.empty() || variable.name().starts_with(place + '/')) && (is_trained || !only_trained))
      found.push_back(variable);
  }
  return found;
}

}  // namespace

nn::Module::Module(const Backend& backend) : tree_{new ModuleVariables{backend}} {}

nn::Module nn::Module::operator/(std::string_view name) const {
  if (name.empty()) throw invalid_argument("a name below '{}' is empty, expected some text", name_);
  Module below = *this;
  below.name_ = name_.empty() ? std::string{name} : fmt::format("{}/{}", name_, name);
  return below;
}

Backend nn::Module::backend() const { return held_by(tree_, "a Module").backend; }

Variable nn::Module::variable(std::string_view name, const Tensor& initial) const {
  Variable made{initial, (*this / name).name_};
  if (initial.backend() != backend())
    throw invalid_argument("variable {} belongs to another backend than its module", made.name());
  const std::lock_guard lock{tree_->mutex};
  if (std::ranges::any_of(tree_->entries, [&](const auto& entry) { return entry.variable.name() == made.name(); })) {
    throw invalid_argument("there is a variable {} already; give each module a name of its own", made.name());
  }
  tree_->entries.push_back({made, initial.dtype() == DType::float32});
  return made;
}

std::vector<Variable> nn::Module::variables() const {
  return variables_below(held_by(tree_, "a Module"), name_, false);
}

std::vector<Variable> nn::Module::trainable_variables() const {
  return variables_below(held_by(tree_, "a Module"), name_, true);
}

std::string describe_module(const nn::Module& place, std::string_view kind) {
  return place.name().empty() ? std::string{kind} : fmt::format("{} ({})", place.name(), kind);
}

const nn::Module& with_sizes(const nn::Module& place, std::string_view kind,
                             std::initializer_list<std::pair<std::string_view, int>> sizes) {
  for (const auto& [name, size] : sizes)
    expect_at_least(fmt::format("{}: {}", describe_module(place, kind), name), size, 1);
  return place;
}

Tensor run_module(const nn::Module& place, std::string_view kind, const Tensor& x, int channels,
                  const std::function<Tensor()>& work) try {
  if (channels != 0 && (x.rank() == 0 || !lengths_match(x.shape()[-1], channels))) {
    throw invalid_argument("x has shape {}, expected a last axis of {}", x.shape(), channels);
  }
  if (tracing().recorder == nullptr) return work();
  const ScopedValue origin{Tracer::current().origin,
                           std::make_shared<const Origin>(Origin{place.name(), describe_module(place, kind)})};
  return nn::named(work(), place.name());
} catch (const Error& error) {
  throw within(describe_module(place, kind), error);
}

}  // namespace fragflow
