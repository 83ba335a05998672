
#include "fragflow/fragflow.h"
#include "tests/models/keras_text.h"

namespace fragflow::test {
namespace {

Tensor one_column(const std::vector<float>& values) {
  return gpu().tensor({static_cast<int>(values.size()), 1}, values);
}

/// `y = 2 x`.
KerasText doubling_text(int version, const std::string& config = "", std::string_view keywords = "",
                        std::string_view more = "") {
  KerasText text{version, "[null,1]"};
  return text.weight("y/kernel", {1, 1}, {2})
      .add("Dense", "y",
           config + "'dtype':{'class_name':'DTypePolicy','config':{'name':'mixed_float16'}},'units':1,'use_bias':false",
           "@x", keywords, more);
}

CheckResult is_unsupported(const KerasText& text, const std::string& fragment) {
  return file_is_refused(text.text(), {fragment}, ErrorCode::unimplemented);
}

/// The loss for the inputs 1 and 3, whose targets are twice that.
double loss_of_doubling(const Model& model) {
  const Dataset points = array_dataset({{{2, 1}, std::vector<float>{1, 3}}}, {{{2, 1}, std::vector<float>{2, 6}}});
  return evaluate(model, points, {.losses = {mean_squared_error}}).at("loss");
}

}  // namespace

TEST_CASE("a setting or an argument is refused unless it is read, or changes nothing", "[model][keras]") {
  const Tensor x = one_column({1});
  CHECK(keras_gives(doubling_text(3, "'seed':1,'novelty':null,'option':false,", "'mask':null,'training':false"), x,
                    {1, 1}, {2}));
  CHECK(is_unsupported(doubling_text(3, "'novelty':true,"), "setting novelty"));
  CHECK(is_unsupported(doubling_text(2, "'data_format':'channels_first',"), "setting data_format"));
  CHECK(is_unsupported(doubling_text(3, "", "'gain':2"), "argument gain"));
  CHECK(is_unsupported(doubling_text(2, "", "'other':@x"), "argument other"));
  CHECK(is_unsupported(KerasText{3, "[null,1]"}.layer("ReLU", "y", "'dtype':'int8_from_float32'", "@x"),
                       "setting dtype"));
}

TEST_CASE("what is custom is not taken for the built-in of its name", "[model][keras]") {
  CHECK(keras_gives(doubling_text(3, "", "", "'module':'keras.layers','registered_name':null,"), one_column({1}),
                    {1, 1}, {2}));
  CHECK(is_unsupported(doubling_text(3, "", "", "'module':'keras_extras',"), "keras_extras.Dense"));
  CHECK(is_unsupported(doubling_text(3, "", "", "'module':null,'registered_name':'Dense',"), "custom.Dense"));
  CHECK(is_unsupported(doubling_text(2, "'activation':{'module':'mine','class_name':'function','config':'relu'},"),
                       "mine.relu"));
  const Model model =
      doubling_text(3, "'kernel_regularizer':{'module':'mine','class_name':'L2','config':{'l2':1}},").load();
  CHECK(refuses([&] { loss_of_doubling(model); }, {"mine.L2"}, ErrorCode::unimplemented));
}

TEST_CASE("a layer or a function of tf.nn serves as an activation", "[model][keras]") {
  const auto with = [](const std::string& activation) { return doubling_text(3, "'activation':" + activation + ','); };
  const Tensor x = one_column({-1, 2});
  CHECK(keras_gives(with("{'class_name':'LeakyReLU','config':{'name':'a','negative_slope':0.25}}"), x, {2, 1},
                    {-0.5, 4}));
  CHECK(keras_gives(with("{'class_name':'ReLU','config':{'max_value':3}}"), x, {2, 1}, {0, 3}));
  CHECK(keras_gives(with("{'module':'builtins','class_name':'function','config':'softmax_v2'}"), x, {2, 1}, {1, 1}));
  CHECK(is_unsupported(with("{'class_name':'ReLU','config':{'novelty':3}}"), "activation.novelty"));
}

TEST_CASE("a call of Keras 2 fixes its mode with 1 or 0", "[model][keras]") {
  const auto model = [](std::string_view keywords) {
    return KerasText{2, "[null,1]"}.layer("Dropout", "y", "'rate':0.5", "@x", keywords).load();
  };
  const Tensor ones = gpu().full({256, 1}, 1);
  CHECK(max(model("'training':1")(ones)).item() == 2);
  CHECK(max(model("'training':0")(ones, {.training = true})).item() == 1);
}

TEST_CASE("a mask that is given takes the place of the one that an input carries", "[model][keras]") {
  const Tensor x = gpu().tensor({1, 3, 1}, {0.0F, 2.0F, 6.0F});
  const auto averaged = [](std::string_view left_out) {
    return KerasText{3, "[null,null,1]"}
        .layer("Masking", "masked", "'mask_value':0.0", "@x")
        .add("NotEqual", "differs", "", fmt::format("@x,{}", left_out))
        .add("Any", "mask", "'axis':-1,'keepdims':false", "@differs")
        .layer("GlobalAveragePooling1D", "y", "", "@masked", "'mask':@mask");
  };
  CHECK(keras_gives(averaged("2.0"), x, {1, 1}, {3}));
  CHECK(keras_gives(averaged("0.0"), x, {1, 1}, {4}));
  // Here Keras only spelled out what happens anyway.
  CHECK_THAT(averaged("0.0").load().summary(), !Catch::Contains("differs"));
}

TEST_CASE("merges leave masked inputs out in Keras 3, and not in Keras 2", "[model][keras]") {
  const Tensor x = gpu().tensor({1, 3, 1}, {-2.0F, 3.0F, 4.0F});
  const auto merged = [](int version, const char* kind, std::string_view second_mask = "3") {
    return KerasText{version, "[null,null,1]"}
        .layer("Masking", "a", "'mask_value':-2", "@x")
        .layer("Masking", "b", fmt::format("'mask_value':{}", second_mask), "@x")
        .layer(kind, "y", "", version == 3 ? "[@a,@b]" : "@a,@b");
  };
  CHECK(keras_gives(merged(3, "Multiply"), x, {1, 3, 1}, {-2, 3, 16}));
  CHECK(keras_gives(merged(3, "Multiply", "-2"), x, {1, 3, 1}, {0, 9, 16}));
  CHECK(keras_gives(merged(3, "Maximum"), x, {1, 3, 1}, {-2, 3, 4}));
  CHECK(keras_gives(merged(3, "Minimum"), x, {1, 3, 1}, {-2, 3, 4}));
  CHECK(keras_gives(merged(2, "Multiply"), x, {1, 3, 1}, {0, 0, 16}));
}

TEST_CASE("regularizers count in an evaluation, and a frozen layer's only in Keras 2", "[model][keras]") {
  const std::string l2 = "{'class_name':'L2','config':{'l2':0.5}},";
  CHECK(loss_of_doubling(doubling_text(3, "'activity_regularizer':" + l2).load()) == Approx(10));
  CHECK(loss_of_doubling(saved_and_reloaded(
            doubling_text(3).layer("ActivityRegularization", "z", "'l1':1,'l2':0.5", "@y").load())) == Approx(14));
  const std::string frozen = "'trainable':false,'kernel_regularizer':" + l2;
  CHECK(loss_of_doubling(saved_and_reloaded(doubling_text(2, frozen).load())) == Approx(2));
  const Model model = saved_and_reloaded(doubling_text(3, frozen).load());
  CHECK(loss_of_doubling(model) == 0);
  model.set_trainable(true);
  CHECK(loss_of_doubling(model) == Approx(2));
}

TEST_CASE("a layer within a frozen model trains in Keras 3 if it says so", "[model][keras]") {
  const auto trained = [](int version) {
    const char* base =
        "'trainable':false,'layers':[{'class_name':'Dense','config':{'name':'d','trainable':true,"
        "'units':1,'use_bias':false,'batchInputShape':[null,1]}}]";
    return KerasText{version, "[null,1]"}
        .weight("d/kernel", {1, 1}, {2})
        .add("Sequential", "y", base, "@x")
        .load()
        .trainable_variables()
        .size();
  };
  CHECK(trained(3) == 1);
  CHECK(trained(2) == 0);
}

TEST_CASE("weights are found in numbered scopes, and without a scope", "[model][keras]") {
  const char* dense = "'units':1,'use_bias':false";
  KerasText text{2, "[null,1]"};
  text.layer("Normalization", "n", "", "@x").layer("Dense", "d", dense, "@n").layer("Dense", "d_1", dense, "@d");
  text.weight("mean", {1}, {1}).weight("variance", {1}, {4}).weight("count", {}, {9}).weight("d_1/kernel", {1, 1}, {3});
  CHECK(file_is_refused(text.text(), {"d_1/kernel is missing"}));
  CHECK(keras_gives(text.weight("d_1_1/kernel", {1, 1}, {5}), one_column({5}), {1, 1}, {30}));
}

}  // namespace fragflow::test
