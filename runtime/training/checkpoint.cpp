#include <charconv>
#include <set>

#include "base/paths.h"
#include "base/scoped_value.h"
#include "fragflow/io.h"
#include "runtime/backend/seeds.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/expect.h"
#include "runtime/files/file.h"
#include "runtime/files/safetensors.h"
#include "runtime/training/optimizer_state.h"

// docs/files.md describes the format.

namespace fragflow {
namespace {

constexpr const char* kCheckpointVersionKey = "fragflow_checkpoint";
constexpr std::uint64_t kCheckpointVersion = 1;

/// Each variable's name, with "#" and its position if it has none or an earlier one's, as a model and its head may.
std::vector<std::string> checkpoint_names(const std::filesystem::path& path, const std::vector<Variable>& variables) {
  if (variables.empty()) throw invalid_argument("{}: there are no variables, expected at least one", to_utf8(path));
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const Variable& variable : variables) {
    std::string& name = names.emplace_back(variable.name());
    while (name.empty() || !seen.insert(name).second) name += fmt::format("#{}", names.size() - 1);
    if (variable.value().backend() != variables.front().value().backend()) {
      throw invalid_argument("{}: the variable '{}' is on another backend than the first", to_utf8(path), names.back());
    }
  }
  return names;
}

std::string variable_key(const std::string& name) { return "variables/" + name; }

std::string slot_key(const UpdateRule::Slot& slot, const std::string& name) {
  return fmt::format("optimizer/{}/{}", slot.name, name);
}

/// The optimizer's name and those of its slots, which options such as momentum add to.
std::string optimizer_kind(const UpdateRule& rule) {
  std::string kind = rule.name;
  for (const UpdateRule::Slot& slot : rule.slots) kind += " " + slot.name;
  return kind;
}

void write_checkpoint(const std::filesystem::path& path, const std::vector<Variable>& variables,
                      OptimizerState* optimizer) {
  const std::vector<std::string> names = checkpoint_names(path, variables);
  SafetensorsMetadata metadata{{kCheckpointVersionKey, std::to_string(kCheckpointVersion)},
                               {"seed", std::to_string(seed_state(variables.front().value().backend()))}};
  if (optimizer != nullptr) {
    metadata["optimizer"] = optimizer_kind(optimizer->rule);
    metadata["steps"] = std::to_string(optimizer->steps);
  }
  std::map<std::string, Tensor> tensors;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    tensors[variable_key(names[i])] = variables[i].value();
    const OptimizerState::Entry* entry = optimizer != nullptr ? optimizer->find(variables[i]) : nullptr;
    for (std::size_t slot = 0; entry != nullptr && slot < entry->slots.size(); ++slot) {
      tensors[slot_key(optimizer->rule.slots[slot], names[i])] = entry->slots[slot];
    }
  }
  write_safetensors(path, tensors, metadata);
}

template <typename Int>
Int checkpoint_number(const SafetensorsReader& file, const std::string& key) {
  const auto found = file.metadata().find(key);
  if (found == file.metadata().end()) throw invalid_argument("it is no checkpoint: its metadata lacks '{}'", key);
  const std::string& text = found->second;
  Int value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc{} || end != text.data() + text.size() || text.starts_with('-')) {
    throw invalid_argument("its '{}' is '{:.40}', expected a count", key, text);
  }
  return value;
}

Tensor read_like(const SafetensorsReader& file, const std::string& key, const Tensor& like) {
  const ScopedValue as_wide{running_op().width, width_of(like)};
  Tensor tensor = file.read(like.backend(), key);
  expect_shape(key, tensor, like.shape());
  expect_dtype(key, tensor, {like.dtype()});
  return tensor;
}

/// The state of `optimizer` once it is restored. Variables that were not listed keep theirs.
OptimizerState read_optimizer_state(const SafetensorsReader& file, const std::vector<Variable>& variables,
                                    const std::vector<std::string>& names, OptimizerState optimizer) {
  const auto saved = file.metadata().find("optimizer");
  if (const std::string kind = optimizer_kind(optimizer.rule);
      saved == file.metadata().end() || saved->second != kind) {
    throw invalid_argument("its optimizer is '{:.80}', expected '{}'",
                           saved == file.metadata().end() ? "none" : saved->second, kind);
  }
  optimizer.steps = checkpoint_number<std::int64_t>(file, "steps");
  const std::vector<UpdateRule::Slot>& slots = optimizer.rule.slots;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    std::erase_if(optimizer.entries, [&](const OptimizerState::Entry& old) { return old.variable == variables[i]; });
    if (slots.empty() || !file.contains(slot_key(slots.front(), names[i]))) continue;  // It was never updated.
    OptimizerState::Entry entry{variables[i], {}};
    for (const UpdateRule::Slot& slot : slots) {
      entry.slots.push_back(read_like(file, slot_key(slot, names[i]), variables[i]));
    }
    optimizer.entries.push_back(std::move(entry));
  }
  return optimizer;
}

void read_checkpoint(const std::filesystem::path& path, const std::vector<Variable>& variables,
                     OptimizerState* optimizer) {
  const std::vector<std::string> names = checkpoint_names(path, variables);
  const Backend backend = variables.front().value().backend();
  parse_file(path, [&](std::string_view bytes) {
    const SafetensorsReader file{bytes};
    if (const auto version = checkpoint_number<std::uint64_t>(file, kCheckpointVersionKey);
        version != kCheckpointVersion) {
      throw invalid_argument("its checkpoint version is {}, expected {}", version, kCheckpointVersion);
    }
    const auto seed = checkpoint_number<std::uint64_t>(file, "seed");
    Tensors values;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      values.push_back(read_like(file, variable_key(names[i]), variables[i]));
    }
    if (optimizer != nullptr) *optimizer = read_optimizer_state(file, variables, names, *optimizer);

    // Nothing can fail from here on.
    for (std::size_t i = 0; i < variables.size(); ++i) variables[i].assign(values[i]);
    backend.set_seed(seed);
  });
}

}  // namespace

void save_checkpoint(const FilePath& path, const std::vector<Variable>& variables) {
  write_checkpoint(path, variables, nullptr);
}

void save_checkpoint(const FilePath& path, const std::vector<Variable>& variables, const Optimizer& optimizer) {
  write_checkpoint(path, variables, &OptimizerState::of(optimizer));
}

void load_checkpoint(const FilePath& path, const std::vector<Variable>& variables) {
  read_checkpoint(path, variables, nullptr);
}

void load_checkpoint(const FilePath& path, const std::vector<Variable>& variables, const Optimizer& optimizer) {
  read_checkpoint(path, variables, &OptimizerState::of(optimizer));
}

}  // namespace fragflow
