#define CATCH_CONFIG_RUNNER
#include <cstdio>

#include "tests/support/support.h"

namespace fragflow::test {
namespace {

BackendOptions run_options{.checked = true, .disk_cache = false, .on_notice = [](std::string_view) {}};

/// Keeps every `count`-th of the selected test cases, so that several processes share the run.
void keep_shard(Catch::Session& session, unsigned index, unsigned count) {
  const Catch::Config& config = session.config();
  const auto selected = Catch::filterTests(Catch::getAllTestCasesSorted(config), config.testSpec(), config);
  Catch::ConfigData data = session.configData();
  data.testsOrTags.clear();
  for (std::size_t i = index; i < selected.size(); i += count) {
    std::string escaped;
    for (const char c : selected[i].name)
      escaped += c == ',' || c == '[' || c == '\\' ? std::string{'\\', c} : std::string{c};
    data.testsOrTags.push_back('"' + escaped + "\",");
  }
  session.useConfigData(data);
}

}  // namespace

BackendOptions options() { return run_options; }

}  // namespace fragflow::test

int main(int argc, char** argv) {
  using Catch::clara::Opt;
  fragflow::BackendOptions& options = fragflow::test::run_options;
  std::string dump_shaders;
  std::string egl;
  std::string shard;
  Catch::Session session;
  session.cli(session.cli() | Opt(dump_shaders, "DIR")["--dump-shaders"]("write each shader's source there") |
              Opt(egl, "PATH")["--egl"]("the EGL library") | Opt(options.device, "NAME")["--device"]("the device") |
              Opt(shard, "I/N")["--shard"]("run every N-th test case, from number I (0 is the first)"));
  if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;
  options.dump_shaders = dump_shaders;
  options.egl_library = egl;
  if (!shard.empty()) {
    unsigned index = 0;
    unsigned count = 0;
    if (std::sscanf(shard.c_str(), "%u/%u", &index, &count) != 2 || index >= count) {
      std::fprintf(stderr, "--shard is %s, expected I/N with I below N\n", shard.c_str());
      return 2;
    }
    fragflow::test::keep_shard(session, index, count);
  }
  return session.run();
}
