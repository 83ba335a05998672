#include <algorithm>
#include <cmath>
#include <sstream>

#include "fragflow/fragflow.h"
#include "tests/models/model_support.h"
#include "tests/support/command.h"

namespace fragflow::test {
namespace {

using Catch::Contains;

/// The line y = 2x + 1 at four points.
Dataset line_points() {
  return array_dataset({{{4, 1}, std::vector<std::uint8_t>{0, 1, 2, 3}}}, {{{4, 1}, std::vector<float>{1, 3, 5, 7}}});
}

Model flat_line(LayerSettings settings = {}) {
  settings.insert({{"units", 1}, {"kernel_initializer", "zeros"}});
  return sequential(gpu(), {"x", DType::float32, Shape{-1, 1}}, {Layer{"Dense", settings}});
}

FitOptions least_squares(double rate, int batch_size, int epochs) {
  return {.losses = {mean_squared_error},
          .batch_size = batch_size,
          .epochs = epochs,
          .optimizer = SGD{{.learning_rate = rate}},
          .shuffle = false,
          .progress = nullptr};
}

}  // namespace

TEST_CASE("fit descends batch by batch, and reports means over the examples", "[model][fit]") {
  const Model model = flat_line();
  std::ostringstream progress;
  FitOptions options = least_squares(0.03, 3, 5);
  options.metrics = {{"mae", mean_absolute_error}};
  options.validation = line_points();
  options.progress = &progress;
  options.on_epoch = [](int epoch, const Scores&) { return epoch < 2; };
  const std::vector<Scores> history = fit(model, line_points(), options);
  REQUIRE(history.size() == 2);

  double slope = 0;
  double offset = 0;
  const auto error = [&](double x) { return slope * x + offset - (2 * x + 1); };
  for (const Scores& scores : history) {
    double loss = 0;
    for (const std::vector<double>& batch : {std::vector<double>{0, 1, 2}, {3}}) {
      double slope_step = 0;
      double offset_step = 0;
      for (const double x : batch) {
        loss += error(x) * error(x) / 4;
        slope_step += 0.06 * error(x) * x / static_cast<double>(batch.size());
        offset_step += 0.06 * error(x) / static_cast<double>(batch.size());
      }
      slope -= slope_step;
      offset -= offset_step;
    }
    CHECK(scores.at("loss") == Approx(loss).epsilon(1e-4));
    CHECK(scores.at("val_mae") == Approx(-error(1.5)).epsilon(1e-4));  // Every point lies above the line.
  }
  CHECK(evaluate(model, line_points(), {.losses = {mean_squared_error}, .batch_size = 3}).at("loss") ==
        Approx(history[1].at("val_loss")));
  CHECK_THAT(progress.str(), Contains("epoch 2/5 [====================] 4/4") && Contains("val_mae"));
  CHECK(std::ranges::count(progress.str(), '\n') == 2);  // A stream that is no terminal gets plain lines.
  CHECK(std::ranges::count(progress.str(), '\r') == 0);
}

TEST_CASE("each epoch sees every example once, in an order that the seed fixes", "[model][fit]") {
  const auto orders = [] {
    std::vector<std::vector<int>> seen;
    const Dataset recorder{12, [&](const Backend& backend, std::span<const int> indices) {
                             seen.emplace_back(indices.begin(), indices.end());
                             return line_points().load(backend, std::vector{0, 1, 2});
                           }};
    FitOptions options = least_squares(0.03, 12, 2);
    options.shuffle = true;
    gpu().set_seed(3);
    fit(flat_line(), recorder, options);
    return seen;
  };
  std::vector<std::vector<int>> seen = orders();
  CHECK(seen == orders());
  CHECK(seen.at(0) != seen.at(1));
  std::ranges::sort(seen[0]);
  CHECK(seen[0] == std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
}

TEST_CASE("regularizers add to the loss, and constraints follow each step", "[model][fit]") {
  const Model model = flat_line({{"kernel_regularizer.l2", 0.5}, {"kernel_constraint", "NonNeg"}, {"use_bias", false}});
  model.variables()[0].assign(gpu().tensor({1, 1}, {4.0F}));
  // The errors are -1, 1, 3 and 5, and the step of 15 overshoots.
  CHECK(fit(model, line_points(), least_squares(1, 4, 1))[0].at("loss") == Approx(9 + 8));
  CHECK(matches(model.variables()[0], {1, 1}, {0}));
}

TEST_CASE("fit learns the classes of a folder of images", "[model][fit][codecs]") {
  const TemporaryFolder folder;
  for (int i = 0; i < 8; ++i) {
    const float level = 0.6F + 0.05F * static_cast<float>(i);
    save_image(folder / fmt::format("rouge é/{}.png", i), gpu().tensor({1, 1, 3}, {level, 0.0F, 0.1F}));
    save_image(folder / fmt::format("blue/more/{}.jpg", i), gpu().tensor({1, 1, 3}, {0.1F, 0.0F, level}));
  }
  write_file(folder / ".hidden/0.png", "no image");
  const auto [dataset, classes] = image_folder(folder.path(), {.size = {2, 2}, .low = -1});
  CHECK(classes == std::vector<std::string>{"blue", "rouge é"});
  const auto [training, validation] = split_dataset(dataset, 0.25);
  CHECK(std::pair{training.size, validation.size} == std::pair{12, 4});

  const Model model = sequential(
      gpu(), {.shape = Shape{-1, 2, 2, 3}},
      {Layer{"Flatten"}, Layer{"Dense", {{"units", 2}, {"activation", "softmax"}, {"kernel_initializer", "zeros"}}}});
  FitOptions options = least_squares(0.2, 12, 4);
  options.losses = {sparse_categorical_crossentropy};
  options.metrics = {{"accuracy", accuracy}};
  options.validation = validation;
  const std::vector<Scores> history = fit(model, training, options);
  CHECK(history[0].at("loss") == Approx(std::log(2)));
  CHECK(history.back().at("val_loss") < 0.2);
  CHECK(history.back().at("val_accuracy") == 1);

  write_file(folder / "blue/broken.png", "no image");
  CHECK(refuses([&] { fit(model, image_folder(folder.path(), {.size = {2, 2}}).dataset, options); }, {"broken.png"}));
  CHECK(refuses([&] { image_folder(folder / "blue/more", {.size = {2, 2}}); }, {"more", "no subfolder"}));
}

TEST_CASE("a model of either format is cut, frozen, given a head and then trained as a whole", "[model][fit]") {
  const ModelFormat format = GENERATE(ModelFormat::graph, ModelFormat::layers);
  ModelText text = dense_model_text();
  text.add("old_head", "Softmax", R"("y")");
  gpu().set_seed(1);
  const Model published = format == ModelFormat::graph
                              ? text.load()
                              : sequential(gpu(), {.shape = Shape{-1, 2}},
                                           {Layer{"Dense", {{"name", "y"}, {"units", 3}}},
                                            Layer{"Dense", {{"name", "old_head"}, {"units", 5}}}});
  const Model base = published.cut({"y"});
  base.set_trainable(false);
  const Model model = base.then(sequential(gpu(), {.shape = Shape{-1, 3}}, {Layer{"Dense", {{"units", 1}}}}));
  CHECK(model.format() == format);
  CHECK(model.variables().size() == 4);
  CHECK(model.trainable_variables().size() == 2);

  const Dataset data =
      array_dataset({{{2, 2}, std::vector<float>{0.1F, 0, 0, 0.2F}}}, {{{2, 1}, std::vector<float>{3, 4}}});
  for (const bool whole : {false, true}) {
    if (whole) model.set_trainable(true);
    const std::vector<float> before = base.variables()[0].value().to_vector();
    const std::vector<Scores> history = fit(model, data, least_squares(0.01, 2, 3));
    CHECK(history[2].at("loss") < history[0].at("loss"));
    CHECK((base.variables()[0].value().to_vector() != before) == whole);
  }
}

TEST_CASE("fit refuses what cannot be trained", "[model][fit]") {
  const FitOptions options = least_squares(0.1, 4, 1);
  const Dataset wide = array_dataset({{{1, 1}, std::vector<float>{0}}}, {{{1, 2}, std::vector<float>{0, 0}}});
  CHECK(refuses([&] { fit(dense_model_text().load(), wide, options); }, {"fit", "set_trainable"}));
  CHECK(refuses([&] { fit(flat_line(), wide, options); }, {"output dense", "[1,2]", "[1,1]"}));
  CHECK(refuses([&] { fit(flat_line(), wide, {}); }, {"0 losses"}));
  CHECK(refuses([&] { fit(flat_line(), {}, options); }, {"no examples"}));
  CHECK(refuses([] { array_dataset({{{2, 1}, std::vector<float>{0}}}, {}); }, {"[2,1]", "1 values"}));
}

TEST_CASE("a train request gives the loss before each step, from the weights in the file", "[model][fit][command]") {
  const TemporaryFolder folder;
  flat_line().save(folder.path());
  const std::string request =
      fmt::format(R"({{"model":"{}","inputs":{{"x":{{"dtype":"float32","shape":[1,1],"values":[1]}}}},)"
                  R"("targets":{{"dense":{{"dtype":"float32","shape":[1,1],"values":[4]}}}},)"
                  R"("train":{{"loss":"meanSquaredError","optimizer":"sgd","learningRate":0.125,"steps":3}}}})"
                  "\n",
                  folder.path().generic_string());
  const std::string reply = R"({"id":null,"outputs":{"loss":{"dtype":"float32","shape":[3],"values":[16,4,1]}}})"
                            "\n";
  CHECK(run_fragflow({"batch"}, request + request).out == reply + reply);
}

}  // namespace fragflow::test
