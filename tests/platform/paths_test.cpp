#include <nlohmann/json.hpp>

#include "fragflow/fragflow.h"
#include "runtime/files/file.h"
#include "runtime/files/json.h"
#include "tests/support/command.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

// Letters of two, three and four bytes, which no one code page has. A path takes the second form on any system.
const std::string kForeignName = "é я 猫 😀";
const std::filesystem::path kForeignPath = u8"é я 猫 😀";

/// Text that names an entry of a folder, as an application would have it.
std::string text_in(const TemporaryFolder& folder, const std::string& name) {
  return to_utf8(folder.path()) + '/' + name;
}

Model small_dense_model() { return sequential(gpu(), {.shape = Shape{-1, 3}}, {Layer{"Dense", {{"units", 2}}}}); }

TEST_CASE("text is a path in UTF-8, and so is a path in an error", "[paths]") {
  const TemporaryFolder folder;
  const std::string file = text_in(folder, kForeignName);
  const Tensor x = gpu().tensor({2}, {1.0F, 2.0F});
  CHECK(refuses([&] { load_npy(gpu(), file); }, {kForeignName, "No such file"}));
  save_npy(file, x);
  CHECK(exists(folder.path() / kForeignPath));
  CHECK(matches(load_npy(gpu(), file.c_str()), {2}, {1, 2}));
  CHECK(matches(load_npy(gpu(), folder.path() / kForeignPath), {2}, {1, 2}));
  CHECK(matches(load_npy(gpu(), folder.path() / kForeignName), {2}, {1, 2}));
  CHECK(refuses([&] { load_safetensors(gpu(), file); }, {kForeignName}));
  CHECK(refuses([&] { save_npy(file + "/below", x); }, {kForeignName, "cannot write"}));

  save_checkpoint(file, {Variable{x}});
  const Variable restored{gpu().zeros({2})};
  load_checkpoint(std::string_view{file}, {restored});
  CHECK(matches(restored.value(), {2}, {1, 2}));
}

TEST_CASE("a model names its shard in UTF-8, and finds it again to load or replace it", "[paths]") {
  const TemporaryFolder folder;
  const std::string file = text_in(folder, kForeignName + ".json");
  const Tensor x = gpu().ones({1, 3});
  small_dense_model().save(file);
  const Model model = small_dense_model();
  model.save(file);
  CHECK(count_files(folder.path()) == 2);
  const std::string shard = parse_json(read_file(FilePath{file}))["weightsManifest"][0]["paths"][0];
  CHECK_THAT(shard, Catch::StartsWith(kForeignName));
  CHECK(exists(folder.path() / std::u8string{shard.begin(), shard.end()}));
  CHECK(matches(Model::load(gpu(), file)(x), Array{model(x)}));
}

TEST_CASE("an image folder names its classes in UTF-8", "[paths]") {
  const TemporaryFolder folder;
  save_image(folder.path() / kForeignPath / "x.bmp", gpu().ones({1, 1, 3}));
  CHECK(image_folder(folder.path(), {.size = {1, 1}}).classes == std::vector{kForeignName});
}

TEST_CASE("the command takes and prints paths in UTF-8", "[paths]") {
  const TemporaryFolder folder;
  const std::string inner = text_in(folder, kForeignName);
  small_dense_model().save(inner);
  save_npy(inner + "/x.npy", gpu().ones({1, 3}));
  const CommandOutcome ran = run_fragflow(
      {"run", inner, "--input", inner + "/x.npy", "--output", inner, "--dump-shaders", inner + "/shaders"});
  CHECK(ran.status == 0);
  CHECK_THAT(ran.out, Catch::Contains("wrote " + inner));
  CHECK(count_files(folder.path() / kForeignPath / "shaders") > 0);

  const nlohmann::json request{{"kernel", "Neg"}, {"inputs", {{"x", {{"npy", inner + "/x.npy"}}}}}, {"save", inner}};
  const std::string saved = parse_json(run_fragflow({"batch"}, request.dump()).out)["outputs"][0]["npy"];
  CHECK_THAT(saved, Catch::StartsWith(inner + "/output-"));
  CHECK(matches(load_npy(gpu(), saved), {1, 3}, {-1, -1, -1}));
  CHECK(count_files(folder.path()) == 1);
}

}  // namespace
}  // namespace fragflow::test
