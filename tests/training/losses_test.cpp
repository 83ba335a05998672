#include <algorithm>
#include <cmath>
#include <numeric>

#include "fragflow/fragflow.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

using LossRow = std::vector<double>;
/// The loss of one sample.
using RowLoss = std::function<double(const LossRow& t, const LossRow& p)>;

double sum_of_row(const LossRow& row) { return std::accumulate(row.begin(), row.end(), 0.0); }

RowLoss summed_terms(double (*term)(double t, double p)) {
  return [term](const LossRow& t, const LossRow& p) {
    return std::inner_product(t.begin(), t.end(), p.begin(), 0.0, std::plus{}, term);
  };
}

RowLoss averaged_terms(double (*term)(double t, double p)) {
  return
      [term](const LossRow& t, const LossRow& p) { return summed_terms(term)(t, p) / static_cast<double>(t.size()); };
}

double row_product(const LossRow& a, const LossRow& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double reference_crossentropy(const LossRow& t, const LossRow& p) {
  return sum_of_row(t) * std::log(sum_of_row(p)) -
         summed_terms([](double a, double b) { return a * std::log(b); })(t, p);
}

double reference_softmax_crossentropy(const LossRow& t, LossRow logits) {
  for (double& logit : logits) logit = std::exp(logit);
  return reference_crossentropy(t, logits);
}

double reference_binary_term(double t, double p) { return -t * std::log(p) - (1 - t) * std::log(1 - p); }

double reference_hinge_term(double t, double p) { return std::max(1 - (2 * t - 1) * p, 0.0); }

double reference_categorical_hinge(const LossRow& t, const LossRow& p) {
  double rival = 0;
  for (std::size_t i = 0; i < t.size(); ++i) rival = t[i] == 0 ? std::max(rival, p[i]) : rival;
  return std::max(rival - row_product(t, p) + 1, 0.0);
}

struct LossCase {
  std::string name;
  Loss loss;
  RowLoss reference;
  enum { soft, one_hot, indices } targets = soft;
};

std::vector<LossCase> loss_cases() {
  const Loss narrow_huber = [](const Tensor& t, const Tensor& p, const LossOptions& o) {
    return huber(t, p, 0.25F, o);
  };
  return {
      {"squared", mean_squared_error, averaged_terms([](double t, double p) { return (p - t) * (p - t); })},
      {"absolute", mean_absolute_error, averaged_terms([](double t, double p) { return std::abs(p - t); })},
      {"percentage", mean_absolute_percentage_error,
       averaged_terms([](double t, double p) { return 100 * std::abs((p - t) / t); })},
      {"logarithmic", mean_squared_logarithmic_error,
       averaged_terms([](double t, double p) { return std::pow(std::log((1 + p) / (1 + t)), 2); })},
      {"huber", narrow_huber, averaged_terms([](double t, double p) {
         return std::abs(p - t) <= 0.25 ? (p - t) * (p - t) / 2 : 0.25 * (std::abs(p - t) - 0.125);
       })},
      {"log_cosh", log_cosh, averaged_terms([](double t, double p) { return std::log(std::cosh(p - t)); })},
      {"poisson", poisson, averaged_terms([](double t, double p) { return p - t * std::log(p); })},
      {"cosine", cosine_similarity,
       [](const LossRow& t, const LossRow& p) {
         return -row_product(t, p) / std::sqrt(row_product(t, t) * row_product(p, p));
       }},
      {"hinge", hinge, averaged_terms(reference_hinge_term), LossCase::one_hot},
      {"squared hinge", squared_hinge,
       averaged_terms([](double t, double p) { return std::pow(reference_hinge_term(t, p), 2); }), LossCase::one_hot},
      {"categorical hinge", categorical_hinge, reference_categorical_hinge, LossCase::one_hot},
      {"divergence", kl_divergence, summed_terms([](double t, double p) { return t * std::log(t / p); })},
      {"binary", binary_crossentropy, averaged_terms(reference_binary_term)},
      {"categorical", categorical_crossentropy, reference_crossentropy},
      {"sparse categorical", sparse_categorical_crossentropy, reference_crossentropy, LossCase::indices},
      {"sigmoid", sigmoid_crossentropy,
       averaged_terms([](double t, double x) { return reference_binary_term(t, 1 / (1 + std::exp(-x))); })},
      {"softmax", softmax_crossentropy, reference_softmax_crossentropy},
      {"sparse softmax", sparse_softmax_crossentropy, reference_softmax_crossentropy, LossCase::indices},
  };
}

struct SampleMoments {
  explicit SampleMoments(const Tensor& tensor) {
    const LossRow values = Array{tensor}.values;
    mean = sum_of_row(values) / static_cast<double>(values.size());
    variance = row_product(values, values) / static_cast<double>(values.size()) - mean * mean;
    for (const double value : values) largest = std::max(largest, std::abs(value));
  }

  double mean = 0;
  double variance = 0;
  double largest = 0;
};

}  // namespace

