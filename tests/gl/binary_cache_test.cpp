#include "gl/binary_cache.h"

#include <fstream>
#include <thread>

#include "fragflow/fragflow.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

std::vector<std::filesystem::path> cache_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator{folder}) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  return files;
}

TEST_CASE("a cached binary is found by its driver and source, and only if whole", "[gl][cache]") {
  const TemporaryFolder folder;
  const gl::BinaryCache cache{folder.path(), "driver 1"};
  const gl::ProgramBinary binary{7, std::string{"machine\0code", 12}};
  CHECK_FALSE(cache.load("source"));
  cache.store("source", binary);
  CHECK(cache.load("source") == binary);
  CHECK_FALSE(cache.load("sourcf"));
  CHECK_FALSE(gl::BinaryCache(folder.path(), "driver 2").load("source"));

  const std::filesystem::path file = cache_files(folder.path()).at(0);
  std::ifstream in{file, std::ios::binary};
  const std::string whole{std::istreambuf_iterator<char>{in}, {}};
  const auto loads = [&](const std::string& bytes) {
    std::ofstream{file, std::ios::binary} << bytes;
    return cache.load("source").has_value();
  };
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 4;
    CHECK_FALSE(loads(flipped));
    CHECK_FALSE(loads(whole.substr(0, at)));
  }
  CHECK_FALSE(loads(whole + 'x'));
  CHECK(loads(whole));

  const gl::BinaryCache unwritable{file, "driver 1"};
  unwritable.store("source", binary);
  CHECK_FALSE(unwritable.load("source"));
}

TEST_CASE("version 1 of the cache still reads", "[gl][cache]") {
  const TemporaryFolder folder;
  std::filesystem::copy(source_dir() / "tests/gl/cache", folder.path(), std::filesystem::copy_options::recursive);
  CHECK(gl::BinaryCache(folder.path(), "driver").load("source") == gl::ProgramBinary{7, "binary"});
}

TEST_CASE("the cache stays within its size while several write to it", "[gl][cache]") {
  const TemporaryFolder folder;
  constexpr std::uintmax_t kBytes = gl::BinaryCache::kShards * 2500;
  std::array<int, 2> wrong{};
  const auto fill = [&](int writer) {
    const gl::BinaryCache cache{folder.path(), "driver", kBytes};
    for (std::uint32_t n = 0; n < 400; ++n) {
      const gl::ProgramBinary binary{n, std::string(1000, static_cast<char>(n))};
      cache.store(std::to_string(n), binary);
      wrong[writer] += static_cast<int>(cache.load(std::to_string(n)).value_or(binary) != binary);
    }
  };
  std::thread other{fill, 1};
  fill(0);
  other.join();
  CHECK(wrong == std::array{0, 0});
  std::uintmax_t total = 0;
  for (const auto& file : cache_files(folder.path())) total += std::filesystem::file_size(file);
  CHECK(total <= kBytes);
  CHECK(total > kBytes / 4);
}

TEST_CASE("a second backend loads its programs from disk, or compiles what the driver refuses", "[gl][cache]") {
  const HostContext host;
  FaultyDriver driver{host};
  if (host.gl().integer(GL_NUM_PROGRAM_BINARY_FORMATS) == 0) {
    WARN("this driver gives no program binaries");
    return;
  }
  const TemporaryFolder folder;
  const auto compiles = [&](bool disk_cache) {
    BackendOptions cached = driver.adopting();
    cached.disk_cache = disk_cache;
    cached.cache_folder = folder.path();
    const Backend backend{cached};
    driver.calls.clear();
    CHECK((backend.scalar(2.0F) * backend.scalar(3.5F)).item() == 7);
    return driver.calls["glShaderSource"] > 0;
  };
  CHECK(compiles(false));
  CHECK(cache_files(folder.path()).empty());
  CHECK(compiles(true));
  CHECK_FALSE(compiles(true));
  driver.inject(Fault::stale_binaries);
  CHECK(compiles(true));
  CHECK(driver.heal());
}

}  // namespace
}  // namespace fragflow::test
