#include "runtime/formats/onnx/node.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "base/errors.h"

namespace fragflow {
namespace {

/// In the order of `OnnxNode::Attr`.
constexpr std::string_view kOnnxAttrKinds[] = {"an integer", "a float",  "a string", "a tensor",
                                               "a graph",    "integers", "floats",   "strings"};

int narrow_onnx_attr(std::string_view name, std::int64_t value) {
  if (!std::in_range<int>(value)) throw invalid_argument("attribute {} holds {}, expected an int32", name, value);
  return static_cast<int>(value);
}

}  // namespace

void OnnxNode::set(std::string name, Attr value) {
  const auto [entry, is_new] = attrs_.try_emplace(std::move(name), Entry{std::move(value)});
  if (!is_new) throw invalid_argument("attribute {} is given twice", entry->first);
}

template <typename T>
T OnnxNode::get(std::string_view name) const {
  if constexpr (std::is_same_v<T, int>) {
    return narrow_onnx_attr(name, get<std::int64_t>(name));
  } else if constexpr (std::is_same_v<T, bool>) {
    return get<std::int64_t>(name) != 0;
  } else if constexpr (std::is_same_v<T, OnnxType>) {
    return onnx_type(get<std::int64_t>(name));
  } else if constexpr (std::is_same_v<T, std::vector<int>>) {
    T values;
    for (const std::int64_t value : get<std::vector<std::int64_t>>(name))
      values.push_back(narrow_onnx_attr(name, value));
    return values;
  } else {
    const auto found = attrs_.find(name);
    if (found == attrs_.end()) throw invalid_argument("attribute {} is missing", name);
    const auto& [value, was_read] = found->second;
    was_read = true;
    if (const T* held = std::get_if<T>(&value)) return *held;
    throw invalid_argument("attribute {} is {}, expected {}", name, kOnnxAttrKinds[value.index()],
                           kOnnxAttrKinds[Attr{T{}}.index()]);
  }
}

template int OnnxNode::get(std::string_view) const;
template bool OnnxNode::get(std::string_view) const;
template float OnnxNode::get(std::string_view) const;
template std::int64_t OnnxNode::get(std::string_view) const;
template std::string OnnxNode::get(std::string_view) const;
template OnnxType OnnxNode::get(std::string_view) const;
template OnnxTensorAttr OnnxNode::get(std::string_view) const;
template OnnxSubgraph OnnxNode::get(std::string_view) const;
template std::vector<int> OnnxNode::get(std::string_view) const;
template std::vector<std::int64_t> OnnxNode::get(std::string_view) const;
template std::vector<float> OnnxNode::get(std::string_view) const;
template std::vector<std::string> OnnxNode::get(std::string_view) const;

std::string_view OnnxNode::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const auto value = get<std::string>(name);
  const auto* found = std::ranges::find(choices, value);
  if (found != choices.end()) return *found;
  throw invalid_argument("attribute {} is {}, expected one of {}", name, value, fmt::join(choices, ", "));
}

void OnnxNode::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (const auto found = attrs_.find(name); found != attrs_.end()) found->second.was_read = true;
  }
}

void OnnxNode::expect_all_read() const {
  for (const auto& [name, entry] : attrs_) {
    if (!entry.was_read) throw unimplemented("attribute {} is not supported in opset {}", name, opset);
  }
}

}  // namespace fragflow