TEST_CASE("each loss matches its formula, and its gradient finite differences", "[training][losses]") {
  const Tensor predictions = gpu().tensor({2, 3}, {0.2F, 0.7F, 0.4F, 0.8F, 0.3F, 0.6F});
  const Tensor soft = gpu().tensor({2, 3}, {0.3F, 0.1F, 0.6F, 0.2F, 0.7F, 0.1F});
  const Tensor one_hot = gpu().tensor({2, 3}, {0.0F, 0.0F, 1.0F, 1.0F, 0.0F, 0.0F});
  const auto row = [](const Tensor& matrix, std::ptrdiff_t i) {
    const LossRow values = Array{matrix}.values;
    return LossRow(values.begin() + 3 * i, values.begin() + 3 * (i + 1));
  };
  for (const LossCase& test : loss_cases()) {
    CAPTURE(test.name);
    const Tensor dense = test.targets == LossCase::soft ? soft : one_hot;
    const Tensor targets = test.targets == LossCase::indices ? gpu().tensor({2}, {2, 0}) : dense;
    const double first = test.reference(row(dense, 0), row(predictions, 0));
    const double second = test.reference(row(dense, 1), row(predictions, 1));
    CHECK(matches(test.loss(targets, predictions, {}), {}, {(first + second) / 2}));
    CHECK(matches(test.loss(targets, predictions, {.reduction = LossReduction::none}), {2}, {first, second}));
    CHECK(check_gradients([&](const Tensors& in) { return test.loss(targets, in[0], {}); }, {predictions}));
  }
}

TEST_CASE("losses weigh samples, and never broadcast their targets", "[training][losses]") {
  const Tensor column = gpu().tensor({3, 1}, {1.0F, 2.0F, 3.0F});
  const Tensor zeros = gpu().tensor({3}, {0, 0, 0});
  const Tensor weights = gpu().tensor({3}, {2.0F, 0.0F, 1.0F});
  CHECK(matches(mean_squared_error(gpu().tensor({3}, {1, 2, 3}), column), {}, {0}));
  CHECK(matches(mean_squared_error(zeros, column, {weights}), {}, {11.0 / 3}));
  CHECK(matches(mean_squared_error(zeros, column, {weights, LossReduction::sum}), {}, {11}));
  CHECK(matches(mean_squared_error(gpu().scalar(1.0F), gpu().scalar(4.0F)), {}, {9}));
  CHECK(refuses([&] { mean_squared_error(zeros, random_floats({3, 3}, 1)); }, {"mean_squared_error", "[3]", "[3,3]"}));
  CHECK(refuses([&] { hinge(zeros, column, {random_floats({2}, 1)}); }, {"hinge", "weights", "[2]", "[3]"}));
  CHECK(refuses([&] { sparse_softmax_crossentropy(zeros, random_floats({2, 3}, 1)); }, {"labels", "[3]", "[2]"}));
  CHECK(refuses([&] { huber(zeros, column, 0); }, {"delta is 0"}));
}

TEST_CASE("a sample of weight 0 adds nothing to any loss or gradient, whatever it holds", "[training][losses]") {
  const Tensor predictions = gpu().tensor({2, 3}, {0.2F, 0.7F, 0.4F, NAN, -INFINITY, 0.0F});
  const Tensor dense = gpu().tensor({2, 3}, {0.0F, 0.0F, 1.0F, -1.0F, NAN, INFINITY});
  const Tensor labels = gpu().tensor({2}, {2, -1});
  const Tensor weights = gpu().tensor({2}, {2.0F, 0.0F});
  const auto first = [](const Tensor& x) { return slice(x, {0}, {1}); };
  for (const LossCase& test : loss_cases()) {
    CAPTURE(test.name);
    const Tensor targets = test.targets == LossCase::indices ? labels : dense;
    const auto masked = [&](const Tensors& p) { return test.loss(targets, p[0], {weights}); };
    const auto alone = [&](const Tensors& p) { return test.loss(first(targets), first(p[0]), {}); };
    CHECK(std::isfinite(masked({predictions}).item()));
    CHECK(all_close(masked({predictions}), alone({predictions})));
    CHECK(all_close(grad(masked, {predictions})[0], grad(alone, {predictions})[0]));
  }
  CHECK(matches(accuracy(gpu().tensor({2}, {1, -1}), predictions, {weights}), {}, {1}));
}

