#include "runtime/formats/onnx/ops/ngrams.h"

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "fragflow/indexing.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

/// The n-grams of a vocabulary, as a tree of their prefixes.
class NgramPool {
 public:
  explicit NgramPool(const OnnxNode& node)
      : shortest_{node.get<int>("min_gram_length")},
        longest_{node.get<int>("max_gram_length")},
        most_skipped_{node.get<int>("max_skip_count")} {
    expect_at_least("min_gram_length", shortest_, 1);
    expect_at_least("max_gram_length", longest_, shortest_);
    expect_at_least("max_skip_count", most_skipped_, 0);
    const auto pool = node.get<std::vector<int>>("pool_int64s");
    const auto columns = node.get<std::vector<int>>("ngram_indexes");
    auto starts = node.get<std::vector<int>>("ngram_counts");
    starts.push_back(static_cast<int>(pool.size()));
    if (starts[0] < 0 || !std::ranges::is_sorted(starts)) {
      throw invalid_argument("ngram_counts is not ascending within the {} entries of the pool", pool.size());
    }
    std::size_t next = 0;
    for (int n = 1; n < std::ssize(starts); ++n) {
      if ((starts[n] - starts[n - 1]) % n != 0) throw invalid_argument("the pool ends within a {}-gram", n);
      for (int at = starts[n - 1]; at < starts[n]; at += n) {
        if (next == columns.size())
          throw invalid_argument("ngram_indexes has {} entries, expected one for each n-gram", next);
        expect_at_least("an entry of ngram_indexes", columns[next], 0);
        add({pool.begin() + at, pool.begin() + at + n}, columns[next++]);
      }
    }
    if (!columns.empty()) width_ = checked_length("the output", std::ranges::max(columns) + 1LL);
  }

  /// The length of a result's rows.
  int width() const { return width_; }

  /// Appends `offset` plus the column of each n-gram in a row.
  void find(std::span<const int> row, int offset, std::vector<int>& found) const {
    for (int stride = 1; stride - 1 <= most_skipped_ && (stride == 1 || stride < std::ssize(row)); ++stride) {
      for (std::size_t start = 0; start < row.size(); ++start) {
        int prefix = 0;
        for (std::size_t at = start, n = 1; at < row.size() && std::cmp_less_equal(n, longest_); at += stride, ++n) {
          const auto edge = edges_.find({prefix, row[at]});
          if (edge == edges_.end()) break;
          prefix = edge->second;
          // A single token skips nothing, so it counts once.
          const bool counts = std::cmp_greater_equal(n, shortest_) && (n > 1 || stride == 1);
          if (counts && columns_[prefix] >= 0) found.push_back(offset + columns_[prefix]);
        }
        expect_host_entries("the list of n-grams", std::ssize(found));
      }
    }
  }

 private:
  void add(std::span<const int> tokens, int column) {
    int prefix = 0;
    for (const int token : tokens)
      prefix = edges_.try_emplace({prefix, token}, static_cast<int>(edges_.size()) + 1).first->second;
    columns_.resize(edges_.size() + 1, -1);
    columns_[prefix] = column;
  }

  int shortest_;
  int longest_;
  int most_skipped_;
  int width_ = 0;
  /// From a prefix and a token to the longer prefix. The empty one is 0.
  std::map<std::pair<int, int>, int> edges_;
  /// For each prefix, or -1 if it is no n-gram.
  std::vector<int> columns_;
};

}  // namespace

// As in ONNX Runtime and the converters that write them, the weights go with the columns.
OnnxOp onnx_tf_idf(const OnnxNode& node) {
  const auto pool = std::make_shared<const NgramPool>(node);
  node.get<std::string>("mode");  // It has no default.
  const std::string_view mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  std::vector<float> weights = node.get("weights", std::vector<float>{});
  if (mode == "TF") weights.clear();
  if (!weights.empty() && std::ssize(weights) < pool->width()) {
    throw invalid_argument("weights has {} entries, expected {}", weights.size(), pool->width());
  }
  if (!weights.empty()) weights.resize(pool->width());
  return [pool, weights, is_binary = mode == "IDF"](const OpInputs& in) {
    const Shape& shape = in[0].shape();
    if (shape.rank() != 1 && shape.rank() != 2) throw invalid_argument("X has shape {}, expected rank 1 or 2", shape);
    expect_dtype("X", in[0], kInt);
    const Shape result = with_length(shape, -1, pool->width());
    check_shape("the output", result);
    const std::span<const int> tokens = host_values(in[0]).ints;
    std::vector<int> found;
    for (std::size_t row = 0, length = shape[-1]; row * length < tokens.size(); ++row) {
      pool->find(tokens.subspan(row * length, length), static_cast<int>(row) * pool->width(), found);
    }
    const Tensor places = in.constant(HostTensor::list(found));
    const Tensor counts =
        reshape(bincount(places, static_cast<int>(result.elements()), {.binary_output = is_binary}), result);
    return weights.empty() ? counts : counts * in.constant({DType::float32, {pool->width()}, weights});
  };
}

}  // namespace fragflow
