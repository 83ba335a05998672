#include <string>

#include "fragflow/shaping.h"
#include "fragflow/trace.h"
#include "tests/models/keras_text.h"

// What layers make of the names and the habits of each version of Keras.

namespace fragflow::test {
namespace {

/// A `Masking` m, and attention a, which gives 6 times the mean of the steps that it sees.
KerasText averaging_attention(int version, bool is_positional) {
  KerasText text{version, "[null,3,1]"};
  text.layer("Masking", "m", "", "@x");
  const char* config = "'num_heads':1,'key_dim':1,'use_bias':false";
  text.layer("MultiHeadAttention", "a", config, "@m", "'value':@m");
  const auto add = [&](const std::string& name, const std::string& attribute, float value) {
    text.weight(is_positional ? "layers/multi_head_attention/" + attribute + "/vars/0" : "a/" + name + "/kernel",
                {1, 1, 1}, {value});
  };
  add("query", "query_dense", 0);
  add("key", "_key_dense", 5);
  add("value", "value_dense", 2);
  add("attention_output", "output_dense", 3);
  return text;
}

Tensor steps_with_a_gap() { return gpu().tensor({1, 3, 1}, {1.0F, 0.0F, 3.0F}); }

}  // namespace

TEST_CASE("attention finds its weights by name and by position", "[model][layer-kinds]") {
  CHECK(keras_gives(averaging_attention(2, false), steps_with_a_gap(), {1, 3, 1}, {12, 8, 12}));
  CHECK(keras_gives(averaging_attention(3, false), steps_with_a_gap(), {1, 3, 1}, {12, 8, 12}));
  CHECK(keras_gives(averaging_attention(3, true), steps_with_a_gap(), {1, 3, 1}, {12, 8, 12}));
}

TEST_CASE("only in Keras 3 does attention take the masks off its operands", "[model][layer-kinds]") {
  for (const int version : {2, 3}) {
    KerasText text = averaging_attention(version, false);
    text.layer("Add", "sum", "", version == 2 ? "@m,@a" : "[@m,@a]").layer("GlobalAveragePooling1D", "y", "", "@sum");
    CHECK(keras_gives(text, steps_with_a_gap(), {1, 1}, {version == 2 ? 14.0 : 12.0}));
  }
}

TEST_CASE("a .keras file has LoRA's product in the kernel", "[model][layer-kinds]") {
  KerasText text{3, "[null,3,1]"};
  text.layer("Dense", "y", "'units':1,'lora_rank':1", "@x");
  text.weight("layers/dense/vars/0", {1, 1}, {2}).weight("layers/dense/vars/1", {1}, {1});
  CHECK(keras_gives(text, steps_with_a_gap(), {1, 3, 1}, {3, 1, 7}));
}

TEST_CASE("a Pipeline runs its layers, and a LayerScale finds a numbered weight", "[model][layer-kinds]") {
  KerasText text{3, "[null,3,1]"};
  text.layer("Pipeline", "p", "'layers':[{'class_name':'Rescaling','config':{'name':'r','scale':2}}]", "@x");
  text.layer("LayerScale", "y", "'init_values':1,'projection_dim':1", "@p").weight("y/variable_7", {1}, {5});
  CHECK(keras_gives(text, steps_with_a_gap(), {1, 3, 1}, {10, 0, 30}));
}

TEST_CASE("a number that release 0.1 saved as a Constant layer loads", "[model][layer-kinds]") {
  KerasText text{2, "[null,3,1]"};
  text.layer("Constant", "two", "'value':2", "").layer("Subtract", "y", "", "@two,@x");
  CHECK(keras_gives(text, steps_with_a_gap(), {1, 3, 1}, {1, 2, -1}));
}

TEST_CASE("a small file cannot make its layers take much memory", "[model][layer-kinds]") {
  const Model wide =
      KerasText{3, "[null,2000000000]"}.layer("Normalization", "y", "'mean':1,'variance':4", "@x").load();
  CHECK(wide.outputs()[0].shape == Shape{-1, 2'000'000'000});

  std::string doubling = "'layer':{'class_name':'GRU','config':{'units':1}}";
  for (int level = 0; level < 14; ++level)
    doubling = fmt::format("'layer':{{'class_name':'Bidirectional','config':{{{}}}}}", doubling);
  CHECK(file_is_refused(KerasText{2, "[null,3,1]"}.layer("Bidirectional", "y", doubling, "@x").text(),
                        {"wraps another Bidirectional"}));
}

TEST_CASE("a layers file cannot fill the memory by repeating a part of itself", "[model][layer-kinds]") {
  const auto repeated = [](const std::string& item, int count) { return ModelText::joined(std::vector(count, item)); };
  const auto model = [](std::string_view layers, std::string_view outputs) {
    return fmt::format(
        R"("class_name":"Functional","config":{{"input_layers":[["x",0,0]],"output_layers":[{}],"layers":[
        {{"class_name":"InputLayer","name":"x","config":{{"batch_input_shape":[null,1]}}}},{}]}})",
        outputs, layers);
  };
  const auto is_refused = [](std::string_view topology) {
    ModelText text;
    text.topology = fmt::format(R"({{"keras_version":"3.9.0","model_config":{{{}}}}})", topology);
    return file_is_refused(text, {"repeats", "128 MiB"}, ErrorCode::resource_exhausted);
  };
  constexpr int kCalls = 200;
  const std::string long_text(1 << 20, 'a');
  const std::string call = R"({"args":[["x",0,0]],"kwargs":{}})";
  const auto operation = [&](int calls) {
    return fmt::format(R"({{"class_name":"Cast","name":"y","config":{{"dtype":"{}"}},"inbound_nodes":[{}]}})",
                       long_text, repeated(call, calls));
  };
  CHECK(is_refused(model(operation(kCalls), R"(["y",0,0])")));

  std::vector<std::string> outputs;
  for (int i = 1; i <= kCalls; ++i) outputs.push_back(fmt::format(R"(["shared",{},0])", i));
  const std::string shared = fmt::format(R"({{{},"name":"shared","inbound_nodes":[{}]}})",
                                         model(operation(1), R"(["y",0,0])"), repeated(call, kCalls));
  CHECK(is_refused(model(shared, ModelText::joined(outputs))));

  CHECK(is_refused(fmt::format(R"("class_name":"Sequential","config":{{"name":"{}","layers":[{}]}})", long_text,
                               repeated(R"({"class_name":"ReLU","config":{}})", kCalls))));
}