TEST_CASE("a cross-entropy takes the logits behind a softmax or a sigmoid", "[training][losses]") {
  const Tensor logits = gpu().tensor({1, 2}, {50.0F, -50.0F});
  const Tensor second = gpu().tensor({1, 2}, {0.0F, 1.0F});
  const std::vector<std::function<Tensor(const Tensors&)>> losses{
      [&](const Tensors& x) { return categorical_crossentropy(second, softmax(x[0])); },
      [&](const Tensors& x) { return sparse_categorical_crossentropy(gpu().tensor({1}, {1}), softmax(x[0])); },
      [&](const Tensors& x) { return 2 * binary_crossentropy(second, sigmoid(x[0])); }};
  for (const auto& loss : losses) {
    CHECK(matches(loss({logits}), {}, {100}));
    CHECK(matches(grad(loss, {logits})[0], {1, 2}, {1, -1}));
  }
  CHECK(matches(categorical_crossentropy(second, sigmoid(logits)), {}, {-std::log(1e-7)}));
  CHECK(matches(categorical_crossentropy(second, softmax(logits, 0)), {}, {std::log(2)}));

  const Model model = sequential(gpu(), {.shape = Shape{-1, 2}}, {Layer{"Activation", {{"activation", "softmax"}}}});
  CHECK(matches(categorical_crossentropy(second, model(logits)), {}, {100}));
}

TEST_CASE("a model's last activation remembers its logits, though it could be fused", "[training][losses]") {
  const bool is_binary = GENERATE(false, true);
  CAPTURE(is_binary);
  const LayerSettings settings{{"units", 2}, {"activation", is_binary ? "sigmoid" : "softmax"}};
  const Model model = sequential(gpu(), {.shape = Shape{-1, 1}}, {Layer{"Dense", settings}});
  model.variables()[0].assign(gpu().tensor({1, 2}, {50.0F, -50.0F}));
  const Loss wrapped = [&](const Tensor& t, const Tensor& p, const LossOptions& o) {
    return is_binary ? 2 * binary_crossentropy(t, p, o) : categorical_crossentropy(t, p, o);
  };
  const Dataset one = array_dataset({{{1, 1}, std::vector<float>{1}}}, {{{1, 2}, std::vector<float>{0, 1}}});
  CHECK(evaluate(model, one, {.losses = {wrapped}}).at("loss") == Approx(100));
  CHECK(fit(model, one, {.losses = {wrapped}, .progress = nullptr})[0].at("loss") == Approx(100));
  CHECK(evaluate(model, one, {.losses = {wrapped}}).at("loss") < 99.999);
}

TEST_CASE("remembered logits never take a gradient around the probabilities", "[training][losses]") {
  const Tensor logits = gpu().zeros({1, 2});
  const Tensor second = gpu().tensor({1, 2}, {0.0F, 1.0F});
  const auto loss = [&](const Tensors& p) { return categorical_crossentropy(second, p[0]); };
  CHECK(matches(grad(loss, {softmax(logits)})[0], {1, 2}, {1, -1}));
  const Variable learnt{softmax(logits)};
  CHECK(matches(value_and_grad([&] { return loss({learnt}); }, {learnt}).gradients[0].value, {1, 2}, {1, -1}));
  const auto stopped = [&](const Tensors& x) { return loss({stop_gradient(softmax(x[0]))}) + sum(x[0]); };
  CHECK(matches(grad(stopped, {logits})[0], {1, 2}, {1, 1}));
}

TEST_CASE("cross-entropies hold at the extremes", "[training][losses]") {
  CHECK(matches(sigmoid_crossentropy(gpu().tensor({2}, {1, 0}), gpu().tensor({2}, {INFINITY, -INFINITY})), {}, {0}));
  const LossOptions each{.reduction = LossReduction::none};
  const Tensor logits = gpu().tensor({3, 2}, {1000.0F, -1000.0F, -INFINITY, 5.0F, 0.0F, 0.0F});
  CHECK(matches(sparse_softmax_crossentropy(gpu().tensor({3}, {1, 1, 2}), logits, each), {3}, {2000, 0, NAN}));
  CHECK(matches(sparse_softmax_crossentropy(gpu().tensor({3, 1}, {0.0F, -1.0F, 0.5F}), logits, each), {3},
                {0, NAN, NAN}));
  const Tensor ones = gpu().tensor({2, 1}, {1.0F, 1.0F});
  CHECK(matches(sigmoid_crossentropy(ones, gpu().tensor({2, 1}, {-500.0F, 20.0F}), each), {2}, {500, std::exp(-20)},
                {1e-4, 0}));
  CHECK(matches(categorical_crossentropy(gpu().tensor({2}, {1, 0}), gpu().tensor({2}, {0.0F, 1.0F})), {},
                {-std::log(1e-7)}));
}

