#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

// Changing bytes mostly breaks the syntax of JSON, and tests only its parser. This changes one value instead.

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace {

using nlohmann::json;

void list_values(json& value, std::vector<json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (json& item : value) list_values(item, values);
}

void change_one_value(json& document, std::mt19937& random) {
  static const json numbers =
      json::parse("[0, 1, -1, 2, 3, -2, 9, 0.5, 65536, 1073741824, 2147483647, -2147483648, 1e30]");
  static const json others = json::parse(R"([null, true, false, "", "same", [], {}, [[]], [0], [-1, 1]])");
  const auto any_of = [&](auto& list) -> auto& { return list[random() % list.size()]; };
  std::vector<json*> values;
  list_values(document, values);
  json& value = *any_of(values);
  const bool keeps_type = random() % 4 > 0;
  if (keeps_type && value.is_number()) {
    value = any_of(numbers);
  } else if (keeps_type && value.is_array() && !value.empty() && random() % 2 == 0) {
    value.push_back(json(any_of(value)));
  } else if (keeps_type && value.is_structured() && !value.empty()) {
    value.erase(std::next(value.begin(), static_cast<std::ptrdiff_t>(random() % value.size())));
  } else if (keeps_type) {
    std::erase_if(values, [&](const json* other) { return other->type() != value.type(); });
    value = json(*any_of(values));
  } else {
    value = any_of(others);
  }
}

}  // namespace

/// The JSON is all that comes before the first NUL.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  std::mt19937 random{seed};
  std::uint8_t* end = std::find(data, data + size, 0);
  const auto is_shallow = [](int depth, json::parse_event_t, json&) { return depth < 200; };
  json document = json::parse(data, end, is_shallow, false);
  if (document.is_discarded() || random() % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  change_one_value(document, random);
  const std::string changed = document.dump() + std::string(end, data + size);
  if (changed.size() > max_size) return size;
  std::copy(changed.begin(), changed.end(), data);
  return changed.size();
}
