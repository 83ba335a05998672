#include <filesystem>

#include "programs/tuning_table.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/stored_tuning.h"
#include "tests/support/command.h"
#include "tests/support/faulty_driver.h"
#include "tools/tune/search.h"

namespace fragflow::test {

TEST_CASE("the search keeps what is right and clearly faster, and goes on in that direction", "[tune][no context]") {
  // A device that likes large blocks, images, and a little the compute stage, but gets a block of 8 wrong.
  const auto speed = [](const Tuning& tuning) {
    return tuning.products.block * (tuning.fetch == glsl::Fetch::image ? 2.0 : 1) / tuning.windows.block *
           (tuning.light.stage == Stage::compute ? 1.01 : 1);
  };
  const tools::Judge judge = [&](const Tuning& best, const Tuning& candidate, const TuningKnob&) {
    return tools::Verdict{speed(candidate) / speed(best), candidate.products.block == 8 ? "wrong" : ""};
  };
  const Tuning start{.windows = {.block = 4}};
  double done = 0;
  const Tuning best = tools::search_tuning(start, judge, [&](double share) { done = share; });
  CHECK(best == Tuning{.products = {.block = 4}, .fetch = glsl::Fetch::image});
  CHECK(done == 1);
}

TEST_CASE("a trial refuses a tuning under which a result is wrong", "[tune]") {
  const HostContext host;
  FaultyDriver driver{host};
  BackendOptions chosen = driver.adopting();
  chosen.checked = false;
  const Backend backend{chosen};
  const Backend::Scope scope{backend};
  const Tuning trusted{.checks_first_draw = false};
  Tuning candidate = trusted;
  candidate.light.block = 2;
  tools::Trials trials{backend, trusted, trusted, 0};
  const tools::Verdict sound = trials.compare(trusted, candidate, Bearing::light);
  CHECK(sound.fault.empty());
  CHECK(sound.speed_up > 0);
  driver.skips = [](std::string_view source) { return source.find("BLOCK 2") != std::string_view::npos; };
  CHECK(trials.compare(trusted, candidate, Bearing::windows).fault == "depthwise 3x3 comes out wrong");
}

TEST_CASE("tune stores a tuning, and info says which is in force", "[tune]") {
  const TemporaryFolder folder;
  BackendOptions cached = options();
  cached.disk_cache = true;
  cached.cache_folder = folder.path();
  const CommandOutcome tuned =
      run_fragflow({"tune", "--seconds", "0", "--tuning", "cautious", "--cache-folder", folder.path().string()});
  CHECK(tuned.status == 0);
  CHECK_THAT(tuned.err, Catch::Contains("100%"));
  CHECK_THAT(tuned.out, Catch::Contains("Time ran out") && Catch::Contains(folder.path().string()));
  const std::optional<Tuning> stored = load_tuning(tuning_path(cached, gpu().device()).value_or(""), gpu().device());
  CHECK(stored.value_or(Tuning{}).products == row_named("cautious").tuning.products);

  std::ostringstream info;
  tools::print_info(cached, info);
  CHECK_THAT(info.str(), Catch::Contains("measured, from " + folder.path().string()));
  CHECK_THAT(run_fragflow({"info", "--tuning", "mali"}).out, Catch::Contains("the mali row"));
}

}  // namespace fragflow::test
