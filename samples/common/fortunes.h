#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "fragflow/fit.h"

namespace samples {

/// Short texts from the `fortunes` collection, each with the file that it is in as its class.
struct Fortunes {
  /// The ids of the first two words of the vocabulary.
  static constexpr int kPadding = 0;
  static constexpr int kRareWord = 1;

  /// Keeps the first `length` words of each text. Every fifth is held out, and has no say in the `vocabulary`.
  Fortunes(const std::filesystem::path& folder, const std::vector<std::string>& classes, int vocabulary, int length);

  /// int32 `[texts, length]`, and int32 `[texts]`.
  fragflow::Dataset training;
  fragflow::Dataset held_out;
  /// The share of the held-out texts that are of the most frequent class in training.
  double baseline = 0;
};

}  // namespace samples
