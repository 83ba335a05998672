#include <cstdlib>
#include <random>

#include "runtime/files/file.h"
#include "runtime/files/labels.h"
#include "tests/models/foreign_models.h"

namespace fragflow::test {
namespace {

using namespace std::string_literals;
using LabelList = std::vector<std::string>;

/// It has a function, subgraphs and shape arithmetic, which `onnx_classifier` lacks.
std::string onnx_with_branch() {
  const auto branch = [](std::string_view op) { return OnnxBuilder{}.node(op, {"flat"}, {"out"}).output("out"); };
  return OnnxBuilder{}
      .function("Twice", OnnxBuilder{}.input("a").node("Add", {"a", "a"}, {"b"}).output("b"))
      .input("x", OnnxType::float32, Shape{-1, 3})
      .input("which", OnnxType::boolean, Shape{})
      .initializer(onnx_ints("order", {2}, {1, 0}))
      .node("Shape", {"x"}, {"shape"})
      .node("Gather", {"shape", "order"}, {"turned"})
      .node("Reshape", {"x", "turned"}, {"flat"})
      .node("If", {"which"}, {"y"}, {{"then_branch", branch("local.Twice")}, {"else_branch", branch("Neg")}})
      .output("y")
      .bytes();
}

TEST_CASE("a model's format is known by its content, from a path or from memory", "[loading]") {
  const TemporaryFolder folder;
  write_file(folder / "a.json", onnx_classifier());
  write_file(folder / "b.onnx", tflite_classifier());
  CHECK(Model::load(gpu(), folder / "a.json").format() == ModelFormat::onnx);
  CHECK(Model::load(gpu(), folder / "b.onnx").format() == ModelFormat::tflite);
  CHECK(load_from_memory(onnx_classifier()).prepare({{5, 3, 6, 6}}) == std::vector<Shape>{{5, 4}});
  CHECK(matches(load_from_memory(tflite_counter())(gpu().tensor({1, 1}, std::vector{3.0F})), {1, 1}, {3}));
}

TEST_CASE("a file that is no model says what it is, and how to make one", "[loading][zip]") {
  struct Case {
    std::string name, bytes, what, remedy;
  };
  const Case cases[] = {
      {"m.keras", zip_of({{"metadata.json", R"({"keras_version": "3.9"})"}}), "Keras .keras", "from_keras_model"},
      {"m.h5", "\x89HDF\r\n\x1a\n", "Keras .h5", "from_keras_model"},
      {"m.pt", zip_of({{"m/data.pkl", "\x80\x02"}}), "PyTorch", "torch.onnx.export"},
      {"m.pth", "\x80\x02\x8a\x0al\xfc", "PyTorch", "torch.onnx.export"},
      {"m.safetensors", "{\0\0\0\0\0\0\0{\"w\":"s, "safetensors", "torch.onnx.export"},
      {"m.pb", "\n{\n\x01x\x12\x0bPlaceholder", "frozen TensorFlow graph", "from_frozen_graph"},
      {"saved_model.pb", "\x08\x01\x12\x90\x01", "SavedModel", "from_saved_model"},
      {"m.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS", "git lfs pull"},
      {"m.onnx", "\n<!DOCTYPE html>", "HTML", "raw file"},
      {"m.tflite", "\x1f\x8b\x08", "gzip", "Unpack"},
      {"m.tflite", "", "empty", "model"},
      {"m.tflite", "\x1c\0\0\0TF"s, "cut off", "TensorFlow Lite"},
      {"m.zip", zip_of({{"notes.txt", "hello"}}), "zip archive", "no TensorFlow Lite model"}};
  const TemporaryFolder folder;
  for (const Case& each : cases) {
    CAPTURE(each.name);
    write_file(folder / each.name, each.bytes);
    CHECK(refuses([&] { Model::load(gpu(), folder / each.name); }, {each.name, each.what, each.remedy}));
    CHECK(refuses([&] { load_from_memory(each.bytes); }, {each.what, each.remedy}));
  }
  CHECK(refuses([&] { Model::load(gpu(), folder.path()); }, {"SavedModel", "from_saved_model"}));
}

TEST_CASE("external data comes only from the model's folder", "[loading]") {
  const TemporaryFolder folder;
  const std::string data = lite::raw(lite::Floats{0, 2, 3});
  write_file(folder / "model/data/w.bin", data);
  write_file(folder / "model2/w.bin", data);
  const auto load = [&](const std::string& location) {
    write_file(folder / "model/m.onnx", onnx_with_external(location));
    return Model::load(gpu(), folder / "model/m.onnx");
  };
  const Tensor x = gpu().tensor({2}, std::vector{1.0F, 10.0F});
  CHECK(matches(load("data/w.bin")(x), {2}, {2, 30}));
  for (const std::string& location : {"../model2/w.bin"s, (folder / "model2/w.bin").string()}) {
    CHECK(refuses([&] { load(location); }, {"m.onnx", "model's folder"}));
  }
  CHECK(refuses([&] { load("absent.bin"); }, {"absent.bin", "No such file"}));

  const std::string file = onnx_with_external("w.bin");
  CHECK(refuses([&] { load_from_memory(file); }, {"w.bin", "not among those given"}));
  const Model model = load_from_memory(file, {.files = {{"w.bin", std::as_bytes(std::span{data})}}});
  for (const char* name : {"saved", "whole.onnx"}) {
    model.save(folder / name);
    CHECK(matches(Model::load(gpu(), folder / name)(x), {2}, {2, 30}));
  }
}

TEST_CASE("a bundle gives its only model, or the one that is named", "[loading][zip]") {
  const TemporaryFolder folder;
  const std::string single = zip_of({{"notes.txt", "hello"}, {"c.tflite", tflite_classifier()}});
  const std::string bundle = "\0\0"s + zip_of({{"counter.tflite", tflite_counter()}, {"inner.task", single}});
  const auto input_shape = [](const Model& model) { return model.inputs()[0].shape.value(); };
  CHECK(load_from_memory(single).labels("t4").size() == 3);
  CHECK(input_shape(load_from_memory(bundle, {.member = "counter.tflite"})) == Shape{1, 1});

  write_file(folder / "b.task", bundle);
  CHECK(input_shape(Model::load(gpu(), folder / "b.task/inner.task/c.tflite")) == Shape{1, 2, 2, 3});
  CHECK(refuses([&] { Model::load(gpu(), folder / "b.task"); }, {"b.task", "counter.tflite, inner.task/c.tflite"}));
  CHECK(
      refuses([&] { Model::load(gpu(), folder / "b.task/d.tflite"); }, {"no model named d.tflite", "counter.tflite"}));
  CHECK(refuses([&] { load_from_memory(tflite_counter(), {.member = "a"}); }, {"no bundle"}));

  std::string damaged = single;
  damaged[damaged.find("classify")] ^= 1;
  CHECK(refuses([&] { load_from_memory(damaged); }, {"zip archive", "damaged"}));
  std::string swollen = single;
  swollen[swollen.rfind("PK\1\2") + 27] = 0x70;
  CHECK(refuses([&] { load_from_memory(swollen); }, {"unpacks to more"}, ErrorCode::resource_exhausted));
}

TEST_CASE("labels, normalisation and signatures come from the file", "[loading][zip]") {
  const std::string file = tflite_classifier();
  const Model model = load_from_memory(file);
  const LabelList names{"blue", "green", "red"};
  CHECK(model.labels("t4") == names);
  CHECK(model.labels("t2").empty());
  CHECK(refuses([&] { model.labels("t9"); }, {"t9"}));
  CHECK(model.normalization("t0").value().mean == std::vector<float>{100, 50, 0});
  CHECK(model.normalization("t0").value().deviation == std::vector<float>{10, 10, 10});
  CHECK(model.cut({"t2", "t4"}).labels("t4") == names);

  CHECK(model.signatures() == LabelList{"classify", "other"});
  CHECK(model.signature("classify").labels("y0") == names);
  CHECK(model.signature("classify").normalization("x0").has_value());
  CHECK(!model.signature("other").normalization("x0").has_value());
  CHECK(refuses([&] { model.signature("serve"); }, {"no signature serve", "classify, other"}));

  CHECK(load_from_memory(file.substr(0, file.find("PK\3\4"))).labels("t4").empty());
  CHECK(refuses([&] { load_from_memory(file.substr(0, file.size() - 30)); }, {"cut off"}));
}

TEST_CASE("a quantised input's normalisation leads to its stored integers", "[loading]") {
  // Black is -1, which is stored as -1 / 0.01 + 20.
  const InputNormalization pixels = InputValues{{127.5F}, {127.5F}, 0.01F, 20, -128, 127}.from_pixels().value();
  CHECK(-pixels.mean[0] / pixels.deviation[0] == Approx(-80));
  CHECK((255 - pixels.mean[0]) / pixels.deviation[0] == Approx(120));
  CHECK(InputValues{{}, {}, 0.01F, 20, -128, 127}.from_pixels().value().mean[0] == 128);
}

TEST_CASE("labels are read as people save them", "[loading]") {
  CHECK(decode_labels("\xEF\xBB\xBF"
                      "cat\r\n\r\nhot dog \r\n\r\n") == LabelList{"cat", "", "hot dog"});
  CHECK(decode_labels("0  person\n1\tbicycle\n3: stop sign") == LabelList{"person", "bicycle", "", "stop sign"});
  CHECK(decode_labels("0\n1\n2\n") == LabelList{"0", "1", "2"});
  CHECK(decode_labels("20 km/h\n30 km/h\n") == LabelList{"20 km/h", "30 km/h"});
  CHECK(refuses(
      [] {
        decode_labels(
            "\xFF\xFE"
            "c\0a\0t\0"s);
      },
      {"UTF-16"}));
}

TEST_CASE("write the fuzzers' seeds", "[.seeds]") {
  const char* folder = std::getenv("FRAGFLOW_SEEDS");
  REQUIRE(folder != nullptr);
  const std::pair<const char*, std::string> seeds[] = {{"classifier.onnx", onnx_classifier()},
                                                       {"branch.onnx", onnx_with_branch()},
                                                       {"classifier.tflite", tflite_classifier()},
                                                       {"counter.tflite", tflite_counter()},
                                                       {"counter.task", zip_of({{"m.tflite", tflite_counter()}})}};
  for (const auto& [name, bytes] : seeds) {
    CHECK(!load_from_memory(bytes).outputs().empty());
    write_file(std::filesystem::path{folder} / name, bytes);
  }
}

TEST_CASE("a damaged ONNX or TensorFlow Lite file loads or is refused, and never as JSON", "[loading][zip]") {
  const std::string whole =
      GENERATE(onnx_classifier(), onnx_with_branch(), tflite_classifier(), zip_of({{"m.tflite", tflite_counter()}}));
  std::mt19937 random{11};
  int refused = 0;
  constexpr int kTrials = 200;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string file = whole;
    if (trial % 2 == 0) {
      file.resize(trial < 20 ? trial / 2 : random() % file.size());
    } else {
      for (int flip = 0; flip <= trial % 3; ++flip)
        file[1 + random() % (file.size() - 1)] = static_cast<char>(random());
    }
    CAPTURE(trial);
    try {
      load_from_memory(file).summary();
    } catch (const Error& error) {
      ++refused;
      CHECK(error.code() != ErrorCode::device);
      CHECK_THAT(error.what(), !Catch::Contains("JSON"));
    }
  }
  CHECK(refused > kTrials / 2);
  CHECK(!load_from_memory(whole).outputs().empty());
}

}  // namespace
}  // namespace fragflow::test
