// Trains a transformer of two layers to tell which collection a fortune cookie comes from.

#include <fmt/core.h>

#include <utility>

#include "fragflow/fragflow.h"
#include "samples/common/fortunes.h"
#include "samples/common/sample.h"

namespace {

using namespace fragflow;
using samples::Fortunes;

constexpr int kVocabulary = 4096;
constexpr int kLength = 32;
constexpr int kWidth = 32;
constexpr int kBatchSize = 32;

struct EncoderLayer {
  nn::Module place;
  nn::LayerNorm norm1{place / "norm1", kWidth};
  nn::MultiHeadAttention attention{place / "attention", kWidth, 2};
  nn::LayerNorm norm2{place / "norm2", kWidth};
  nn::Dense expand{place / "expand", kWidth, 2 * kWidth};
  nn::Dense shrink{place / "shrink", 2 * kWidth, kWidth};

  Tensor operator()(Tensor x, const Tensor& is_word) const {
    x = x + attention(norm1(x), {.mask = reshape(is_word, {-1, 1, 1, kLength})});
    return x + shrink(relu(expand(norm2(x))));
  }
};

Model encoder(const Backend& gpu, int classes) {
  const nn::Module net{gpu};
  const nn::Embedding words{net / "words", kVocabulary, kWidth};
  const Variable positions = net.variable("positions", gpu.zeros({kLength, kWidth}));
  const EncoderLayer first{net / "first"}, second{net / "second"};
  const nn::Dense head{net / "head", kWidth, classes};
  return trace_model(gpu, {"tokens", DType::int32, Shape{-1, kLength}}, [&](const Tensor& tokens, nn::Mode mode) {
    const Tensor is_word = tokens != Fortunes::kPadding;
    const Tensor x = nn::Dropout{0.3F}(words(tokens) + positions, mode);
    return head(mean(second(first(x, is_word), is_word), 1));
  });
}

}  // namespace

int main(int argc, char** argv) {
  int epochs = 8;
  std::string folder = "/usr/share/games/fortunes";
  const std::vector<samples::Flag> flags = {{"--epochs", &epochs, "The most passes over the texts"},
                                            {"--fortunes", &folder, "The folder of the collections"}};
  return samples::run_sample(
      argc, argv, "Sorts fortune cookies by their subject.", flags, [&](const samples::Setup& setup) {
        const std::vector<std::string> classes{"computers", "definitions", "politics",
                                               "science",   "songs-poems", "zippy"};
        const Fortunes texts{folder, classes, kVocabulary, kLength};
        const Backend gpu{setup.backend};
        const Model model = encoder(gpu, static_cast<int>(classes.size()));
        fmt::print("{} texts to learn from, and {} held out, of {} classes\n", texts.training.size, texts.held_out.size,
                   classes.size());

        // To count the draws of a training step, count those between the loading of one batch and the next.
        std::int64_t draws = 0;
        std::int64_t draws_before = 0;
        const auto [training, validation] = split_dataset(texts.training, 0.1);
        const Dataset counted{
            training.size, [&, load = training.load](const Backend& backend, std::span<const int> indices) {
              const std::int64_t step = gpu.statistics().draws - std::exchange(draws_before, gpu.statistics().draws);
              if (indices.size() == kBatchSize) draws = step;
              return load(backend, indices);
            }};
        const std::map<std::string, Loss> metrics{{"accuracy", accuracy}};
        fit(model, counted,
            {.losses = {sparse_softmax_crossentropy},
             .metrics = metrics,
             .batch_size = kBatchSize,
             .epochs = epochs,
             .optimizer = AdamW{{.learning_rate = 0.003, .weight_decay = 0.1F}},
             .validation = validation,
             .clip = {.global_norm = 1},
             .best = {.patience = 2, .restore = true}});

        const double share = evaluate(model, texts.held_out, {{sparse_softmax_crossentropy}, metrics}).at("accuracy");
        fmt::print("Held-out accuracy: {:.1f}%, against {:.1f}% for the most frequent class\n", 100 * share,
                   100 * texts.baseline);
        fmt::print("Draws in a step: {}\n", draws);
        model.save(setup.output / "model");
        fmt::print("Wrote {}\n", (setup.output / "model").string());
      });
}
