#include <bit>
#include <limits>

#include "fragflow/fragflow.h"
#include "runtime/formats/onnx/onnx.h"
#include "tests/onnx/builder.h"

// How a file's tensors and graphs are read. It needs no op that computes.

namespace fragflow::test {
namespace {

/// The value of a tensor that is named "w".
Tensor onnx_stored(const OnnxTestTensor& tensor, const OnnxTestFiles& files = {}) {
  return load_onnx_bytes(OnnxBuilder{}.initializer(tensor).output("w").bytes(), files).run(Tensors{})[0];
}

OnnxTestTensor onnx_with(OnnxType type, const std::vector<std::int64_t>& dims, const std::string& fields) {
  return {onnx_header("w", type, dims).message + fields};
}

OnnxTestTensor onnx_external(const std::vector<std::int64_t>& dims, const std::map<std::string, std::string>& entries) {
  std::string fields = proto_field(14, 1);
  for (const auto& [key, value] : entries) fields += proto_field(13, proto_field(1, key) + proto_field(2, value));
  return onnx_with(OnnxType::int8, dims, fields);
}

CheckResult onnx_refuses(const OnnxBuilder& model, const std::vector<std::string>& fragments,
                         ErrorCode code = ErrorCode::invalid_argument) {
  return refuses([&] { model.load(); }, fragments, code);
}

OnnxBuilder onnx_passing(std::string_view op, const OnnxTestAttrs& attrs = {}, int opset = 21) {
  return OnnxBuilder{opset}.input("x").node(op, {"x"}, {"y"}, attrs).output("y");
}

TEST_CASE("ONNX tensors of every type are read from raw data", "[onnx]") {
  const auto raw = [](OnnxType type, const std::vector<std::int64_t>& words) {
    return onnx_stored(onnx_ints("w", {2}, words, type));
  };
  CHECK(matches(raw(OnnxType::float16, {0x3e00, 0xc000}), {2}, {1.5, -2}));
  CHECK(matches(raw(OnnxType::bfloat16, {0x3fc0, 0xc000}), {2}, {1.5, -2}));
  CHECK(matches(raw(OnnxType::float64, {std::bit_cast<std::int64_t>(1.5), std::bit_cast<std::int64_t>(-2.0)}), {2},
                {1.5, -2}));
  for (const OnnxType type : {OnnxType::int8, OnnxType::int16, OnnxType::int32, OnnxType::int64}) {
    CHECK(matches(raw(type, {-128, 127}), {2}, {-128, 127}));
  }
  for (const OnnxType type : {OnnxType::uint8, OnnxType::uint16, OnnxType::uint32, OnnxType::uint64}) {
    CHECK(matches(raw(type, {255, 1}), {2}, {255, 1}));
  }
  CHECK(matches(raw(OnnxType::uint32, {0xffffffff, 1}), {2}, {-1, 1}));
  CHECK(raw(OnnxType::boolean, {0, 7}).to_vector<bool>() == std::vector{false, true});
  CHECK(matches(onnx_stored(onnx_with(OnnxType::int4, {3}, proto_field(9, "\x7f\x08"))), {3}, {-1, 7, -8}));
  CHECK(matches(onnx_stored(onnx_with(OnnxType::uint2, {3}, proto_field(9, "\x27"))), {3}, {3, 1, 2}));
}

TEST_CASE("ONNX tensors are read from typed fields, packed or not", "[onnx]") {
  using namespace std::string_view_literals;
  CHECK(matches(onnx_stored(onnx_with(OnnxType::int64, {3}, proto_field(7, -5) + proto_field(7, "\x01\x02"))), {3},
                {-5, 1, 2}));
  CHECK(matches(onnx_stored(onnx_with(OnnxType::int8, {}, proto_field(5, -3))), {}, {-3}));
  CHECK(matches(onnx_stored(onnx_with(OnnxType::float16, {1}, proto_field(5, 0x3e00))), {1}, {1.5}));
  CHECK(matches(onnx_stored(onnx_with(OnnxType::float32, {1}, proto_field(4, "\0\0\xc0\x3f"sv))), {1}, {1.5}));
  CHECK(matches(onnx_stored(onnx_with(OnnxType::uint4, {2}, proto_field(5, 0x2f))), {2}, {15, 2}));
  CHECK(onnx_stored(onnx_header("w", OnnxType::float32, {0, 3})).shape() == Shape{0, 3});
}

TEST_CASE("a large ONNX tensor is decoded in parts that end within its rows", "[onnx]") {
  std::string raw(std::size_t{1003} * 1049, '\0');
  std::vector<int> expected(raw.size());
  for (std::size_t i = 0; i < raw.size(); ++i) raw[i] = static_cast<char>(expected[i] = static_cast<int>(i % 127));
  const Tensor read = onnx_stored(onnx_with(OnnxType::int8, {1003, 1049}, proto_field(9, raw)));
  CHECK((read.to_vector<int>() == expected));
}

TEST_CASE("an ONNX Constant node holds a tensor or numbers", "[onnx]") {
  const auto constant = [](const OnnxTestAttr& value) { return run_onnx("Constant", {}, {value})[0]; };
  CHECK(matches(constant({"value", onnx_floats("", {1, 2}, {3, 4})}), {1, 2}, {3, 4}));
  CHECK(matches(constant({"value_float", 2.5}), {}, {2.5}));
  CHECK(matches(constant({"value_int", -7}), {}, {-7}));
  CHECK(matches(constant({"value_floats", std::vector{1.0F, 2.0F}}), {2}, {1, 2}));
  CHECK(matches(constant({"value_ints", std::vector{5}}), {1}, {5}));
  CHECK(refuses([&] { constant({"value_string", "a"}); }, {"value_string"}, ErrorCode::unimplemented));
}

TEST_CASE("ONNX tensors are read from external files, within their bounds", "[onnx]") {
  const OnnxTestFiles files{{"data", "\x01\x02\x03\x04"}};
  const auto read = [&](const std::map<std::string, std::string>& entries) {
    return onnx_stored(onnx_external({2}, entries), files);
  };
  CHECK(matches(read({{"location", "data"}, {"offset", "1"}, {"length", "2"}}), {2}, {2, 3}));
  CHECK(matches(read({{"location", "data"}}), {2}, {1, 2}));
  CHECK(refuses([&] { read({{"location", "data"}, {"offset", "3"}}); }, {"tensor w", "offset 3", "has 4"}));
  CHECK(refuses([&] { read({{"location", "data"}, {"offset", "18446744073709551615"}}); }, {"offset"}));
  CHECK(refuses([&] { read({{"location", "data"}, {"offset", "-1"}}); }, {"offset", "-1"}));
  CHECK(refuses([&] { read({{"location", "data"}, {"length", "3"}}); }, {"3 bytes", "needs 2"}));
  CHECK(refuses([&] { read({}); }, {"no location"}));
}

TEST_CASE("ONNX tensors may not repeat an external file without bound", "[onnx]") {
  OnnxBuilder builder;
  for (int i = 0; i < 20; ++i) {
    const std::string name = "w" + std::to_string(i);
    builder.initializer({onnx_external({10'000}, {{"location", "data"}}).message + proto_field(8, name)}).output(name);
  }
  CHECK(refuses(
      [&] {
        load_onnx_bytes(builder.bytes(), {{"data", std::string(10'000, 'a')}});
      },
      {"8 times"}, ErrorCode::resource_exhausted));
}

TEST_CASE("an ONNX tensor is refused before it is allocated if its size or type is wrong", "[onnx]") {
  const auto bad = [](const OnnxTestTensor& tensor, const std::string& fragment,
                      ErrorCode code = ErrorCode::invalid_argument) {
    return refuses([&] { onnx_stored(tensor); }, {"tensor w", fragment}, code);
  };
  CHECK(bad(onnx_with(OnnxType::float32, {40'000, 40'000}, proto_field(9, "abcd")), "needs 6400000000"));
  CHECK(bad(onnx_with(OnnxType::int64, {2}, proto_field(7, 1)), "1 numbers"));
  CHECK(bad(onnx_header("w", OnnxType::float32, {-1}), "length -1"));
  CHECK(bad(onnx_header("w", OnnxType::float32, {1LL << 40, 1LL << 40}), "shape", ErrorCode::resource_exhausted));
  CHECK(bad(onnx_header("w", static_cast<OnnxType>(8), {}), "string", ErrorCode::unimplemented));
  CHECK(bad(onnx_ints("w", {}, {1LL << 31}), "2147483648", ErrorCode::unimplemented));
  CHECK(onnx_refuses(onnx_passing("Identity").fields(proto_field(15, "")), {"sparse"}, ErrorCode::unimplemented));
}

TEST_CASE("an ONNX model has the file's names, free lengths and types", "[onnx]") {
  const Model model = OnnxBuilder{}
                          .input("input:0", OnnxType::uint8, Shape{-1, 3})
                          .input("w")
                          .initializer(onnx_floats("w", {1}, {5}))
                          .node("Identity", {"between"}, {"y"})
                          .node("Dropout", {"input:0"}, {"between"})
                          .node("Unheard", {"y"}, {"unused"})
                          .output("y", Shape{-1, 3})
                          .output("w")
                          .load();
  REQUIRE(model.inputs().size() == 1);
  CHECK(model.inputs()[0].shape == Shape{-1, 3});
  CHECK(model.outputs()[0].dtype == DType::int32);
  const Tensor x = random_ints({2, 3}, 1, 0, 255);
  CHECK(matches(model.run(NamedTensors{{"input:0", x}}).at("y"), Array{x}));
  CHECK(matches(model.cut({"between"})(x), Array{x}));
}

TEST_CASE("missing ONNX ops are listed at once, and an unknown attribute or opset is refused", "[onnx]") {
  const OnnxBuilder branch = OnnxBuilder{}.node("com.microsoft.Second", {"a"}, {"b"}).output("b");
  CHECK(onnx_refuses(OnnxBuilder{17}
                         .input("x")
                         .node("First", {"x"}, {"a"})
                         .node("If", {"x"}, {"y"}, {{"then_branch", branch}, {"else_branch", branch}})
                         .output("y"),
                     {"First (domain ai.onnx, opset 17)", "Second (domain com.microsoft, opset 1)"},
                     ErrorCode::unimplemented));
  CHECK(
      onnx_refuses(onnx_passing("Identity", {{"twist", 1}}), {"node y (Identity)", "twist"}, ErrorCode::unimplemented));
  CHECK(onnx_refuses(onnx_passing("Dropout", {{"seed", 1.5}}), {"seed is a float, expected an integer"}));
  CHECK(onnx_refuses(onnx_passing("Identity", {}, 99), {"opset is 99"}, ErrorCode::unimplemented));
}

TEST_CASE("an ONNX graph that is not well formed is refused", "[onnx]") {
  CHECK(
      onnx_refuses(OnnxBuilder{}.node("Identity", {"b"}, {"a"}).node("Identity", {"a"}, {"b"}).output("a"), {"cycle"}));
  CHECK(onnx_refuses(OnnxBuilder{}.node("Identity", {"b"}, {"a"}).output("a"), {"node a", "value b"}));
  CHECK(onnx_refuses(onnx_passing("Identity").node("Identity", {"x"}, {"y"}), {"y is defined twice"}));
  CHECK(onnx_refuses(OnnxBuilder{}.node("Identity", {""}, {"a"}).output("a"), {"input 0 is missing"}));
  CHECK(onnx_refuses(OnnxBuilder{}.input("x").node("Identity", {"x", "x"}, {"a"}).output("a"), {"2 inputs"}));
  CHECK(onnx_refuses(OnnxBuilder{}.input("x"), {"no outputs"}));
}

TEST_CASE("an ONNX subgraph may not give an input that its function's call leaves out", "[onnx]") {
  const OnnxBuilder branch = OnnxBuilder{}.output("optional");
  const OnnxBuilder body = onnx_passing("If", {{"then_branch", branch}, {"else_branch", branch}}).input("optional");
  CHECK(onnx_refuses(onnx_passing("local.F").function("F", body), {"output optional", "leaves out"}));
}

TEST_CASE("ONNX subgraphs and functions may not nest or expand without bound", "[onnx]") {
  const OnnxBuilder leaf = OnnxBuilder{}.output("x");
  OnnxBuilder nested = leaf;
  for (int depth = 0; depth < 40; ++depth) {
    nested = OnnxBuilder{}.node("If", {"x"}, {"y"}, {{"then_branch", nested}, {"else_branch", leaf}}).output("y");
  }
  CHECK(onnx_refuses(nested.input("x"), {"over 32 deep"}, ErrorCode::resource_exhausted));
  CHECK(onnx_refuses(onnx_passing("local.F").function("F", onnx_passing("local.F")), {"calls itself"},
                     ErrorCode::resource_exhausted));

  OnnxBuilder doubling = onnx_passing("local.F30").function("F0", onnx_passing("Identity"));
  for (int level = 1; level <= 30; ++level) {
    const std::string inner = "local.F" + std::to_string(level - 1);
    doubling.function("F" + std::to_string(level), onnx_passing(inner).node(inner, {"y"}, {"z"}));
  }
  CHECK(onnx_refuses(doubling, {"over"}, ErrorCode::resource_exhausted));
}

TEST_CASE("every truncation of an ONNX file is recognised, and refused", "[onnx]") {
  const std::string whole = onnx_passing("Identity").initializer(onnx_floats("w", {2}, {1, 2})).bytes();
  // The opsets come last, and the graph needs only the first.
  for (std::size_t size = 2; size < whole.rfind(proto_field(8, proto_field(2, 21))) + 4; ++size) {
    const std::string part = whole.substr(0, size);
    CHECK(is_onnx(part));
    CHECK(refuses([&] { load_onnx_bytes(part); }, {"truncated"}));
  }
  CHECK_FALSE(is_onnx("{}"));
  CHECK_FALSE(is_onnx(proto_field(1, 1) + proto_field(2, "a SavedModel")));
  CHECK(refuses([] { load_onnx_bytes(proto_field(1, 8) + proto_field(7, 1)); }, {"field 7", "wire type"}));
}

}  // namespace
}  // namespace fragflow::test
