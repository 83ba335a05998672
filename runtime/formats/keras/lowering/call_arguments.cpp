#include "runtime/formats/keras/lowering/call_arguments.h"

#include <algorithm>

#include "base/errors.h"

namespace fragflow {
namespace {

bool is_list_of_numbers(const Argument& argument) {
  const auto is_part = [](const Argument& item) { return item.is_number() || is_list_of_numbers(item); };
  return argument.kind == Argument::Kind::list && !argument.items.empty() &&
         std::ranges::all_of(argument.items, is_part);
}

}  // namespace

CallArguments::CallArguments(Backend backend, std::vector<Argument> arguments, Flows inputs)
    : backend_{std::move(backend)}, arguments_{std::move(arguments)}, inputs_{std::move(inputs)} {
  if (arguments_.empty()) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      arguments_.push_back({Argument::Kind::tensor, static_cast<double>(i)});
    }
  }
  is_read_.resize(arguments_.size());
}

const Argument* CallArguments::find(std::string_view keyword, int position) const {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].keyword.empty() ? i != position : arguments_[i].keyword != keyword) continue;
    is_read_[i] = true;
    return &arguments_[i];
  }
  return nullptr;
}

Flows CallArguments::tensors_in(const Argument& argument) const {
  if (argument.kind == Argument::Kind::none) return {};
  if (argument.kind == Argument::Kind::tensor) return inputs_[static_cast<std::size_t>(argument.number)];
  if (argument.kind != Argument::Kind::list || is_list_of_numbers(argument)) {
    return host_tensor(argument_values(argument), backend_);
  }
  Flows all;
  for (const Argument& item : argument.items) {
    for (Flow& flow : tensors_in(item)) all.push_back(std::move(flow));
  }
  return all;
}

Flows CallArguments::positional() const {
  Flows all;
  for (std::size_t i = 0; i < arguments_.size() && arguments_[i].keyword.empty(); ++i) {
    if (arguments_[i].kind == Argument::Kind::flag) continue;
    for (Flow& flow : tensors_in(arguments_[i])) all.push_back(std::move(flow));
    is_read_[i] = true;
  }
  return all;
}

Flows CallArguments::tensors(std::string_view keyword, int position) const {
  const Argument* argument = find(keyword, position);
  return argument != nullptr ? tensors_in(*argument) : Flows{};
}

Flow CallArguments::tensor(std::string_view keyword, int position) const {
  const Flows all = tensors(keyword, position);
  if (all.size() > 1) throw invalid_argument("the argument {} has {} tensors, expected 1", keyword, all.size());
  return all.empty() ? Flow{} : all[0];
}

bool CallArguments::flag(std::string_view keyword, int position) const {
  const Argument* argument = find(keyword, position);
  if (argument == nullptr || argument->kind == Argument::Kind::none) return false;
  if (!argument->is_number()) throw invalid_argument("the argument {} is neither true nor false", keyword);
  return argument->number != 0;
}

void CallArguments::expect_all_read() const {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    const Argument& argument = arguments_[i];
    const bool is_false = argument.kind == Argument::Kind::flag && argument.number == 0;
    if (is_read_[i] || is_false || argument.kind == Argument::Kind::none) continue;
    throw unimplemented("the argument {:.80} of its call is not supported",
                        argument.keyword.empty() ? fmt::format("at position {}", i) : argument.keyword);
  }
}

}  // namespace fragflow
