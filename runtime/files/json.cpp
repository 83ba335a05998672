#include "runtime/files/json.h"

#include <nlohmann/json.hpp>

#include <limits>
#include <map>
#include <vector>

#include "base/errors.h"

namespace fragflow {
namespace {

std::string shortened_text(std::string_view text, std::size_t length) {
  return text.size() <= length ? std::string{text} : fmt::format("{}...", text.substr(0, length));
}

/// Numbers that the parser cannot read, each by its place among the nulls that stand for them and all others.
using NonFiniteNumbers = std::map<std::int64_t, double>;

/// The text with null for each bare word that is such a number. It is empty if there is none.
std::string replace_non_finite(std::string_view text, NonFiniteNumbers& numbers) {
  using Limits = std::numeric_limits<double>;
  constexpr std::pair<std::string_view, double> kWords[] = {
      {"NaN", Limits::quiet_NaN()}, {"Infinity", Limits::infinity()}, {"-Infinity", -Limits::infinity()}};
  std::string replaced;
  std::size_t copied = 0;
  std::int64_t nulls = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string && c == '\\') ++at;
    if (is_in_string || (c != 'n' && c != 'N' && c != 'I' && c != '-')) continue;
    if (c == 'n') ++nulls;
    for (const auto& [word, number] : kWords) {
      if (!text.substr(at).starts_with(word) || nulls > kMaxJsonValues) continue;
      numbers[nulls++] = number;
      replaced.append(text.substr(copied, at - copied)).append("null");
      copied = at + word.size();
      at = copied - 1;
      break;
    }
  }
  return numbers.empty() ? replaced : replaced.append(text.substr(copied));
}

/// Puts together what the parser finds, within the limits.
class JsonBuilder {
 public:
  JsonBuilder(nlohmann::json& root, const JsonOptions& options) : root_{root}, options_{options} {}

  NonFiniteNumbers non_finite;

  bool null() {
    const auto number = non_finite.find(nulls_++);
    return number == non_finite.end() ? scalar(nullptr) : scalar(number->second);
  }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool number_unsigned(std::uint64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) { return scalar(value); }
  bool string(std::string& value) { return scalar(std::move(value)); }
  bool binary(nlohmann::json::binary_t& value) { return scalar(std::move(value)); }
  bool start_object(std::size_t /*size*/) { return open(nlohmann::json::object()); }
  bool start_array(std::size_t /*size*/) { return open(nlohmann::json::array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    open_.back().key = std::move(key);
    return true;
  }

  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const std::exception& error) {
    const std::string_view message = error.what();  // It starts with the parser's own code, in brackets.
    throw invalid_argument("bad JSON: {}", shortened_text(message.substr(message.find("] ") + 2), 240));
  }

 private:
  struct Container {
    nlohmann::json* value;
    JsonItemTaker take{};
    std::string key{};
  };

  nlohmann::json& add(nlohmann::json value) {
    if (++values_ > options_.max_values) {
      throw resource_exhausted("the JSON has more than the limit of {} values", options_.max_values);
    }
    if (open_.empty()) return root_ = std::move(value);
    nlohmann::json& parent = *open_.back().value;
    return parent.is_array() ? parent.emplace_back(std::move(value)) : parent[open_.back().key] = std::move(value);
  }

  bool scalar(nlohmann::json value) {
    if (open_.empty() || !open_.back().take || !open_.back().take(value)) add(std::move(value));
    return true;
  }

  bool open(nlohmann::json empty) {
    // The parser needs no stack, but copying, comparing and printing its result do.
    if (std::ssize(open_) == kMaxJsonDepth) {
      throw resource_exhausted("the JSON is nested deeper than the limit of {} levels", kMaxJsonDepth);
    }
    Container container{&add(std::move(empty))};
    if (options_.on_list && container.value->is_array() && !open_.empty() && open_.back().value->is_object()) {
      container.take = options_.on_list(open_.front().key, open_.back().key, *container.value);
    }
    open_.push_back(std::move(container));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  nlohmann::json& root_;
  const JsonOptions& options_;
  std::vector<Container> open_;
  std::int64_t values_ = 0;
  std::int64_t nulls_ = 0;
};

}  // namespace

nlohmann::json parse_json(std::string_view text, const JsonOptions& options) {
  if (std::ssize(text) > kMaxJsonBytes) {
    throw resource_exhausted("the JSON is longer than the limit of {} bytes", kMaxJsonBytes);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw invalid_argument("the JSON is in UTF-16, expected UTF-8");
  }
  nlohmann::json root;
  JsonBuilder builder{root, options};
  const std::string replaced = options.takes_non_finite ? replace_non_finite(text, builder.non_finite) : "";
  try {
    nlohmann::json::sax_parse(replaced.empty() ? text : replaced, &builder);
  } catch (...) {
    dismantle_json(root);
    throw;
  }
  return root;
}

void dismantle_json(nlohmann::json& value) noexcept {
  if (!value.is_structured()) return;
  for (nlohmann::json& item : value) dismantle_json(item);
  value.clear();
}

std::string dump_json(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string json_excerpt(const nlohmann::json& value) { return shortened_text(dump_json(value), 60); }

}  // namespace fragflow
