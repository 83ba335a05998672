#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "base/errors.h"
#include "base/shapes.h"
#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "tests/support/support.h"
#include "tools/selftest/twin_ops.h"

namespace fragflow::test {
namespace {

using twin::Twin;

/// Applies random ops one after another, so that each meets the layout that the last one left.
class RandomChain {
 public:
  RandomChain(std::uint32_t seed, const twin::Input& input) : random_{seed}, input_{input} {}

  Twin build(int length, std::string& description) {
    std::vector<int> dims(pick(1, 5));
    for (int& dim : dims) dim = pick(1, dims.size() > 3 ? 6 : 13);
    x_ = input_(dims);
    description = to_string(x_.shape);
    const std::vector<Link> choices = links();
    for (int step = 0; step < length; ++step) {
      const Link& link = choices[pick(0, static_cast<int>(choices.size()) - 1)];
      axis_ = pick(0, x_.shape.rank() - 1);
      x_ = link.apply();
      description += fmt::format(" {} {}", link.name, x_.shape);
      while (x_.shape.elements() > kLargest) {
        const auto longest = static_cast<int>(std::ranges::max_element(x_.shape) - x_.shape.begin());
        x_ = twin::slice(x_, longest, 0, x_.shape[longest] / 2);
      }
    }
    return x_;
  }

 private:
  static constexpr int kLargest = 3000;

  struct Link {
    std::string_view name;
    std::function<Twin()> apply;
  };

