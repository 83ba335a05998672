#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "fragflow/fragflow.h"
#include "runtime/files/file.h"
#include "tests/models/foreign_models.h"
#include "tests/platform/linux/children.h"
#include "tests/support/support.h"

// Full disks, kills, links and pipes.

namespace fragflow::test {
namespace {

/// While one lives, no file can grow past `bytes`, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_{std::signal(SIGXFSZ, SIG_IGN)} {
    getrlimit(RLIMIT_FSIZE, &old_);
    const rlimit limit{bytes, old_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &old_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit old_{};
};

TEST_CASE("a save that fails leaves the old file whole", "[files][faults]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "weights";
  write_file(path, "old");

  SECTION("on a full disk") {
    const Tensor large = random_floats({100, 100}, 1);
    large.to_vector();
    const auto save = GENERATE(as<void (*)(const std::filesystem::path&, const Tensor&)>{}, save_npy,
                               [](const std::filesystem::path& to, const Tensor& x) {
                                 save_safetensors(to, {{"x", x}});
                               });
    const auto save_on_full_disk = [&] {
      const FileSizeLimit limit{1000};
      save(path, large);
    };
    CHECK(refuses(save_on_full_disk, {"weights", "cannot write"}, ErrorCode::resource_exhausted));
    CHECK(count_files(folder.path()) == 1);
  }
  SECTION("in a process that is killed") {
    const pid_t child = fork();
    if (child == 0) {
      AtomicFile file{path};
      file.write("new, but not all of it");
      file.close();
      std::raise(SIGKILL);
    }
    CHECK(status_of_child(child) == 128 + SIGKILL);
  }
  CHECK(read_file(path) == "old");
}

TEST_CASE("a save keeps a file's links and permissions", "[files]") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const fs::perms only_owner = fs::perms::owner_read | fs::perms::owner_write;
  write_file(folder / "file", "old");
  fs::permissions(folder / "file", only_owner);
  fs::create_symlink("file", folder / "link");
  write_file(folder / "link", "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(folder / "file") == "new");
  CHECK(fs::status(folder / "file").permissions() == only_owner);
}

TEST_CASE("an image folder follows links, but none that leads back or nowhere", "[files][image]") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  for (const char* name : {"set/a/1.bmp", "elsewhere/2.bmp"}) save_image(folder / name, gpu().ones({1, 1, 3}));
  REQUIRE(mkfifo((folder / "set/a/pipe.png").c_str(), S_IRWXU) == 0);
  for (const auto& [link, target] : std::map<std::string, std::string>{{"a/3.bmp", "../../elsewhere/2.bmp"},
                                                                       {"a/more", "../../elsewhere"},
                                                                       {"b", "../elsewhere"},
                                                                       {"a/gone.png", "nowhere"},
                                                                       {"a/knot", "knot"},
                                                                       {"a/self", "."},
                                                                       {"a/up", "../.."}}) {
    fs::create_symlink(target, folder / "set" / link);
  }
  std::vector<std::string> skipped;
  const auto note = [&](const fs::path& path, const std::string&) { skipped.push_back(path.filename().string()); };
  const ImageFolder found = image_folder(folder / "set", {.size = {1, 1}, .on_skip = note});
  CHECK(skipped == std::vector<std::string>{"gone.png", "knot", "pipe.png", "self", "up"});
  CHECK(found.classes == std::vector<std::string>{"a", "b"});
  REQUIRE(found.dataset.size == 4);
  CHECK(matches(found.dataset.load(gpu(), std::vector{0, 1, 2, 3}).targets[0], {4}, {0, 0, 0, 1}));
}

TEST_CASE("external data may lie behind a link, but not outside the model's folder", "[loading]") {
  const TemporaryFolder folder;
  for (const char* name : {"model/data/w.bin", "model2/w.bin"})
    write_file(folder / name, lite::raw(lite::Floats{0, 2, 3}));
  std::filesystem::create_symlink("data/w.bin", folder / "model/inside.bin");
  std::filesystem::create_symlink("../model2/w.bin", folder / "model/outside.bin");
  std::filesystem::create_directory_symlink("../model2", folder / "model/away");
  const auto load = [&](const std::string& location) {
    write_file(folder / "model/m.onnx", onnx_with_external(location));
    return Model::load(gpu(), folder / "model/m.onnx");
  };
  CHECK(matches(load("inside.bin")(gpu().tensor({2}, std::vector{1.0F, 10.0F})), {2}, {2, 30}));
  for (const char* location : {"outside.bin", "away/w.bin"}) {
    CHECK(refuses([&] { load(location); }, {"m.onnx", "model's folder"}));
  }
}

}  // namespace
}  // namespace fragflow::test
