#include "runtime/files/labels.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "fragflow/io.h"
#include "runtime/files/file.h"

namespace fragflow {
namespace {

std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

/// The labels of lines such as "12 stop sign", if all are such, and their numbers rise from 0 or 1.
std::optional<std::vector<std::string>> numbered_labels(const std::vector<std::string>& lines) {
  std::vector<std::string> labels;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    std::size_t number = 0;
    const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), number);
    const bool is_in_order = number >= labels.size() && number < (labels.empty() ? 2 : kMaxLabels);
    if (error != std::errc{} || !is_in_order || (*end != ' ' && *end != '\t' && *end != ':')) return {};
    labels.resize(number);
    labels.emplace_back(without_blanks(std::string_view{line}.substr(end + 1 - line.data())));
  }
  return labels;
}

}  // namespace

std::vector<std::string> decode_labels(std::string_view text) {
  if (std::ssize(text) > kMaxLabelBytes || std::ranges::count(text, '\n') > kMaxLabels) {
    throw resource_exhausted("it is past the limit of {} bytes or {} labels", kMaxLabelBytes, kMaxLabels);
  }
  if (text.find('\0') != std::string_view::npos) {
    throw invalid_argument("it is UTF-16 or no text, expected UTF-8 with a label on each line");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    lines.emplace_back(without_blanks(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  std::optional<std::vector<std::string>> numbered = numbered_labels(lines);
  return numbered ? std::move(*numbered) : std::move(lines);
}

std::vector<std::string> load_labels(const FilePath& path) { return parse_file(path, decode_labels, kMaxLabelBytes); }

}  // namespace fragflow
