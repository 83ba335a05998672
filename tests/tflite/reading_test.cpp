#include <random>

#include "runtime/formats/tflite/metadata.h"
#include "tests/tflite/builder.h"

namespace fragflow::test::lite {
namespace {

/// What a constant decodes to.
Tensor decoded(Type type, const Ints& shape, const std::string& bytes, const std::vector<Field>& more = {},
               Type result = f32) {
  File file;
  Subgraph& g = file.subgraph();
  g.outputs = {g.op("DEQUANTIZE", {g.constant(type, shape, bytes, more)}, {}, result)};
  return file.model().run(Tensors{})[0];
}

Flat dense_level(int size) { return {{{1, size}}}; }

Flat sparse_level(const Ints& segments, const std::string& indices) {
  return {{{0, 1}, {2, 1}, {3, Flat{{{0, segments}}}}, {4, 3}, {5, Flat{{{0, indices}}}}}};
}

/// A 2 x 4 matrix in blocks of 1 x 2.
Field in_blocks(const Ints& segments, const std::string& indices) {
  return {6, Flat{{{0, Ints{0, 1, 2}},
                   {1, Ints{1}},
                   {2, std::vector{dense_level(2), sparse_level(segments, indices), dense_level(2)}}}}};
}

void add_dense_layer(File& file) {
  Subgraph& g = file.subgraph();
  const int matrix = g.constant(i8, {2, 4}, "\1\2\3\4", {in_blocks({0, 1, 2}, {1, 0}), levels({0.5F, 2}, {0, 0})});
  g.outputs = {g.op("FULLY_CONNECTED", {g.input(f32, {1, 4}), matrix, -1}, {Kind::fully_connected, {{0, 1}}})};
}

}  // namespace

TEST_CASE("TensorFlow Lite constants are decoded from each stored form", "[tflite]") {
  CHECK(matches(decoded(f16, {2}, raw<std::uint16_t>({0x3c00, 0xc100})), {2}, {1, -2.5}));
  CHECK(matches(decoded(u8, {2}, raw<std::uint8_t>({0, 255}), {levels({0.5F}, {128})}), {2}, {-64, 63.5}));
  CHECK(matches(decoded(i8, {2, 2}, raw<std::int8_t>({1, 1, -3, -3}), {levels({1, 10}, {0, 1}, 1)}), {2, 2},
                {1, 0, -3, -40}));
  CHECK(matches(decoded(i4, {3}, "\xf7\x08", {levels({2}, {0})}), {3}, {14, -2, -16}));
  CHECK(matches(decoded(i64, {2}, raw<std::int64_t>({1LL << 40, -1}), {levels({0x1p-38F, 3}, {}, 3)}), {2}, {4, -3}));
  const Floats parts = random_floats({200}, 1).to_vector();
  CHECK(HostTensor::read(decoded(c64, {100}, raw(parts), {}, c64)).floats == parts);
  CHECK(matches(decoded(i64, {1}, raw<std::int64_t>({-7}), {}, i64), {1}, {-7}));
  CHECK(matches(decoded(f32, {2, 4}, raw<float>({1, 2, 3, 4}), {in_blocks({0, 1, 2}, {1, 0})}), {2, 4},
                {0, 0, 1, 2, 3, 4, 0, 0}));
}

TEST_CASE("a TensorFlow Lite matrix too large to decode at once keeps its values and scales", "[tflite]") {
  constexpr int kRows = 1100;
  constexpr int kColumns = 1024;
  std::string bytes(std::size_t{kRows} * kColumns, 0);
  Floats scales;
  std::vector<double> expected;
  for (int row = 0; row < kRows; ++row) {
    bytes[row * kColumns + row % kColumns] = 1;
    scales.push_back(static_cast<float>(row + 1));
    expected.push_back((row + 1) * (row % kColumns));
  }
  File file;
  Subgraph& g = file.subgraph();
  g.outputs = {g.op("FULLY_CONNECTED",
                    {g.input(f32, {kColumns}), g.constant(i8, {kRows, kColumns}, bytes, {levels(scales, {})})})};
  CHECK(matches(file.model()(gpu().arange(0, kColumns)), {1, kRows}, expected));
}

TEST_CASE("a TensorFlow Lite buffer may lie after the flatbuffer", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  g.outputs = {g.floats({1}, {0})};
  file.buffers[1] = {{{1, std::uint64_t{1000}}, {2, std::uint64_t{4}}}};
  std::string bytes = file.bytes();
  CHECK(refuses([&] { load_tflite(gpu(), bytes); }, {"cut short", "4 bytes from byte 1000"}));
  bytes.resize(1000);
  const Model model = Executor::make_model(load_tflite(gpu(), bytes + raw<float>({7}))[0].second);
  CHECK(matches(model.run(Tensors{})[0], {1}, {7}));
}

TEST_CASE("bad TensorFlow Lite constants are refused", "[tflite]") {
  CHECK(refuses([] { decoded(f32, {40000, 40000}, "1234"); }, {"tensor t0", "has 4 bytes"}));
  CHECK(refuses([] { decoded(f32, {-1, -1}, "1234"); }, {"tensor t0", "[-1,-1]"}));
  CHECK(refuses([] { decoded(i8, {2, 2}, "1234", {levels({1, 2, 3}, {})}); }, {"3 scales", "[2,2]"}));
  CHECK(refuses([] { decoded(i8, {4}, "1234", {levels({-1}, {})}); }, {"scale is -1"}));
  CHECK(refuses([] { decoded(i8, {2, 4}, "1234", {in_blocks({0, 1, 2}, {1, 2})}, i8); }, {"sparse index is 2"}));
  CHECK(refuses([] { decoded(i8, {2, 4}, "1234", {in_blocks({0, 3, 2}, {1, 0})}, i8); }, {"segments"}));
  CHECK(refuses([] { decoded(i8, {2, 4}, "1234", {in_blocks({0, 1}, {1})}, i8); }, {"segments"}));
  CHECK(refuses([] { decoded(i8, {2, 4}, "123", {in_blocks({0, 1, 2}, {1, 0})}, i8); }, {"has 3 values"}));
  CHECK(refuses(
      [] {
        decoded(f32, {40000, 40000}, "1234", {in_blocks({}, {})});
      },
      {"limit"}, ErrorCode::resource_exhausted));
  CHECK(
      refuses([] { decoded(i64, {1}, raw<std::int64_t>({1LL << 40}), {}, i64); }, {"int32"}, ErrorCode::unimplemented));
  CHECK(refuses([] { decoded(text, {1}, "1234"); }, {"string"}, ErrorCode::unimplemented));
}

TEST_CASE("a TensorFlow Lite state starts with its stored values, which count towards the file's limit", "[tflite]") {
  const auto state = [](const Ints& shape, const std::string& bytes, std::vector<Field> more) {
    File file;
    Subgraph& g = file.subgraph();
    more.push_back({5, 1});
    g.outputs = {g.constant(f32, shape, bytes, more)};
    return file.model().run(Tensors{})[0];
  };
  CHECK(matches(state({2}, raw<float>({3, 4}), {}), {2}, {3, 4}));
  const Field all_zeros{
      6, Flat{{{0, Ints{0, 1}}, {2, std::vector{sparse_level({0, 0}, std::string(1, 0)), dense_level(40000)}}}}};
  CHECK(refuses(
      [&] {
        state({40000, 40000}, "1234", {all_zeros});
      },
      {"tensor t0", "file's limit"}, ErrorCode::resource_exhausted));
}

TEST_CASE("a TensorFlow Lite graph that cannot run is refused at load", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  const int x = g.input(f32, {2});
  const auto load = [&] { file.model(); };
  SECTION("missing ops") {
    g.outputs = {g.op("LSH_PROJECTION", {g.op("FlexErf", {x})}), g.op("builtin 250", {x})};
    CHECK(refuses(load, {"FlexErf (custom), LSH_PROJECTION, builtin 250"}, ErrorCode::unimplemented));
  }
  SECTION("a cycle") {
    g.outputs = {g.tensor(f32, {2})};
    g.add("ADD", {x, g.outputs[0]}, g.outputs);
    CHECK(refuses(load, {"node t1 (ADD)", "read before"}));
  }
  SECTION("an index out of range") {
    g.outputs = {g.op("ABS", {9})};
    CHECK(refuses(load, {"tensor 9", "2 that it has"}));
  }
  SECTION("too few inputs") {
    g.outputs = {g.op("ADD", {x})};
    CHECK(refuses(load, {"1 inputs, expected 2"}));
  }
  SECTION("an LSTM with half its norms") {
    g.outputs = {g.op("LSTM", Ints(22, x))};
    CHECK(refuses(load, {"22 inputs, expected 20, or 24"}));
  }
  SECTION("another op's options") {
    g.outputs = {g.op("ADD", {x, x}, {Kind::softmax})};
    CHECK(refuses(load, {"kind 9, expected 11"}));
  }
  SECTION("an unknown activation") {
    g.outputs = {g.op("ADD", {x, x}, {Kind::add, {{0, 5}}})};
    CHECK(refuses(load, {"activation is 5"}, ErrorCode::unimplemented));
  }
  SECTION("control flow under CALL_ONCE") {
    g.add("CALL_ONCE", {}, {}, {Kind::call_once, {{0, 1}}});
    g.outputs = {x};
    Subgraph& once = file.subgraph();
    once.add("IF", {once.constant(boolean, {}, "\1")}, {}, {Kind::branch, {{0, 2}, {1, 2}}});
    file.subgraph();
    CHECK(refuses(load, {"CALL_ONCE", "control flow"}, ErrorCode::unimplemented));
  }
  SECTION("a subgraph that calls itself") {
    g.outputs = {g.op("STABLEHLO_COMPOSITE", {x}, {Kind::composite, {{1, 0}}})};
    CHECK(refuses(load, {"call themselves"}, ErrorCode::resource_exhausted));
  }
  SECTION("calls that double at each level") {
    for (int level = 1; level < 30; ++level) {
      Subgraph& caller = file.subgraphs.back();
      const Options call{Kind::composite, {{1, level}}};
      caller.outputs = {
          caller.op("STABLEHLO_COMPOSITE", {caller.op("STABLEHLO_COMPOSITE", caller.inputs, call)}, call)};
      Subgraph& callee = file.subgraph();
      callee.outputs = {callee.input(f32, {2})};
    }
    CHECK(refuses(load, {"expand"}, ErrorCode::resource_exhausted));
  }
}

TEST_CASE("a damaged TensorFlow Lite file loads or gives an error", "[tflite]") {
  File file;
  add_dense_layer(file);
  file.sign("only", 0);
  const std::string whole = file.bytes();
  REQUIRE(is_tflite(whole));
  CHECK(matches(file.model()(gpu().tensor({1, 4}, {1.0F, -1.0F, 1.0F, 1.0F})), {1, 2}, {1.5, 0}));
  for (std::size_t size = 0; size + 8 < whole.size(); size += 7)
    CHECK_THROWS_AS(load_tflite(gpu(), whole.substr(0, size)), Error);
  std::mt19937 random{1};
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      load_tflite(gpu(), bytes);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("TensorFlow Lite metadata gives normalisation and label files", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  g.outputs = {g.input(u8, {1, 3}, {levels({0.25F}, {128})}), g.input(f32, {1})};
  CHECK(read_tflite_metadata(file.bytes()).label_files == std::vector<std::string>{"", ""});

  const Flat unit{{{0, 1}, {1, Flat{{{0, Floats{1, 2, 3}}, {1, Floats{64}}}}}}};
  const std::vector<Flat> files{{{{0, "words.txt"}, {2, 5}}}, {{{0, "labels.txt"}, {2, 2}}}};
  const Flat about{{{2, std::vector{Flat{{{4, std::vector{unit}}}}}}, {3, std::vector{Flat{}, Flat{{{6, files}}}}}}};
  file.buffers.push_back({{{0, flat_bytes({{{3, std::vector{about}}}}, "M001")}}});
  file.metadata.push_back({{{0, "TFLITE_METADATA"}, {1, 1}}});
  const TfliteMetadata found = read_tflite_metadata(file.bytes());
  REQUIRE(found.inputs.size() == 2);
  CHECK(found.inputs[0].means == Floats{1, 2, 3});
  CHECK(found.inputs[0].deviations == Floats{64});
  CHECK(found.inputs[0].scale == 0.25F);
  CHECK(found.inputs[0].zero_point == 128);
  CHECK(found.inputs[0].most == 255);
  CHECK(found.inputs[1].means.empty());
  CHECK(found.label_files == std::vector<std::string>{"", "labels.txt"});

  const Flat uneven{{{0, 1}, {1, Flat{{{0, Floats{1, 2, 3}}, {1, Floats{64, 32}}}}}}};
  const Flat about_uneven{{{2, std::vector{Flat{{{4, std::vector{uneven}}}}}}}};
  file.buffers.back() = {{{0, flat_bytes({{{3, std::vector{about_uneven}}}}, "M001")}}};
  CHECK(refuses([&] { read_tflite_metadata(file.bytes()); }, {"3 means and 2 deviations"}));
}

}  // namespace fragflow::test::lite
