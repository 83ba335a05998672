#include <nlohmann/json.hpp>

#include "runtime/files/file.h"
#include "tests/models/foreign_models.h"
#include "tests/support/command.h"

namespace fragflow::test {
namespace {

using Catch::Contains;

TEST_CASE("run takes an image's values and the classes' names from the model's file", "[loading][zip][codecs]") {
  const TemporaryFolder folder;
  write_file(folder / "m.tflite", tflite_classifier());
  save_image(folder / "a.png", gpu().tensor({1, 1, 3}, std::vector<float>{200, 200, 20}), {0, 255});
  const auto run = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(),
                 {"run", to_utf8(folder / "m.tflite"), "--input", to_utf8(folder / "a.png"), "--top", "2"});
    const CommandOutcome outcome = run_fragflow(flags);
    return outcome.status == 0 ? outcome.out : outcome.err;
  };
  CHECK(run({}) == "t4: float32 [1,3]\n  class 1 (green): 15\n  class 2 (red): 10\n");
  CHECK_THAT(run({"--signature", "classify"}), Contains("y0: float32 [1,3]\n  class 1 (green): 15\n"));
  CHECK_THAT(run({"--range", "255", "0"}), Contains("class 0 (blue): 235\n"));

  const auto with_labels = [&](std::string_view text) {
    write_file(folder / "labels.txt", text);
    return run({"--labels", to_utf8(folder / "labels.txt")});
  };
  CHECK_THAT(with_labels("0 a\n1 b\n2 c\n"), Contains("class 1 (b)"));
  CHECK_THAT(with_labels("b\nc\n"), Contains("class 1 (b)"));
  CHECK_THAT(with_labels("background\na\nb\nc\n"), Contains("class 1 (b)"));
  CHECK_THAT(with_labels("a\n"), Contains("labels.txt: its 1 labels fit no output: t4 [1,3]"));
  CHECK_THAT(with_labels("0 a\n2 two\n15 fifteen\n"), Contains("at 0: class 2 (two)\n  at 1: class 15 (fifteen)\n"));

  CHECK_THAT(run_fragflow({"inspect", to_utf8(folder / "m.tflite")}).out,
             Contains("TensorFlow Lite") && Contains("Labels of t4: 3") && Contains("Signatures: classify, other"));
}

TEST_CASE("run gives an ONNX model its channels first, and keeps its names whole", "[loading][codecs]") {
  const TemporaryFolder folder;
  write_file(folder / "m.onnx", OnnxBuilder{}
                                    .input("input:0", OnnxType::float32, Shape{-1, 3, -1, -1})
                                    .node("Neg", {"input:0"}, {"output:0"})
                                    .output("output:0")
                                    .bytes());
  save_image(folder / "a.png", gpu().zeros({5, 6, 3}));
  const std::string input = "input:0=" + (folder / "a.png").string();
  CHECK(run_fragflow({"run", to_utf8(folder / "m.onnx"), "--input", input, "--range", "0", "1"}).out ==
        "output:0: float32 [1,3,5,6]\n");
  CHECK_THAT(run_fragflow({"run", to_utf8(folder / "m.onnx"), "--input", input}).err, Contains("--range"));
}

TEST_CASE("each batch request starts from the file's state, and may name a signature", "[loading][zip]") {
  using nlohmann::json;
  const TemporaryFolder folder;
  write_file(folder / "b.task", zip_of({{"counter.tflite", tflite_counter()}, {"c.tflite", tflite_classifier()}}));
  const auto row = [](const std::vector<float>& values) {
    return json{{"dtype", "float32"}, {"shape", {1, values.size()}}, {"values", values}};
  };
  const std::string counter = to_utf8(folder / "b.task/counter.tflite");
  const json plain{{"model", counter}, {"inputs", {{"t0", row({3})}}}};
  const json by_key{{"model", counter}, {"signature", "count"}, {"inputs", {{"x0", row({4})}}}};
  const json train{
      {"model", (folder / "b.task/c.tflite").string()},
      {"signature", "other"},
      {"inputs", {{"x0", row({1, 0})}}},
      {"targets", {{"y0", row({3})}}},
      {"train", {{"loss", "meanSquaredError"}, {"optimizer", "sgd"}, {"learningRate", 0.25}, {"steps", 2}}}};
  std::string requests;
  for (const json& request : {plain, by_key, plain, train}) requests += request.dump() + '\n';
  std::istringstream replies{run_fragflow({"batch", "--strict"}, requests).out};
  for (const auto& [name, values] :
       std::vector<std::pair<std::string, json>>{{"t2", {3}}, {"y0", {4}}, {"t2", {3}}, {"loss", {4, 1}}}) {
    json reply;
    replies >> reply;
    CAPTURE(reply.dump());
    CHECK(reply["outputs"][name]["values"] == values);
  }
}

TEST_CASE("ops lists what loads from each format, after the table of kernels", "[loading]") {
  CHECK_THAT(run_fragflow({"ops"}).out, Catch::StartsWith(run_fragflow({"ops", "--only", "kernels"}).out) &&
                                            Contains("ONNX ops that load") && Contains(" CONV_2D,") &&
                                            Contains(" Dense,"));
  CHECK_THAT(run_fragflow({"ops", "--only", "onnx"}).out, Contains("\nGemm\n") && !Contains("CONV_2D"));
}

}  // namespace
}  // namespace fragflow::test
