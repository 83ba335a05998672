#include "fragflow/fragflow.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/stored_tuning.h"
#include "tests/support/command.h"
#include "tests/support/support.h"
#include "tests/support/system.h"

// A process without a home folder or a terminal, as on a phone or in a service.

namespace fragflow::test {
namespace {

/// While one lives, the user's folder is this one, or there is none.
struct UserFolder {
  explicit UserFolder(const std::optional<FilePath>& folder)
      : home{"HOME", folder}, local_data{"LOCALAPPDATA", folder} {}

  ScopedVariable home;
  ScopedVariable local_data;
  ScopedVariable cache{"XDG_CACHE_HOME", std::nullopt};
};

TEST_CASE("the cache is in the folder of the options, else in the user's, else nowhere", "[bare process]") {
  const TemporaryFolder folder;
  const DeviceInfo device = gpu().device();
  const auto place = [&](const BackendOptions& chosen) {
    return to_utf8(tuning_path(chosen, device).value_or("none"));
  };
  const BackendOptions named{.cache_folder = folder / "чужой"};
  const UserFolder user{folder / "свой"};
  CHECK_THAT(place({}), Catch::StartsWith(to_utf8(folder / "свой")) && Catch::Contains("fragflow"));
  CHECK_THAT(place(named), Catch::StartsWith(to_utf8(named.cache_folder)));

  const UserFolder nobody{GENERATE(std::optional<FilePath>{}, std::optional<FilePath>{"relative"})};
  CHECK(place({}) == "none");
  CHECK_THAT(place(named), Catch::StartsWith(to_utf8(named.cache_folder)));
  const CommandOutcome tuned = run_fragflow({"tune"});
  CHECK(tuned.status == 1);
  CHECK_THAT(tuned.err, Catch::Contains("--cache-folder"));
}

TEST_CASE("training in a bare process", "[.][bare child]") {
  const TemporaryFolder folder;
  const UserFolder nobody{std::nullopt};
  close_standard_error();
  // The notice of a software driver and the progress bar both go to standard error.
  const Backend backend{{.device = options().device, .egl_library = options().egl_library}};
  const Model model = sequential(backend, {.shape = Shape{-1, 1}}, {Layer{"Dense", {{"units", 1}}}});
  const Tensor x = backend.tensor({2, 1}, {0.0F, 1.0F});
  const Dataset line = array_dataset({{{2, 1}, std::vector{0.0F, 1.0F}}}, {{{2, 1}, std::vector{5.0F, 7.0F}}});
  const std::vector<Scores> scores = fit(model, line, {.losses = {mean_squared_error}, .epochs = 3});
  CHECK(scores.back().at("loss") < scores.front().at("loss"));
  model.save(folder.path());
  CHECK(matches(Model::load(backend, folder.path())(x), Array{model(x)}));
}

TEST_CASE("a model trains and saves with no home folder and standard error closed", "[bare process]") {
  CHECK(run_hidden_test("[bare child]") == 0);
}

}  // namespace
}  // namespace fragflow::test
