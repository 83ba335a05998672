#include "samples/common/fortunes.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <map>
#include <set>
#include <stdexcept>

namespace samples {
namespace {

using Words = std::vector<std::string>;

struct Fortune {
  Words words;
  int label;
};

/// Runs of letters in lower case, and each other visible character by itself.
void add_words(const std::string& line, Words& words) {
  bool is_in_word = false;
  for (const unsigned char c : line) {
    if (std::isgraph(c) != 0 && !(is_in_word && std::isalpha(c) != 0)) words.emplace_back();
    if (std::isgraph(c) != 0) words.back() += static_cast<char>(std::tolower(c));
    is_in_word = std::isalpha(c) != 0;
  }
}

/// A line with only a percent sign ends a text.
std::vector<Words> read_fortunes(const std::filesystem::path& path) {
  std::ifstream file{path};
  if (!file) throw std::runtime_error{"cannot read " + path.string() + "; Debian's package is fortunes"};
  std::vector<Words> texts(1);
  for (std::string line; std::getline(file, line);) {
    if (line == "%" || line == "%\r") {
      texts.emplace_back();
    } else {
      add_words(line, texts.back());
    }
  }
  std::erase(texts, Words{});
  return texts;
}

std::map<std::string, int> most_frequent_words(const std::vector<Fortune>& texts, int vocabulary) {
  std::map<std::string, int> counts;
  for (const Fortune& text : texts) {
    for (const std::string& word : text.words) ++counts[word];
  }
  std::multimap<int, std::string, std::greater<>> by_count;
  for (const auto& [word, count] : counts) by_count.emplace(count, word);
  std::map<std::string, int> ids;
  for (const auto& [count, word] : by_count) {
    if (const int id = Fortunes::kRareWord + 1 + static_cast<int>(ids.size()); id < vocabulary) ids[word] = id;
  }
  return ids;
}

fragflow::Dataset as_dataset(const std::vector<Fortune>& texts, const std::map<std::string, int>& ids, int length) {
  std::vector<std::int32_t> tokens;
  std::vector<std::int32_t> labels;
  for (const auto& [words, label] : texts) {
    for (const std::string& word : words) tokens.push_back(ids.contains(word) ? ids.at(word) : Fortunes::kRareWord);
    labels.push_back(label);
    tokens.resize(labels.size() * length, Fortunes::kPadding);
  }
  const auto count = static_cast<int>(texts.size());
  return fragflow::array_dataset({{{count, length}, tokens}}, {{{count}, labels}});
}

}  // namespace

Fortunes::Fortunes(const std::filesystem::path& folder, const std::vector<std::string>& classes, int vocabulary,
                   int length) {
  std::vector<Fortune> seen;
  std::vector<Fortune> unseen;
  std::vector<int> counts(classes.size());
  std::set<Words> distinct;
  for (int label = 0; label < std::ssize(classes); ++label) {
    for (Words& words : read_fortunes(folder / classes[label])) {
      words.resize(std::min<std::size_t>(words.size(), length));
      if (!distinct.insert(words).second) continue;  // It must not be on both sides.
      const bool is_held_out = distinct.size() % 5 == 0;
      (is_held_out ? unseen : seen).push_back({words, label});
      counts[label] += is_held_out ? 0 : 1;
    }
  }
  const std::map<std::string, int> ids = most_frequent_words(seen, vocabulary);
  training = as_dataset(seen, ids, length);
  held_out = as_dataset(unseen, ids, length);
  const auto most_frequent = static_cast<int>(std::ranges::max_element(counts) - counts.begin());
  baseline = static_cast<double>(std::ranges::count(unseen, most_frequent, &Fortune::label)) / held_out.size;
}

}  // namespace samples