TEST_CASE("a loss and its gradient keep 32 bits in half precision", "[training][losses]") {
  BackendOptions half = options();
  half.precision = Precision::half;
  const Backend backend{half};
  CHECK(mean_squared_error(backend.tensor({1}, {0.0F}), backend.tensor({1}, {1001.0F})).item() == 1002001);

  // The gradient for this probability is past the largest half, though that for its logit is about -1.
  const Tensor targets = backend.tensor({2}, {1.0F, 0.0F});
  const auto loss = [&](const Tensors& logits) { return categorical_crossentropy(targets, softmax(logits[0])); };
  CHECK(matches(grad(loss, {backend.tensor({2}, {0.0F, 11.5F})})[0], {2}, {-1, 1}, {0.02, 0}));
}

TEST_CASE("initialisers have the variance that they state", "[training][initializers]") {
  struct Case {
    Tensor (*initializer)(const Backend&, const Shape&, const InitializerOptions&);
    double variance;
    double bound;  ///< In standard deviations.
  };
  const Shape shape{3, 3, 20, 100};  // The fans are 180 and 900.
  const double uniform = std::sqrt(3);
  const double truncated = 2 / 0.8796;
  for (const auto& [initializer, variance, bound] :
       {Case{glorot_uniform, 2.0 / 1080, uniform}, Case{glorot_normal, 2.0 / 1080, truncated},
        Case{he_uniform, 2.0 / 180, uniform}, Case{he_normal, 2.0 / 180, truncated},
        Case{lecun_uniform, 1.0 / 180, uniform}, Case{lecun_normal, 1.0 / 180, truncated}}) {
    const Tensor weights = initializer(gpu(), shape, {.seed = 1});
    const SampleMoments moments{weights};
    CHECK(std::abs(moments.mean) < 0.03 * std::sqrt(variance));
    CHECK(moments.variance == Approx(variance).epsilon(0.04));
    CHECK(moments.largest == Approx(bound * std::sqrt(variance)).epsilon(0.01));
    CHECK(all_close(initializer(gpu(), shape, {.seed = 1}), weights, {0, 0}));
    CHECK_FALSE(all_close(initializer(gpu(), shape, {}), weights));
  }
  using Scaling = VarianceScalingOptions;
  const SampleMoments normal{variance_scaling(gpu(), shape, {9, Scaling::Fan::out, Scaling::Distribution::normal, 1})};
  CHECK(normal.variance == Approx(0.01).epsilon(0.04));
  CHECK(normal.largest > 0.3);
  CHECK(refuses([&] { variance_scaling(gpu(), shape, {.scale = -1}); }, {"scale is -1"}));
}

TEST_CASE("orthogonal weights have orthonormal rows or columns", "[training][initializers]") {
  const Shape shape = GENERATE(Shape{40, 40}, Shape{8, 200}, Shape{3, 3, 4, 8}, Shape{1, 1});
  CAPTURE(shape);
  const Tensor weights = orthogonal(gpu(), shape, {.seed = 1});
  REQUIRE(weights.shape() == shape);
  const Tensor matrix = reshape(weights, {-1, shape[-1]});
  const bool is_tall = matrix.shape()[0] >= shape[-1];
  const Tensor gram = matmul(matrix, matrix, {is_tall, !is_tall});
  Array identity{gram.shape()};
  for (int i = 0; i < gram.shape()[0]; ++i) identity[{i, i}] = 1;
  CHECK(matches(gram, identity, {0, 2e-6}));
}

TEST_CASE("dropout zeroes a share of the values, and keeps their mean", "[training][dropout]") {
  const Tensor ones = gpu().ones({100, 200});
  const Tensor dropped = dropout(ones, 0.2F, {.seed = 1});
  const std::vector<float> values = dropped.to_vector();
  const auto zeros = std::count(values.begin(), values.end(), 0.0F);
  CHECK(std::abs(zeros - 4000) < 230);  // Four standard deviations.
  CHECK(std::count(values.begin(), values.end(), 1.25F) == 20'000 - zeros);
  CHECK(all_close(grad([](const Tensors& x) { return sum(dropout(x[0], 0.2F, {.seed = 1})); }, {ones})[0], dropped));

  const Tensor by_row = dropout(ones, 0.5F, {.noise_shape = Shape{100, 1}, .seed = 2});
  CHECK(all_close(min(by_row, 1), max(by_row, 1)));
  CHECK(SampleMoments{by_row}.variance > 0.8);
  CHECK(all_close(dropout(ones, 0), ones));
  CHECK(refuses([&] { dropout(ones, 1); }, {"rate is 1"}));
  CHECK(refuses([&] { dropout(ones, 0.5F, {.noise_shape = Shape{100}}); }, {"[100]", "[100,200]"}));
}

}  // namespace fragflow::test
