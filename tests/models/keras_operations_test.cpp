#include <limits>

#include "fragflow/fragflow.h"
#include "tests/models/keras_text.h"

namespace fragflow::test {
namespace {

Tensor two_rows() { return gpu().tensor({2, 3}, {1.0F, -2.0F, 3.0F, 4.0F, 0.0F, -6.0F}); }

/// An operation on `two_rows`, whose lengths the model does not know.
struct OperationRow {
  std::string name;
  std::string config;
  std::string arguments;
  Shape shape;
  std::vector<double> values;
};

std::string python_slice(std::string_view start, std::string_view stop, std::string_view step = "null") {
  return fmt::format("{{'class_name':'__slice__','config':{{'start':{},'stop':{},'step':{}}}}}", start, stop, step);
}

std::string numpy_array(std::string_view values, std::string_view dtype = "float32") {
  return fmt::format("{{'class_name':'__numpy__','config':{{'value':{},'dtype':'{}'}}}}", values, dtype);
}

}  // namespace

TEST_CASE("operations of Keras 3 follow NumPy, with unknown lengths and after a save", "[model][keras]") {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::string whole = python_slice("null", "null");
  const std::string dots = "{'class_name':'__ellipsis__','config':{}}";
  const std::vector<OperationRow> rows{
      {"Subtract", "", "2,@x", {2, 3}, {1, 4, -1, -2, 2, 8}},
      {"Multiply", "", "@x," + numpy_array("[[1],[2]]", "int64"), {2, 3}, {1, -2, 3, 8, 0, -12}},
      {"Add", "", "@x," + numpy_array("[0.0,-Infinity,1.0]"), {2, 3}, {1, -kInfinity, 4, 4, -kInfinity, -5}},
      {"Mod", "", "@x,4", {2, 3}, {1, 2, 3, 0, 0, 2}},
      {"Where", "", "@x,1,0.5", {2, 3}, {1, 1, 1, 1, 0.5, 1}},
      {"Clip", "'x_min':null,'x_max':2", "@x", {2, 3}, {1, -2, 2, 2, 0, -6}},
      {"Cast", "'dtype':'uint8'", "@x", {2, 3}, {1, 254, 3, 4, 0, 250}},
      {"ReLU", "'negative_slope':0.5,'max_value':3.5,'threshold':0", "@x", {2, 3}, {1, -1, 3, 3.5, 0, -3}},
      {"Average", "'axis':1", "@x," + numpy_array("[1,1,2]"), {2}, {1.25, -2}},
      {"Max", "'axis':0,'keepdims':true,'initial':1", "@x", {1, 3}, {4, 1, 3}},
      {"Argmin", "'axis':null", "@x", {}, {5}},
      {"Var", "'axis':[0]", "@x", {3}, {2.25, 1, 20.25}},
      {"Cumsum", "'axis':null", "@x", {6}, {1, -1, 2, 6, 6, 0}},
      {"Norm", "'ord':1,'axis':-1", "@x", {2}, {6, 10}},
      {"Matmul", "", "@x,[1,2,3]", {2}, {6, -14}},
      {"Einsum", "'subscripts':'ij,kj->ik'", "@x,@x", {2, 2}, {14, -14, -14, 52}},
      {"Tensordot", "'axes':[[0],[0]]", "@x,[1,2]", {3}, {9, -2, -9}},
      {"Reshape", "'newshape':[-1,2]", "@x", {3, 2}, {1, -2, 3, 4, 0, -6}},
      {"Moveaxis", "'source':0,'destination':-1", "@x", {3, 2}, {1, 4, -2, 0, 3, -6}},
      {"Concatenate", "'axis':0", "[@x,[[7,8,9]]]", {3, 3}, {1, -2, 3, 4, 0, -6, 7, 8, 9}},
      {"Split", "'indices_or_sections':[2],'axis':1", "@x", {2, 2}, {1, -2, 4, 0}},
      {"Pad", "'pad_width':[[0,0],[1,0]],'mode':'reflect'", "@x", {2, 4}, {-2, 1, -2, 3, 0, 4, 0, -6}},
      {"Repeat", "'repeats':[0,2,1],'axis':1", "@x", {2, 3}, {-2, -2, 3, 0, 0, -6}},
      {"Take", "'axis':1", "@x,[-1,0]", {2, 2}, {3, 1, -6, 4}},
      {"TakeAlongAxis", "'axis':1", "@x,[[1],[-1]]", {2, 1}, {-2, -6}},
      {"Triu", "'k':1", "@x", {2, 3}, {0, -2, 3, 0, 0, -6}},
      {"TopK", "'k':1,'sorted':true", "@x", {2, 1}, {3, 4}},
      {"GetItem", "", "@x,[" + whole + ",-1]", {2}, {3, -6}},
      {"GetItem", "", "@x,[" + dots + ",null," + python_slice("null", "null", "-2") + "]", {2, 1, 2}, {3, 1, -6, 4}},
      {"GetItem", "", "@x,[1," + numpy_array("[2,-3]", "int32") + "]", {2}, {-6, 4}},
  };
  for (const OperationRow& row : rows) {
    CAPTURE(row.name, row.config, row.arguments);
    CHECK(keras_gives(KerasText{3, "[null,null]"}.add(row.name, "y", row.config, row.arguments), two_rows(), row.shape,
                      row.values));
  }
}

TEST_CASE("an operation of Keras 3 takes a number as an operand", "[model][keras]") {
  const std::map<std::string, std::vector<double>> results{
      {"Add", {3, 6}},          {"Subtract", {1, -2}}, {"Multiply", {2, 8}}, {"Divide", {2, 0.5}},
      {"TrueDivide", {2, 0.5}}, {"Maximum", {2, 4}},   {"Minimum", {1, 2}},  {"NotEqual", {1, 1}}};
  for (const auto& [kind, expected] : results) {
    INFO(kind);
    const KerasText text =
        KerasText{3, "[null,2]"}.add(kind, "y", "'name':'y'", "2,@x", "", "'module':'keras.src.ops.numpy',");
    CHECK(text.load().outputs().at(0).shape == Shape{-1, 2});
    CHECK(keras_gives(text, gpu().tensor({1, 2}, {1.0F, 4.0F}), {1, 2}, expected));
  }
}

TEST_CASE("functions of TensorFlow in Keras 2 keep their own defaults", "[model][keras]") {
  const std::vector<OperationRow> rows{
      {"__operators__.add", "'y':@x,'name':null", "@x", {2, 3}, {2, -4, 6, 8, 0, -12}},
      {"math.truediv", "'y':[1,2,3]", "@x", {2, 3}, {1, -1, 1, 4, 0, -2}},
      {"math.argmax", "", "@x", {3}, {1, 1, 0}},
      {"math.cumsum", "'axis':1,'exclusive':true,'reverse':true", "@x", {2, 3}, {1, 3, 0, -6, -6, 0}},
      {"compat.v1.transpose", "'perm':null,'conjugate':false", "@x", {3, 2}, {1, 4, -2, 0, 3, -6}},
      {"concat", "'axis':1", "@x,@x", {2, 6}, {1, -2, 3, 1, -2, 3, 4, 0, -6, 4, 0, -6}},
      {"split", "'num_or_size_splits':[1,-1],'axis':1", "@x", {2, 1}, {1, 4}},
      {"linalg.matmul", "'b':@x,'transpose_b':true", "@x", {2, 2}, {14, -14, -14, 52}},
      {"nn.bias_add", "'bias':[1.0,2.0,3.0],'data_format':'NHWC'", "@x", {2, 3}, {2, 0, 6, 5, 2, -3}},
      {"__operators__.getitem", "'slice_spec':[0,{'start':1,'stop':null,'step':null}]", "@x", {2}, {-2, 3}},
  };
  for (const OperationRow& row : rows) {
    CAPTURE(row.name);
    CHECK(keras_gives(KerasText{2, "[null,null]"}.function(row.name, "y", row.arguments, row.config), two_rows(),
                      row.shape, row.values));
  }
}

TEST_CASE("causal attention as an operation sees only the past", "[model][keras]") {
  KerasText text{3, "[null,null,1,1]"};
  text.add("DotProductAttention", "y", "'is_causal':true", "@x,@x,@x", "'scale':0.0,'mask':null");
  CHECK(keras_gives(text, gpu().tensor({1, 2, 1, 1}, {1.0F, 3.0F}), {1, 2, 1, 1}, {1, 2}));
}

TEST_CASE("attention as an operation takes a bias with a mask, and fewer heads of keys", "[model][keras]") {
  KerasText text{3, "[null,3,2,1]"};
  text.add("Repeat", "queries", "'repeats':2,'axis':2", "@x")
      .add("GetItem", "first", "",
           fmt::format("@queries,[{},{}]", python_slice("null", "null"), python_slice("0", "1")));
  text.add("DotProductAttention", "y", "", "@first,@x,@x",
           "'scale':0.0,'bias':[0.0,1.0986123,9.0],'mask':[true,true,false]");
  // The first two steps have the shares 1/4 and 3/4.
  CHECK(
      keras_gives(text, gpu().tensor({1, 3, 2, 1}, {4.0F, 0.0F, 8.0F, 4.0F, 9.0F, 9.0F}), {1, 1, 4, 1}, {7, 7, 3, 3}));
}

TEST_CASE("operations on images take either order of axes", "[model][keras]") {
  const Tensor x = gpu().tensor({1, 1, 2, 2}, {1.0F, 2.0F, 3.0F, 4.0F});
  const auto image = [](const char* name, const char* config) {
    return KerasText{3, "[null,1,2,2]"}.add(name, "y", config, "@x");
  };
  CHECK(keras_gives(image("Resize", "'size':[1,1],'fill_mode':'constant'"), x, {1, 1, 1, 2}, {2, 3}));
  CHECK(keras_gives(image("MaxPool", "'pool_size':2,'data_format':'channels_first'"), x, {1, 1, 1, 1}, {4}));
}

TEST_CASE("operations promote whole numbers and bools as NumPy does", "[model][keras]") {
  KerasText text{3, "[null,3]"};
  text.add("Greater", "positive", "", "@x,0").add("Add", "count", "", "@positive,1");
  CHECK(text.load()(two_rows()).dtype() == DType::int32);
  CHECK(keras_gives(text.add("Multiply", "y", "", "@count,0.5"), two_rows(), {2, 3}, {1, 0.5, 1, 1, 0.5, 0.5}));
}

TEST_CASE("an operation broadcasts along the last axes, and a merging layer along the batch", "[model][keras]") {
  KerasText text{3, "[null,2]"};
  text.add("Sum", "sums", "'axis':1", "@x");
  const Tensor x = gpu().tensor({2, 2}, {1.0F, 2.0F, 3.0F, 4.0F});
  CHECK(keras_gives(KerasText{text}.add("Add", "y", "", "@x,@sums"), x, {2, 2}, {4, 9, 6, 11}));
  CHECK(keras_gives(text.layer("Add", "y", "", "[@x,@sums]"), x, {2, 2}, {4, 5, 10, 11}));
}

TEST_CASE("lengths from tf.shape feed other functions, and those that are known stay so", "[model][keras]") {
  KerasText text{2, "[null,3]"};
  text.function("compat.v1.shape", "shape", "@x")
      .function("__operators__.getitem", "rows", "@shape", "'slice_spec':0")
      .function("__operators__.getitem", "columns", "@shape", "'slice_spec':-1")
      .function("math.subtract", "last", "@rows", "'y':1");
  SECTION("reshape") {
    text.function("reshape", "y", "@x", "'shape':[@columns,@rows]");
    CHECK(text.load().outputs()[0].shape == Shape{3, -1});
    CHECK(keras_gives(text, two_rows(), {3, 2}, {1, -2, 3, 4, 0, -6}));
  }
  SECTION("index") {
    CHECK(keras_gives(text.function("__operators__.getitem", "y", "@x", "'slice_spec':@last"), two_rows(), {3},
                      {4, 0, -6}));
  }
  SECTION("bound") {
    text.function("__operators__.getitem", "y", "@x", "'slice_spec':{'start':null,'stop':@last,'step':null}");
    CHECK(keras_gives(text, two_rows(), {1, 3}, {1, -2, 3}));
  }
  SECTION("range") { CHECK(keras_gives(text.function("range", "y", "@rows"), two_rows(), {2}, {0, 1})); }
}

TEST_CASE("a TensorFlowOpLayer runs its node, with its constants in their places", "[model][keras]") {
  KerasText text{2, "[null,3]"};
  text.layer("TensorFlowOpLayer", "less",
             "'node_def':{'op':'Sub','attr':{'T':{'type':'DT_FLOAT'}}},'constants':{'0':1.0}", "@x")
      .layer("TensorFlowOpLayer", "y", "'node_def':{'op':'Sum','attr':{'keep_dims':{'b':true}}},'constants':{'1':[1]}",
             "@less");
  CHECK(text.load().outputs()[0].shape == Shape{-1, 1});
  CHECK(keras_gives(text, two_rows(), {2, 1}, {1, 5}));
}

TEST_CASE("gradients pass through operations, which survive a cut", "[model][keras]") {
  KerasText text{3, "[null,3]"};
  text.weight("d/kernel", {3, 2}, {0, 0, 0, 0, 0, 0})
      .layer("Dense", "d", "'units':2,'use_bias':false", "@x")
      .add("GetItem", "item", "", "@d,[0,1]")
      .add("Multiply", "y", "", "@item,2")
      .add("Negative", "unwanted", "", "@y");
  const Model model = text.load().cut({"y"});
  const auto gradients = value_and_grad([&] { return model(two_rows()); }, model.trainable_variables()).gradients;
  CHECK(matches(gradients[0].value, {3, 2}, {0, 2, 0, -4, 0, 6}));
}

TEST_CASE("an operation that is unknown, or has an argument that is, is refused", "[model][keras]") {
  const auto refused = [](const KerasText& text, const char* fragment) {
    return file_is_refused(text.text(), {fragment}, ErrorCode::unimplemented);
  };
  const auto keras = [](int version) { return KerasText{version, "[null,3]"}; };
  CHECK(refused(keras(3).add("Cholesky", "y", "", "@x"), "Cholesky"));
  CHECK(refused(keras(3).add("Sum", "y", "'where':[true]", "@x"), "argument where"));
  CHECK(refused(keras(3).add("Pad", "y", "'pad_width':1,'mode':'wrap'", "@x"), "mode is wrap"));
  CHECK(refused(keras(3).add("GetItem", "y", "", "@x,[[0],[1]]"), "one array"));
  CHECK(refused(keras(2).function("sparse.add", "y", "@x"), "sparse.add"));
  CHECK(refused(keras(2).function("math.argmax", "i", "@x").function("math.reduce_sum", "y", "@x", "'axis':@i"),
                "constant"));
}

TEST_CASE("an operation without a result is refused", "[model][keras]") {
  CHECK(
      file_is_refused(KerasText{3, "[null,0]"}.add("Unstack", "y", "'axis':1", "@x").text(), {"layer y", "no output"}));
}

}  // namespace fragflow::test
