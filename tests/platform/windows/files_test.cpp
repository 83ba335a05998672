#include <chrono>
#include <fstream>
#include <thread>

#include "fragflow/fragflow.h"
#include "platform/files.h"
#include "platform/windows/win32.h"
#include "runtime/files/file.h"
#include "tests/platform/windows/children.h"
#include "tests/support/system.h"

namespace fragflow::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a save waits for a reader of the old file, and leaves that whole if it cannot replace it", "[system]") {
  const TemporaryFolder folder;
  const fs::path path = folder / "weights";
  write_file(path, "old");
  std::ifstream reader{path};
  CHECK(refuses([&] { write_file(path, "new"); }, {"weights", "cannot write"}));
  CHECK(read_file(path) == "old");

  {
    const std::jthread closer{[&] {
      std::this_thread::sleep_for(std::chrono::milliseconds{100});
      reader.close();
    }};
    write_file(path, "new\n\x1A");
  }
  CHECK(read_file(path) == "new\n\x1A");

  fs::permissions(path, fs::perms::owner_read);
  CHECK(refuses([&] { write_file(path, "newer"); }, {"weights", "cannot write"}));
  CHECK(count_files(folder.path()) == 1);
  fs::permissions(path, fs::perms::all);
}

TEST_CASE("killed in a save", "[.][killed]") {
  AtomicFile file{exchange_variable("FILE_TO_SAVE", std::nullopt).value_or("")};
  file.write("new, but not all of it");
  file.close();
  TerminateProcess(GetCurrentProcess(), 99);
}

TEST_CASE("a process that is killed in a save leaves the old file whole", "[system]") {
  const TemporaryFolder folder;
  write_file(folder / "weights", "old");
  const ScopedVariable file{"FILE_TO_SAVE", folder / "weights"};
  CHECK(run_hidden_test("[killed]") == 99);
  CHECK(read_file(folder / "weights") == "old");
}

TEST_CASE("writes within one second have different times", "[system]") {
  const TemporaryFolder folder;
  std::int64_t last = platform::write_time(folder / "file");
  for (int n = 0; n < 3; ++n) {
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    write_file(folder / "file", "same size");
    const std::int64_t before = std::exchange(last, platform::write_time(folder / "file"));
    CHECK(last > before);
  }
}

TEST_CASE("a name that Windows and UTF-8 do not share is an error, not a crash", "[system]") {
  CHECK(refuses([] { load_labels("caf\xE9.txt"); }, {"caf", "not UTF-8"}));
  CHECK(refuses([] { load_labels(std::wstring{L'a', wchar_t{0xDC00}, L'b'}); }, {"cannot read"}));
}

TEST_CASE("a shard's name cannot leave the model's folder by Windows's own spellings", "[system]") {
  const TemporaryFolder folder;
  sequential(gpu(), {.shape = Shape{-1, 3}}, {Layer{"Dense", {{"units", 2}}}}).save(folder.path());
  std::string json = read_file(folder / "model.json");
  json.insert(json.find("model.weights-"), GENERATE(R"(..\\)", R"(a\\..\\..\\)", R"(\\)", "C:", R"(C:\\)"));
  write_file(folder / "model.json", json);
  CHECK(refuses([&] { Model::load(gpu(), folder.path()); }, {"leaves the model's folder"}));
}

TEST_CASE("the command's arguments are UTF-8, and its streams pass bytes unchanged", "[system]") {
  const TemporaryFolder folder;
  const std::string inner = to_utf8(folder / "é я 猫 😀");
  sequential(gpu(), {.shape = Shape{-1, 3}}, {Layer{"Dense", {{"units", 2}}}}).save(inner);
  save_npy(inner + "/x.npy", gpu().ones({1, 3}));
  const CommandOutcome ran = run_program(
      sibling("fragflow.exe"), {"run", inner, "--input", inner + "/x.npy", "--output", inner, "--no-disk-cache"});
  CHECK(ran.status == 0);
  CHECK_THAT(ran.out, Catch::Contains("wrote " + inner));
  CHECK(count_files(folder.path()) == 1);

  // In text mode, Ctrl-Z would end the input.
  const CommandOutcome served = run_program(sibling("fragflow.exe"), {"batch"}, "\x1A\r\n{\"id\": 7}\r\n");
  CHECK(std::ranges::count(served.out, '\n') == 2);
  CHECK_THAT(served.out, Catch::Contains(R"({"id":7,)") && !Catch::Contains("\r"));
}

}  // namespace
}  // namespace fragflow::test
