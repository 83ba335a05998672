#include <sstream>

#include "fragflow/fragflow.h"
#include "tests/models/model_support.h"
#include "tests/support/command.h"

// The commands that take a model: inspect, run and batch.

namespace fragflow::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

/// The standard output of a command that succeeds, or else its standard error.
std::string model_command(const std::vector<std::string>& arguments, int expected_status = 0) {
  const CommandOutcome outcome = run_fragflow(arguments);
  CHECK(outcome.status == expected_status);
  return expected_status == 0 ? outcome.out : outcome.err;
}

/// Hands out one request at a time, each after calling its function.
class ScriptedRequests : public std::streambuf {
 public:
  explicit ScriptedRequests(std::vector<std::function<std::string()>> lines) : lines_{std::move(lines)} {}

  std::string replies(const Backend& backend) {
    std::istream in{this};
    std::ostringstream out;
    tools::serve_batch(backend, in, out);
    return out.str();
  }

 private:
  int_type underflow() override {
    if (next_ == lines_.size()) return traits_type::eof();
    line_ = lines_[next_++]() + '\n';
    setg(line_.data(), line_.data(), line_.data() + line_.size());
    return line_[0];
  }

  std::vector<std::function<std::string()>> lines_;
  std::size_t next_ = 0;
  std::string line_;
};

std::string model_request(const fs::path& path) {
  return fmt::format(R"({{"model":"{}","inputs":{{"x":{{"dtype":"float32","shape":[1,2],"values":[1,2]}}}}}})",
                     path.generic_string());
}

}  // namespace

TEST_CASE("inspect shows inputs, outputs, ops and parameters", "[model][command]") {
  const TemporaryFolder folder;
  const std::string text = model_command({"inspect", to_utf8(dense_model_text().write(folder.path())), "--nodes"});
  CHECK_THAT(text, Contains("x  float32 [-1,2]") && Contains("1  _FusedMatMul") && Contains("Parameters: 9") &&
                       Contains("Nodes:\n  x\n  w\n  b\n  y\n"));
  CHECK_THAT(model_command({"inspect", to_utf8(folder / "none.json")}, 1), Contains("none.json"));
}

TEST_CASE("run takes an array, and gives the top classes and a profile", "[model][command]") {
  const TemporaryFolder folder;
  const std::string model = to_utf8(dense_model_text().write(folder.path()));
  const std::string input = to_utf8(folder / "x.npy");
  save_npy(input, gpu().tensor({2}, {1, 2}));
  const std::string text = model_command(
      {"run", "--input", "x=" + input, model, "--output", to_utf8(folder / "out"), "--top", "2", "--profile"});
  CHECK_THAT(text, Contains("  class 2: 16\n  class 0: 9.5\n  wrote") && Contains("total"));
  CHECK(matches(load_npy(gpu(), folder / "out/y.npy"), {1, 3}, {9.5, 0, 16}));
  CHECK_THAT(model_command({"run", model, "--input", "z=" + input}, 1), Contains("no input named z"));
}

TEST_CASE("run resizes and scales an image, and writes one inside the folder", "[model][command][codecs]") {
  const TemporaryFolder folder;
  ModelText text;
  text.add("x", "Placeholder", "",
           R"("shape":{"shape":{"dim":[{"size":"1"},{"size":"3"},{"size":"5"},{"size":"6"}]}})");
  text.add("../negative", "Neg", R"("x")");
  save_image(folder / "red.png", broadcast_to(gpu().tensor({3}, {1.0F, 0.0F, 0.0F}), {9, 11, 3}));
  std::vector<std::string> arguments{"run",      to_utf8(text.write(folder.path())),
                                     "--input",  to_utf8(folder / "red.png"),
                                     "--output", to_utf8(folder / "out")};
  CHECK_THAT(model_command(arguments, 1), Contains("--range"));
  arguments.insert(arguments.end(), {"--range", "-1", "1", "--output-range", "-1", "1"});
  model_command(arguments);
  CHECK(all_close(load_image(gpu(), folder / "out/___negative.png"),
                  broadcast_to(gpu().tensor({3}, {0.0F, 1.0F, 1.0F}), {5, 6, 3})));
}

TEST_CASE("the batch server keeps a model until one of its files changes", "[model][command]") {
  const TemporaryFolder folder;
  const ModelText text = dense_model_text();
  const std::string request = model_request(to_utf8(text.write(folder.path())));
  std::int64_t uploads = 0;
  const auto counted = [&] {
    uploads = gpu().statistics().uploads - uploads;
    return request;
  };
  const auto changed = [&] {
    counted();
    write_file(folder / "weights.bin", std::string(text.shard.size(), 0));
    fs::last_write_time(folder / "weights.bin", fs::file_time_type::clock::now() + std::chrono::seconds{1});
    return request;
  };
  const std::string replies = ScriptedRequests{{[&] { return request; }, counted, changed}}.replies(gpu());
  CHECK(uploads == 1);
  CHECK_THAT(replies, Contains("[9.5,0,16]") && Contains("[0,0,0]"));
}

TEST_CASE("the batch server drops its models to make room", "[model][command]") {
  const TemporaryFolder folder;
  ModelText text = dense_model_text();
  text.constant<float>("ballast", {512, 512}, std::vector<float>(512 * 512));
  BackendOptions limited = options();
  limited.memory_limit = 3 << 19;
  const auto request = [&](const char* name) { return [&, name] { return model_request(text.write(folder / name)); }; };
  CHECK_THAT((ScriptedRequests{{request("a"), request("b")}}.replies(Backend{limited})), !Contains("error"));
}

}  // namespace fragflow::test