  int pick(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  int length() const { return x_.shape[axis_]; }

  /// The same elements under a random shape of this rank.
  Twin refolded(int rank) {
    if (x_.shape.rank() == rank && pick(0, 3) > 0) return x_;
    std::vector<int> dims(rank, 1);
    for (std::int64_t left = x_.shape.elements(), factor = 2; left > 1; ++factor) {
      for (; left % factor == 0; left /= factor) dims[pick(0, rank - 1)] *= static_cast<int>(factor);
    }
    return twin::reshape(x_, dims);
  }

  /// A new input that broadcasts against the chain.
  Twin operand() {
    std::vector<int> dims(x_.shape.begin() + axis_, x_.shape.end());
    for (int& dim : dims) dim = pick(0, 2) == 0 ? 1 : dim;
    return input_(dims);
  }

  Twin permuted() {
    std::vector<int> perm(x_.shape.rank());
    std::iota(perm.begin(), perm.end(), 0);
    for (int i = x_.shape.rank() - 1; i > 0; --i) std::swap(perm[i], perm[pick(0, i)]);
    return twin::transpose(x_, perm);
  }

  Twin gathered() {
    std::vector<int> indices(pick(1, 9));
    for (int& index : indices) index = pick(0, length() - 1);
    return twin::gather(x_, indices, axis_);
  }

  Twin convolved(int axes, bool depthwise) {
    const Twin x = refolded(axes + 2);
    const twin::Walk walk{pick(1, axes == 2 ? 4 : 2), pick(1, 3), pick(1, 2)};
    std::vector<int> dims(axes, walk.size[0]);
    dims.insert(dims.end(), {x.shape[-1], pick(1, depthwise ? 2 : 9)});
    return (depthwise ? twin::depthwise_conv2d : twin::conv)(x, input_(dims), walk);
  }

  Twin pooled(Twin (*pool)(const Twin&, const twin::Walk&)) {
    const Twin x = refolded(pick(4, 5));
    return pool(x, {pick(1, 3), pick(1, 3)});
  }

  Twin resized() {
    const Twin x = refolded(4);
    const Extent2 size{pick(1, 9), pick(1, 19)};
    return twin::resize_bilinear(x, size[0], size[1]);
  }

  // No call has two random arguments, whose order compilers differ on.
  std::vector<Link> links() {
    return {
        {"tanh", [&] { return twin::tanh(x_); }},
        {"sigmoid", [&] { return twin::sigmoid(x_); }},
        {"add", [&] { return twin::add(operand(), x_); }},
        {"multiply", [&] { return twin::multiply(x_, operand()); }},
        {"relu_residual", [&] { return twin::add(twin::relu(twin::add(x_, operand())), x_); }},
        {"reshape", [&] { return refolded(pick(1, 6)); }},
        {"transpose", [&] { return permuted(); }},
        {"reverse", [&] { return twin::reverse(x_, axis_); }},
        {"slice", [&] { return twin::slice(x_, axis_, pick(0, length() / 2), ceil_div(length(), 2)); }},
        {"pad", [&] { return twin::pad(x_, axis_, pick(0, 5), 1); }},
        {"tile", [&] { return twin::tile(x_, axis_, pick(2, 3)); }},
        {"concat", [&] { return twin::concat(input_(with_length(x_.shape, axis_, pick(1, 6))), x_, axis_); }},
        {"gather", [&] { return gathered(); }},
        {"sum", [&] { return twin::sum(x_, axis_); }},
        {"mean", [&] { return twin::mean(x_, axis_); }},
        {"max", [&] { return twin::max(x_, axis_); }},
        {"cumsum", [&] { return twin::cumsum(x_, axis_); }},
        {"softmax", [&] { return twin::softmax(x_, axis_); }},
        {"matmul",
         [&] {
           const Twin a = refolded(pick(2, 3));
           return twin::matmul(a, input_({a.shape[-1], pick(1, 11)}));
         }},
        {"conv2d", [&] { return convolved(2, false); }},
        {"conv3d", [&] { return convolved(3, false); }},
        {"depthwise_conv2d", [&] { return convolved(2, true); }},
        {"max_pool", [&] { return pooled(twin::max_pool); }},
        {"avg_pool", [&] { return pooled(twin::avg_pool); }},
        {"resize_bilinear", [&] { return resized(); }},
    };
  }

  std::mt19937 random_;
  const twin::Input& input_;
  Twin x_;
  int axis_ = 0;
};

/// `FRAGFLOW_CHAINS` is a count, or FIRST:COUNT. Each chain compiles about ten shaders, so the default is small.
Catch::Generators::GeneratorWrapper<unsigned> chain_seeds() {
  const char* given = std::getenv("FRAGFLOW_CHAINS");
  const std::string text = given != nullptr ? given : "12";
  const std::size_t colon = text.find(':');
  const auto first = static_cast<unsigned>(colon == std::string::npos ? 0 : std::stoul(text));
  return Catch::Generators::range(first, first + static_cast<unsigned>(std::stoul(text.substr(colon + 1))));
}

}  // namespace

TEST_CASE("random chains of ops match the reference in values and gradients", "[property]") {
  const unsigned seed = GENERATE(chain_seeds());
  BackendOptions limited = options();
  limited.max_texture_size = std::array{0, 32, 64}[seed % 3];
  limited.max_draw_buffers = std::array{0, 1, 2, 4}[seed % 4];
  std::string chain;
  const auto computation = [&](const twin::Input& input) { return RandomChain{seed, input}.build(5, chain); };
  CAPTURE(seed);
  const CheckResult result = twin::compare(Backend{limited}, computation, true, seed);
  CAPTURE(chain);
  CHECK(result);
}

TEST_CASE("the reference notices a wrong value and a wrong gradient", "[property]") {
  const auto with_tensor = [](const std::function<Tensor(const Tensor&)>& change) {
    const auto computation = [&](const twin::Input& input) {
      Twin y = twin::tanh(input({3, 5}));
      y.tensor = change(y.tensor);
      return y;
    };
    return twin::compare(gpu(), computation).failure;
  };
  CHECK(with_tensor([](const Tensor& y) { return y; }).empty());
  CHECK_THAT(with_tensor([](const Tensor& y) { return y * 1.001; }), Catch::StartsWith("at "));
  CHECK_THAT(with_tensor(stop_gradient), Catch::StartsWith("the gradient for input 0"));
}

}  // namespace fragflow::test