TEST_CASE("an input that no tensor could fill is refused before any layer sees it", "[model][layer-kinds]") {
  const KerasText text = KerasText{3, "[null,3,1073741824,7]"}.layer("Permute", "y", "'dims':[2,3,1]", "@x");
  CHECK(file_is_refused(text.text(), {"input x", "[-1,3,1073741824,7]", "limit"}, ErrorCode::resource_exhausted));
  const auto transposed = [](const Tensor& x, nn::Mode) { return transpose(x); };
  CHECK(refuses(
      [&] {
        trace_model(gpu(), {.name = "x", .shape = Shape{-1, 3, 1 << 30}}, transposed);
      },
      {"limit"}, ErrorCode::resource_exhausted));
}

TEST_CASE("an input of an unknown dtype is refused", "[model][layer-kinds]") {
  const KerasText text = KerasText{3, "[null,1],'dtype':'variant'"}.layer("ReLU", "y", "", "@x");
  CHECK(file_is_refused(text.text(), {"input x", "dtype variant"}, ErrorCode::unimplemented));
}

TEST_CASE("Keras 3's RandomCrop crops only in training", "[model][layer-kinds]") {
  const Model model = KerasText{3, "[null,1,3,1]"}.layer("RandomCrop", "y", "'height':1,'width':2", "@x").load();
  const Tensor x = gpu().full({1, 1, 3, 1}, 4);
  CHECK(matches(model(x), {1, 1, 3, 1}, {4, 4, 4}));
  CHECK(matches(model(x, {.training = true}), {1, 1, 2, 1}, {4, 4}));
}

}  // namespace fragflow::test
