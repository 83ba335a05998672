#include <nlohmann/json.hpp>

#include "fragflow/io.h"
#include "fragflow/layers.h"
#include "runtime/files/file.h"
#include "tests/support/command.h"

namespace fragflow::test {
namespace {

using Catch::Contains;

std::vector<nlohmann::json> batch_replies(const std::string& lines, bool is_strict = false) {
  std::istringstream in{lines};
  std::stringstream out;
  tools::serve_batch(gpu(), in, out, is_strict);
  std::vector<nlohmann::json> replies;
  for (std::string line; std::getline(out, line);) replies.push_back(nlohmann::json::parse(line));
  return replies;
}

nlohmann::json batch_reply(const nlohmann::json& request) { return batch_replies(request.dump()).at(0); }

nlohmann::json json_vector(const nlohmann::json& values, const std::string& dtype = "float32") {
  const std::size_t length = values.size() / (dtype == "complex64" ? 2 : 1);
  return {{"dtype", dtype}, {"shape", nlohmann::json::array({length})}, {"values", values}};
}

nlohmann::json identity_request(const nlohmann::json& tensor) {
  return {{"kernel", "Identity"}, {"inputs", {{"x", tensor}}}};
}

}  // namespace

TEST_CASE("batch carries every dtype there and back", "[command]") {
  for (const nlohmann::json& tensor :
       {json_vector({0.1, -2.5e-30, 3.4028235e38, "NaN", "Infinity", "-Infinity"}),
        json_vector({-2147483648LL, 2147483647, 16777217}, "int32"), json_vector({1, 0}, "bool"),
        json_vector({1, -2, 3, 4}, "complex64"), json_vector(nlohmann::json::array())}) {
    nlohmann::json request = identity_request(tensor);
    request["id"] = {{"any", "value"}, {"values", {1, 2}}};
    CHECK(batch_reply(request) == nlohmann::json{{"id", request["id"]}, {"outputs", nlohmann::json::array({tensor})}});
  }
}

TEST_CASE("batch runs kernels on lists, and gradients by input name", "[command]") {
  const nlohmann::json a = json_vector({1, 2});
  const nlohmann::json b = json_vector({3, 5});
  CHECK(batch_reply({{"kernel", "Concat"}, {"inputs", {a, b}}, {"attrs", {{"axis", 0}}}})["outputs"][0] ==
        json_vector({1, 2, 3, 5}));
  CHECK(batch_reply({{"gradient", "Multiply"}, {"inputs", {{"a", a}, {"b", b}}}, {"dy", b}})["outputs"] ==
        nlohmann::json{{"a", json_vector({9, 25})}, {"b", json_vector({3, 10})}});
  CHECK(batch_reply({{"gradient", "Concat"}, {"inputs", {a, a}}, {"dy", json_vector({1, 2, 3, 5})}})["outputs"] ==
        nlohmann::json{{"0", a}, {"1", b}});
  const nlohmann::json whole = json_vector({1, 2}, "int32");
  CHECK(batch_reply({{"gradient", "Neg"}, {"inputs", {{"x", whole}}}, {"dy", a}})["outputs"] ==
        nlohmann::json::object());
}

TEST_CASE("batch refuses an empty list of tensors", "[command]") {
  const std::string kind = GENERATE("kernel", "gradient");
  const std::string name = GENERATE("Concat", "Pack", "AddN", "Einsum");
  const nlohmann::json reply = batch_reply(
      {{kind, name}, {"inputs", nlohmann::json::array()}, {"attrs", {{"equation", "i->i"}}}, {"dy", json_vector({1})}});
  CHECK_THAT(reply.at("error").at("message"), Contains(name + ": tensors is empty"));
}

TEST_CASE("batch reads and saves .npy files, and times repeats", "[command]") {
  const TemporaryFolder folder;
  save_npy(folder / "in.npy", gpu().tensor({2}, {1.0F, -2.0F}));
  const nlohmann::json request = {{"kernel", "Neg"},
                                  {"inputs", {{"x", {{"npy", (folder / "in.npy").string()}}}}},
                                  {"save", (folder / "new").string()},
                                  {"repeat", 3}};
  const Statistics before = gpu().statistics();
  const std::vector<nlohmann::json> replies = batch_replies(request.dump() + "\r\n" + request.dump() + "\r\n");
  CHECK(gpu().statistics().uploads - before.uploads == 2);
  CHECK(gpu().statistics().draws - before.draws == 8);
  REQUIRE(replies.size() == 2);
  CHECK(replies[0].at("ms") > 0);
  CHECK(replies[0].at("outputs") != replies[1].at("outputs"));
  CHECK(matches(load_npy(gpu(), replies[0].at("outputs").at(0).at("npy").get<std::string>()), {2}, {-1, 2}));
}

TEST_CASE("batch answers a bad line with an error, and goes on", "[command]") {
  const nlohmann::json good = identity_request(json_vector({1, 2}));
  const auto changed = [&](const nlohmann::json& changes) {
    nlohmann::json request = good;
    request.merge_patch(changes);
    return request.dump();
  };
  const auto with_x = [&](const nlohmann::json& changes) { return changed({{"inputs", {{"x", changes}}}}); };
  struct BadLine {
    std::string line;
    std::string cause;
    std::string code = "invalid_argument";
  };
  const std::vector<BadLine> bad_lines = {
      {"", "bad JSON"},
      {"{\"id\": \"\xFF\xC0\"}", "UTF-8"},
      {"[1]", "expected an object"},
      {"{}", "kernel, gradient"},
      {std::string(100'000, '['), "nested", "resource_exhausted"},
      {changed({{"kernel", "Nope"}}), "Nope", "unimplemented"},
      {changed({{"kernel", 7}}), "kernel is 7"},
      {changed({{"inputs", nullptr}}), "Identity: x is missing"},
      {changed({{"inputs", {{"x", nullptr}, {"y", 1}}}}), R"(no input "y", expected [x])"},
      {changed({{"attrs", 1}}), "attrs is 1"},
      {changed({{"repeat", -1}}), "repeat is -1"},
      {changed({{"kernel", nullptr}, {"gradient", "Identity"}}), "dy is missing"},
      {changed({{"kernel", nullptr}, {"gradient", "Identity"}, {"dy", json_vector({1, 2, 3})}}), "[3], expected [2]"},
      {with_x(3), "x is 3, expected a tensor"},
      {with_x({{"dtype", "float64"}}), "float64"},
      {with_x({{"values", {1, 2, 3}}}), "3 items, expected 2"},
      {with_x({{"values", {1, "two"}}}), "\"two\""},
      {with_x({{"values", {1, true}}}), "true or false"},
      {with_x({{"values", {1, {{"values", {2}}}}}}), "expected a number"},
      {with_x({{"values", {1, 1e39}}}), "does not fit"},
      {with_x({{"dtype", "int32"}, {"values", {1, 1.5}}}), "1.5"},
      {with_x({{"dtype", "int32"}, {"values", {1, 2147483648}}}), "2147483648"},
      {with_x({{"dtype", "bool"}}), "expected 0 or 1"},
      {with_x({{"shape", {-1, -2}}}), "[-1,-2]"},
      {with_x({{"shape", {65536, 65536}}}), "65536", "resource_exhausted"},
      {with_x({{"npy", "absent.npy"}}), "absent.npy"},
  };
  for (const BadLine& bad : bad_lines) {
    CAPTURE(bad.cause);
    std::vector<nlohmann::json> replies = batch_replies(bad.line + '\n' + good.dump());
    REQUIRE(replies.size() == 2);
    CHECK(replies[0]["error"]["code"] == bad.code);
    CHECK_THAT(replies[0]["error"].value("message", ""), Contains(bad.cause));
    CHECK(replies[1].contains("outputs"));
  }
}

TEST_CASE("batch lists what has no meaning in a request, and refuses it when strict", "[command]") {
  const TemporaryFolder folder;
  const nlohmann::json x = json_vector({1, 2});
  const nlohmann::json row = {{"dtype", "float32"}, {"shape", {1, 2}}, {"values", {1, 2}}};
  save_npy(folder / "x.npy", gpu().ones({2}));
  sequential(gpu(), {"x", DType::float32, Shape{-1, 2}}, {Layer{"Dense", {{"name", "y"}, {"units", 2}}}})
      .save(folder / "model.json");
  const nlohmann::json sum = {{"kernel", "Sum"}, {"inputs", {{"x", x}}}, {"attrs", {{"axis", 0}, {"unset", nullptr}}}};
  const nlohmann::json gradient = {{"gradient", "Neg"}, {"inputs", {{"x", x}}}, {"dy", x}};
  const nlohmann::json model = {{"model", (folder / "model.json").string()}, {"inputs", {{"x", row}}}};
  nlohmann::json train = model;
  train["targets"] = {{"y", row}};
  train["train"] = {{"loss", "hinge"}, {"optimizer", "sgd"}, {"learningRate", 0.1}, {"steps", 1}};
  const std::vector<std::pair<nlohmann::json, std::string>> additions = {
      {sum, "/colour"},           {sum, "/dy"},
      {sum, "/gradient"},         {sum, "/attrs/axes"},
      {sum, "/inputs/x/order"},   {identity_request({{"npy", (folder / "x.npy").string()}}), "/inputs/x/dtype"},
      {gradient, "/attrs/alpha"}, {gradient, "/dy/order"},
      {model, "/targets"},        {model, "/inputs/z"},
      {train, "/attrs"},          {train, "/targets/z"},
      {train, "/train/momentum"}};
  for (auto [request, place] : additions) {
    CAPTURE(place);
    nlohmann::json expected = batch_replies(request.dump(), true).at(0);
    REQUIRE(expected.contains("outputs"));
    CHECK_FALSE(expected.contains("ignored"));
    const nlohmann::json::json_pointer pointer{place};
    request[pointer] = 1;
    expected["ignored"] = nlohmann::json::array({pointer.back()});
    CHECK(batch_reply(request) == expected);
    const nlohmann::json error = batch_replies(request.dump(), true).at(0).at("error");
    CHECK(error.at("code") == "invalid_argument");
    CHECK_THAT(error.value("message", ""), Contains(pointer.back()));
  }
  // It may be an optional input that is misspelt.
  nlohmann::json extra_input = sum;
  extra_input["inputs"]["y"] = 1;
  CHECK_THAT(batch_reply(extra_input).at("error").value("message", ""), Contains("no input \"y\""));
  CHECK_THAT(run_fragflow({"batch", "--strict"}, R"({"kernel":"Fill","attrs":{"shape":[],"value":1},"x":1})").out,
             Contains("no meaning"));
}

TEST_CASE("an attribute that disagrees with the tensors is refused", "[command]") {
  const auto cause = [](const std::string& kernel, const nlohmann::json& inputs, const std::string& attrs) {
    const nlohmann::json request = {{"kernel", kernel}, {"inputs", inputs}, {"attrs", nlohmann::json::parse(attrs)}};
    return batch_replies(request.dump(), true).at(0).value("/error/message"_json_pointer, "accepted");
  };
  const nlohmann::json whole = json_vector({0, 1}, "int32");
  const nlohmann::json pixel = {{"dtype", "float32"}, {"shape", {1, 1, 1, 1}}, {"values", {1}}};
  const nlohmann::json ragged = {{"paramsDenseValues", json_vector({5})},
                                 {"indices", json_vector({0}, "int32")},
                                 {"paramsNestedSplits", nlohmann::json::array({whole})}};
  CHECK_THAT(cause("PadV2", {{"x", whole}}, R"({"paddings":[[1,0]],"constantValue":2.5})"), Contains("2.5"));
  CHECK_THAT(cause("OneHot", {{"indices", whole}}, R"({"depth":2,"offValue":0.1})"), Contains("offValue is 0.1"));
  CHECK_THAT(cause("OneHot", {{"indices", whole}}, R"({"depth":2,"onValue":2,"dtype":"bool"})"), Contains("onValue"));
  CHECK_THAT(cause("Fill", nlohmann::json::object(), R"({"shape":[],"value":0.5,"dtype":"int32"})"), Contains("0.5"));
  CHECK_THAT(cause("Step", {{"x", whole}}, R"({"alpha":0.5})"), Contains("alpha is 0.5"));
  CHECK_THAT(cause("ClipByValue", {{"x", whole}}, R"({"clipValueMin":0.5,"clipValueMax":2})"), Contains("0.5"));
  CHECK_THAT(cause("ResizeBilinearGrad", {{"dy", pixel}, {"images", pixel}}, R"({"size":[2,2]})"), Contains("dy has"));
  CHECK_THAT(cause("RaggedGather", ragged, R"({"outputRaggedRank":2})"), Contains("is 2, expected 1"));
  CHECK(cause("RaggedGather", ragged, R"({"outputRaggedRank":1})") == "accepted");
  CHECK(cause("TopK", {{"x", whole}}, R"({"sorted":false})") == "accepted");
}

TEST_CASE("batch refuses a request of too many values, and goes on", "[command][size]") {
  std::string line = R"({"attrs":[)";
  for (int i = 0; i < 1 << 22; ++i) line += "0,";
  const std::vector<nlohmann::json> replies = batch_replies(line + "0]}\n" + identity_request(json_vector({1})).dump());
  CHECK(replies.at(0).at("error").at("code") == "resource_exhausted");
  CHECK(replies.at(1).contains("outputs"));
}

TEST_CASE("batch skips a line that memory cannot hold, and goes on", "[command][throws in streambuf]") {
  /// Runs out of memory once, in the middle of its first line.
  struct FailingBuffer : std::stringbuf {
    using std::stringbuf::stringbuf;
    int_type underflow() override {
      if (rest.empty()) return traits_type::eof();
      str(std::exchange(rest, {}));
      throw std::bad_alloc{};
    }
    std::string rest;
  };
  FailingBuffer buffer{R"({"id":)"};
  buffer.rest = "1}\n" + identity_request(json_vector({7})).dump();
  std::istream in{&buffer};
  std::ostringstream out;
  tools::serve_batch(gpu(), in, out);
  CHECK(std::ranges::count(out.str(), '\n') == 2);
  CHECK_THAT(out.str(), Contains("resource_exhausted") && Contains(R"("values":[7])"));
}

TEST_CASE("the command's flags reach the backend", "[command]") {
  const CommandOutcome info =
      run_fragflow({"info", "--max-texture-size", "512", "--max-draw-buffers", "2", "--precision", "half"});
  CHECK(info.status == 0);
  CHECK_THAT(info.out, Contains("device 0") && Contains(gpu().device().renderer) && Contains("texture side    512") &&
                           Contains("draw buffers    2") && Contains("precision       half"));

  const TemporaryFolder folder;
  const nlohmann::json root = {{"kernel", "Sqrt"}, {"inputs", {{"x", json_vector({-1, 4})}}}};
  const CommandOutcome batch = run_fragflow(
      {"batch", "--checked", "--find-nan", "--memory-limit", "1", "--dump-shaders", folder.path().string()},
      root.dump() + R"(
{"kernel": "Fill", "attrs": {"shape": [1024, 1024], "value": 1}})");
  CHECK(batch.status == 0);
  CHECK_THAT(batch.out, Contains("Sqrt: ") && Contains("resource_exhausted"));
  CHECK_FALSE(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("the command explains its misuse", "[command]") {
  const auto fails = [](const std::vector<std::string>& arguments, int status, const std::string& cause) {
    const CommandOutcome outcome = run_fragflow(arguments);
    CHECK(outcome.status == status);
    CHECK_THAT(outcome.err, Contains(cause));
  };
  fails({}, 2, "batch");
  fails({"bake"}, 2, "bake");
  fails({"info", "--precision", "double"}, 2, "--precision");
  fails({"batch", "--memory-limit", "0"}, 2, "--memory-limit");
  fails({"info", "--device", "an abacus"}, 1, "an abacus");
  CHECK_THAT(run_fragflow({"batch", "--help"}).out, Contains("--dump-shaders"));
}

TEST_CASE("the op table in the docs is what the command prints", "[command]") {
  const std::string page = read_file(source_dir() / "docs/ops.md");
  const std::string table = run_fragflow({"ops", "--only", "kernels"}).out;
  const bool ends_with_table = page.ends_with("\n\n" + table);
  INFO("To renew it: sed -i '/^| kernel |/,$d' docs/ops.md && build/fragflow ops --only kernels >>docs/ops.md");
  CHECK(ends_with_table);
}

}  // namespace fragflow::test
